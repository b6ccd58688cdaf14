"""The Python blocks of each page run in order, in a process and a folder of the page's own."""

import os
import re
import subprocess
import sys

import pytest

from tests.released import MANUAL, ROOT, needs_history

BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


def script_of(text):
    """The page with all but its code blanked, so that a traceback gives the page's own line numbers."""
    return "".join(part if at % 2 else "\n" * (part.count("\n") + 1) for at, part in enumerate(BLOCK.split(text)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    run_page(page.read_text("utf-8"), tmp_path)


@needs_history
@pytest.mark.parametrize("path", [path for path, text in MANUAL.items() if BLOCK.search(text)] or [None])
def test_released_page_runs_unchanged(path, tmp_path):
    run_page(MANUAL[path], tmp_path)


def run_page(text, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(script_of(text), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    child = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
    )
    assert child.returncode == 0, child.stderr[-3000:]
