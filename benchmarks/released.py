"""The built-in layers against those of the last release. Two versions cannot share a process, so each has its own."""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import nd

from . import layers
from .layers import Layer
from .timing import TURN, Contest, Runner

RELEASE = "ee9494c"
ROOT = Path(__file__).parents[1]


@functools.cache
def release() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    command = ["git", "archive", RELEASE, "nd", "ops", "platforms", "shapes"]
    archive = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x"], cwd=folder.name, input=archive, check=True)
    return folder


@functools.cache
def worker(tree: Path) -> subprocess.Popen[bytes]:
    """It imports the nd of this tree, and ends when this process does."""
    command, environment = [sys.executable, "-m", __name__], os.environ | {"PYTHONPATH": f"{tree}:{ROOT}"}
    return subprocess.Popen(command, cwd=tree, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(tree: Path, *request: Any) -> Any:
    process = worker(tree)
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    return pickle.load(process.stdout)


def contest(layer: Layer, threads: int, trains: bool = False) -> Contest:
    """A request is for a whole turn of calls, which hides the time that it takes to pass between the processes."""

    def runner(tree: Path) -> Runner:
        request = functools.partial(ask, tree, layer, trains, threads)
        arrays = request(0)
        start = time.perf_counter()
        request(3)
        calls = 1 + int(3 * TURN / (time.perf_counter() - start))
        return Runner(functools.partial(request, calls), lambda _: arrays, repeats=calls)

    return Contest(str(layer), {"release": runner(Path(release().name)), "nd": runner(ROOT)})


@functools.lru_cache(maxsize=1)
def prepared(layer: Layer, trains: bool) -> Runner:
    data = layer.draw()
    layers.inference(layer, data, platform="numba").call()  # or a tree that lacks a package would fall back unseen
    return layers.training(layer, data, layer.gradient_of_h()) if trains else layers.inference(layer, data)


def serve() -> None:
    """Make as many calls as each request asks for. A request for none is answered with a call's results."""
    while sys.stdin.buffer.peek():
        layer, trains, threads, calls = pickle.load(sys.stdin.buffer)
        runner = prepared(layer, trains)
        with nd.threads(threads):
            for _ in range(calls):
                runner.call()
            pickle.dump(None if calls else runner.read(runner.call()), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
