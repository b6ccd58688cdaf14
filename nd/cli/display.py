"""Showing an answer as tables or as JSON. Names from users' files are only ever text, never markup or control codes."""

import io
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from rich import box
from rich.console import Console, RenderableType
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from nd.errors import ArgumentError
from nd.shapes import Spec, is_float

_PIPED_WIDTH = 10_000  # so that a row stays one line for grep


class Answer(NamedTuple):
    facts: Any
    """What `--json` prints."""
    page: Sequence[RenderableType]

    def show(self, as_json: bool) -> None:
        with printing():
            if as_json:
                print(json.dumps(_plain(self.facts), allow_nan=False))
                return
            console = Console(markup=False, emoji=False, highlight=False)
            if not console.is_terminal:
                console.width = _PIPED_WIDTH
            for position, part in enumerate(self.page):
                console.line(min(position, 1))
                console.print(part)


@contextmanager
def printing() -> Iterator[None]:
    """Put this around all writing to standard output. A character that its encoding lacks becomes an escape."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        yield
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it flushes at exit
        if isinstance(error, BrokenPipeError):
            raise
        raise ArgumentError(f"standard output cannot be written: {error.strerror or error}") from None


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        made.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    for row in rows:
        made.add_row(*(Text(printable(str(cell))) for cell in row))
    return made


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


@contextmanager
def working(first: str) -> Iterator[Callable[[str], None]]:
    """On a terminal, show what is being done and for how long. Gives a function to say what comes next."""
    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # rich 13 ends even a disabled display with a blank line
    spinner = SpinnerColumn("line")  # in ASCII, which every terminal has
    columns = spinner, TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(printable(first))
        yield lambda description: progress.update(task, description=printable(description))


def _plain(value: Any) -> Any:
    """The value in JSON's types. A symbolic size is text, and so are NaN and the infinities, which JSON lacks."""
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case Spec():
            return dict(dtype=value.dtype.name, shape=_plain(value.shape))
        case np.ndarray():
            return _plain((value.astype(float) if is_float(value.dtype) else value).tolist())
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | int() | float() | str():
            return value
    return str(value)
