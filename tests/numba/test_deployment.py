"""The compiled platform where programs really run: shared and read-only caches, forks, threads and signals."""

import os
import shutil
import signal
import sys
import time

import pytest

from tests.numba.children import ROOT, finish, run, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and a terminal")

# One unit with all input weights 1. The figures are torch's.
UNIT = """
import numpy as np, nd
def unit():
    x, Wx, Wr = np.float32([[[1]], [[2]]]), np.ones((1, 4), "float32"), np.zeros((1, 4), "float32")
    return nd.ops.lstmLayer(x, Wx, Wr, platform="numba").h.ravel()
def is_right():
    return np.allclose(unit(), [0.369606, 0.767664], atol=1e-5)
"""

LAYER = """
import numpy as np, nd
rng = np.random.default_rng(0)
x = rng.normal(size=(60, 1, 40)).astype("float32")
weights = [nd.constant(rng.normal(size=(rows, 1024)).astype("float32") / 16) for rows in (40, 256)]
def layer(threads):
    with nd.threads(threads):
        return nd.ops.lstmLayer(x, *weights, platform="numba").h
expected = layer(1)
"""

COUNT_COMPILES = """
from nd.platforms.numba.language import compiler
compiles, compile_module = [], compiler.compile_module
compiler.compile_module = lambda text: compiles.append(text) or compile_module(text)
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, laid out as a wheel installs it."""
    shutil.copytree(ROOT / "nd", tmp_path / "site" / "nd", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "site"


def test_it_works_with_nowhere_to_write_and_says_on_a_terminal_that_it_compiles(installed, tmp_path):
    blocked = tmp_path / "home"
    blocked.write_text("a file, so that not even root can make a folder below it")
    before = set(tmp_path.rglob("*"))
    terminal = """
import os, sys
screen, line = os.openpty()
sys.stderr = open(line, "w", buffering=1)
print(is_right(), os.read(screen, 1000).decode())
"""
    homeless = dict(HOME=blocked, XDG_CACHE_HOME=None, ND_CACHE_DIR=None, PYTHONDONTWRITEBYTECODE=1)
    assert run(UNIT + terminal, path=installed, **homeless).startswith("True nd: compiling")
    assert set(tmp_path.rglob("*")) == before


def test_warmup_knows_the_kernels_of_a_call_on_two_threads():
    missing = """
from nd.platforms.numba import warming
from nd.platforms.numba.runtime import loader, threads
threads.available_cores = lambda: 2
layer(2)
print(loader._routines.keys() - {(kernel, dtype, *rest.items()) for kernel, dtype, rest in warming._every_kernel()})
"""
    assert run(LAYER + missing) == "set()\n"


def test_a_filled_cache_is_loaded_without_a_compiler():
    loaded = LAYER + "import sys; layer(2); print(*sys.modules)"
    run(loaded)
    modules = run(loaded).split()
    assert "nd.platforms.numba.runtime.loader" in modules
    assert not {"numba", "nd.platforms.numba.language.compiler"}.intersection(modules)


def test_importing_compiles_nothing(tmp_path):
    run("import nd, nd.platforms.numba; list(nd.registry)", ND_CACHE_DIR=tmp_path)
    assert not os.listdir(tmp_path)


def test_a_platform_that_cannot_load_is_reported_and_the_others_work():
    code = (
        UNIT.replace(', platform="numba"', "")
        + "print(is_right(), nd.explain('lstmLayer', [np.ones((1, 1, 1)), *np.ones((2, 1, 4))]))"
    )
    printed = run(code, ND_LANES=5)
    assert printed.startswith("True")
    assert "ND_LANES is '5', expected 4, 8 or 16" in printed


def test_a_forked_child_gives_the_same_result():
    fork = """
import os
assert np.array_equal(layer(2), expected)
if not (child := os.fork()):
    os._exit(0 if all(np.array_equal(layer(2), expected) for _ in range(5)) else 1)
print(os.waitpid(child, 0)[1])
"""
    assert run(LAYER + fork) == "0\n"


def test_four_threads_can_call_one_layer():
    callers = """
from concurrent.futures import ThreadPoolExecutor
def caller(number):
    return sum(np.array_equal(layer(1 + number % 2), expected) and is_right() for _ in range(50))
print(list(ThreadPoolExecutor(4).map(caller, range(4))))
"""
    assert run(UNIT + LAYER + callers) == "[50, 50, 50, 50]\n"


def test_a_call_at_exit_works():
    assert run(LAYER + "import atexit; atexit.register(lambda: print(np.array_equal(layer(2), expected)))") == "True\n"


def test_the_callers_floating_point_mode_is_restored():
    assert run(LAYER + "layer(2); print(np.float32(1e-39) * np.float32(0.5) > 0)") == "True\n"


@pytest.mark.parametrize("rows", [1, 64])
def test_ctrl_c_stops_an_endless_call_and_leaves_the_library_usable(rows):
    endless = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    print("started", flush=True)
    hours = np.broadcast_to(np.float32(1), (10**9 // {rows}, {rows}, 1))
    nd.ops.lstmLayer(hours, weights[0][:1], weights[1], outputs=("hL",), platform="numba")
except KeyboardInterrupt:
    print(np.array_equal(layer(2), expected))
"""
    child = start(LAYER + endless)
    assert child.stdout.readline() == "started\n"
    time.sleep(0.5)
    child.send_signal(signal.SIGINT)
    assert finish(child) == "True\n"
