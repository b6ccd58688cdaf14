"""The files of the first release, from git's history."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COMMIT = "ee9494c"


def _git(*arguments):
    try:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8", stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None


def manual():
    """The text of each released page by its path. Empty where git or its history is absent."""
    paths = (_git("ls-tree", "-r", "--name-only", COMMIT, "README.md", "docs") or "").split()
    return {path: _git("show", f"{COMMIT}:{path}") for path in paths if path.endswith(".md")}


MANUAL = manual()
needs_history = pytest.mark.skipif(not MANUAL, reason=f"the released commit {COMMIT} is not in git's history here")
