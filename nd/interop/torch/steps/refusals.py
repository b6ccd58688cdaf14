"""Errors that point at the line of the user's step."""

import os
import sys
from pathlib import Path
from typing import NoReturn, TypeAlias

import torch

from nd import UnsupportedError

Line: TypeAlias = tuple[str, int]

_LIBRARIES = f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[3]}{os.sep}"


def refuse(what: str, advice: str = "", line: Line | None = None) -> NoReturn:
    file, number = line or users_line()
    raise UnsupportedError(f"{what} cannot be traced, at {file}:{number}" + (advice and f"; {advice}"))


def users_line() -> Line:
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_LIBRARIES) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
