"""Running code in a fresh process, where settings that are read at import can differ."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start(code, *, path=ROOT, **environment):
    environment = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=environment | {"PYTHONPATH": str(path)},
        cwd=path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(child):
    try:
        printed, errors = child.communicate(timeout=600)
    finally:
        child.kill()
    assert child.returncode == 0, f"exit status {child.returncode}\n{printed[-2000:]}\n{errors[-4000:]}"
    return printed


def run(code, **options):
    return finish(start(code, **options))
