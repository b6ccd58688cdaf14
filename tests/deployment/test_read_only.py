"""A locked-down container: a read-only install, and an ordinary user with no account and no home."""

import shutil
import sys

import pytest

from tests.numba.children import ROOT, run
from tests.numba.test_deployment import COUNT_COMPILES, UNIT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drops privileges in Linux's way")

# Root ignores permissions. The user that it becomes may still read anything, as Python may be under root's home.
ORDINARY_USER = """
import ctypes, os
if os.geteuid() == 0:
    libc, PR_SET_KEEPCAPS, VERSION_3, DAC_READ_SEARCH = ctypes.CDLL(None), 8, 0x20080522, 1 << 2
    libc.prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0)
    os.setgroups([]), os.setgid(54321), os.setuid(54321)
    libc.capset((ctypes.c_uint32 * 2)(VERSION_3, 0), (ctypes.c_uint32 * 6)(DAC_READ_SEARCH, DAC_READ_SEARCH))
assert not os.access("nd", os.W_OK, effective_ids=True)
"""
REPORT = UNIT + COUNT_COMPILES + "print(is_right(), bool(compiles))"
HOMELESS = dict(HOME=None, XDG_CACHE_HOME=None, PYTHONDONTWRITEBYTECODE=None)


def set_modes(folder, mode):
    for path in (folder, *folder.rglob("*")):
        path.chmod(mode)


@pytest.fixture
def site(tmp_path):
    shutil.copytree(ROOT / "nd", tmp_path / "site" / "nd")
    yield tmp_path / "site"
    set_modes(tmp_path, 0o755)


def test_it_compiles_in_memory_and_leaves_nothing_behind(site):
    set_modes(site, 0o555)
    site.chmod(0o777)  # the working folder, which is no place for a cache
    before = set(site.rglob("*"))
    no_account = "import pwd; pwd.getpwuid = {}.__getitem__\n"
    assert run(ORDINARY_USER + no_account + REPORT, path=site, ND_CACHE_DIR=None, **HOMELESS) == "True True\n"
    assert set(site.rglob("*")) == before


def test_it_reads_a_cache_that_was_filled_when_the_image_was_built(site, tmp_path):
    where = dict(path=site, ND_CACHE_DIR=tmp_path / "cache", **HOMELESS)
    assert run(REPORT, **where) == "True True\n"
    assert all(path.stat().st_mode & 0o004 for path in (tmp_path / "cache").rglob("*")), "others cannot read it"
    set_modes(tmp_path, 0o555)
    assert run(ORDINARY_USER + REPORT, **where) == "True False\n"


def test_warmup_fails_when_it_cannot_keep_what_it_compiles(site):
    set_modes(site, 0o555)
    warmup = "import sys, nd.cli; sys.stderr = sys.stdout; print(nd.cli.main(['warmup']))"
    *message, status = run(ORDINARY_USER + warmup, path=site, ND_CACHE_DIR=site / "cache").split()
    assert "ND_CACHE_DIR" in message and status != "0"
