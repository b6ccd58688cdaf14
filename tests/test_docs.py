"""The Python blocks of each page run in order, in a process and a folder of the page's own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


def script_of(text):
    """The page with all but its code blanked, so that a traceback gives the page's own line numbers."""
    return "".join(part if at % 2 else "\n" * (part.count("\n") + 1) for at, part in enumerate(BLOCK.split(text)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(script_of(page.read_text("utf-8")), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    child = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
    )
    assert child.returncode == 0, child.stderr[-3000:]
