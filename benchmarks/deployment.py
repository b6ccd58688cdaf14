"""Contests on shipping a model: its precision, the pauses of a live stream, and the start of a new process."""

import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

import nd
from examples.models import SILERO, model_path
from examples.real_models import MODELS

from . import peers
from .layers import Data
from .timing import Contest, Runner

BINS, UNITS = 257, 400
TOLERANCES = dict(full=1e-4, float16=2e-3, int8=5e-2)
FRAMES, MOST_ROWS, CHANGES = 1000, 4, 0.05

_DENOISER = f"""<ir_version: 8, opset_import: ["" : 17]>
denoiser (float[T, B, {BINS}] x, float[1, B, {UNITS}] h1, float[1, B, {UNITS}] h2) => (gains, last1, last2) {{
    product = MatMul(x, Wi)  sum = Add(product, bi)  features = Relu(sum)
    y1, last1 = GRU<hidden_size = {UNITS}, linear_before_reset = 1>(features, W1, R1, B1, "", h1)  x2 = Squeeze(y1, one)
    y2, last2 = GRU<hidden_size = {UNITS}, linear_before_reset = 1>(x2, W2, R2, B2, "", h2)  x3 = Squeeze(y2, one)
    scores = MatMul(x3, Wo)  logits = Add(scores, bo)  gains = Sigmoid(logits)
}}"""


def denoiser(frames: int, threads: int) -> Contest:
    """Two GRUs between dense layers, with random weights."""
    random = np.random.default_rng(0)
    shapes = dict(Wi=(BINS, UNITS), bi=(UNITS,), Wo=(UNITS, BINS), bo=(BINS,), B1=(1, 6 * UNITS), B2=(1, 6 * UNITS))
    shapes |= dict.fromkeys(["W1", "R1", "W2", "R2"], (1, 3 * UNITS, UNITS))
    weights = {name: random.normal(0, UNITS**-0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    proto = onnx.parser.parse_model(_DENOISER)
    proto.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in (weights | {"one": np.array([1])}).items())
    inputs = dict(x=(frames, 1, BINS), h1=(1, 1, UNITS), h2=(1, 1, UNITS))
    feeds = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in inputs.items()}
    runners = {"onnxruntime": peers.onnxruntime_model(proto.SerializeToString(), feeds, threads)}
    for precision, tolerance in TOLERANCES.items():
        call = functools.partial(nd.load(proto, weight_precision=precision).run, feeds)
        runners["nd" if precision == "full" else precision] = Runner(call, lambda y: list(y.values()), tolerance)
    return Contest(f"{frames} frame{'s' * (frames != 1)}", runners)


class Live(NamedTuple):
    """A model that is fed one frame at a time."""

    path: Callable[[], Path]
    row: dict[str, tuple[int, ...]]
    """The shape of each float input for one row."""
    state: dict[str, str]
    settings: Data
    takes_many_rows: bool

    def feeds(self) -> Data:
        return {name: np.zeros(shape, np.float32) for name, shape in self.row.items()} | self.settings

    def chunk(self, rows: int) -> Data:
        random = np.random.default_rng(rows)
        shapes = {name: (rows, *shape[1:]) for name, shape in self.row.items() if name not in self.state}
        return {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()} | self.settings


LIVE = {
    "silero": Live(
        functools.partial(model_path, SILERO, "silero_vad.onnx"),
        dict(input=(1, 576), state=(2, 1, 128)),
        dict(state="stateN"),
        dict(sr=np.array(16000)),
        takes_many_rows=True,
    ),
    "gtcrn": Live(
        MODELS["gtcrn"].path,
        MODELS["gtcrn"].inputs,
        {f"{name}_cache": f"{name}_cache_out" for name in ("conv", "tra", "inter")},
        {},
        takes_many_rows=False,
    ),
}


class SessionStream:
    """What a user of onnxruntime writes in place of a stream. A file for one row is run once for each."""

    def __init__(self, live: Live, threads: int) -> None:
        self._live, self._session = live, peers.session(live.path(), threads)
        self._names = [output.name for output in self._session.get_outputs()]
        self._zeros = {name: live.feeds()[name] for name in live.state}
        self._states = [self._zeros]

    def join(self) -> None:
        if self._live.takes_many_rows:
            self._states = [
                {name: np.concatenate([old, self._zeros[name]], 1) for name, old in self._states[0].items()}
            ]
        else:
            self._states.append(self._zeros)

    def leave(self, rows: list[int]) -> None:
        if self._live.takes_many_rows:
            self._states = [{name: np.delete(old, rows, 1) for name, old in self._states[0].items()}]
        else:
            del self._states[rows[0]]

    def run(self, chunk: Data) -> None:
        for at, state in enumerate(self._states):
            own = chunk if len(self._states) == 1 else {name: array[at : at + 1] for name, array in chunk.items()}
            outputs = dict(zip(self._names, self._session.run(self._names, own | state), strict=True))
            self._states[at] = {name: outputs[output] for name, output in self._live.state.items()}


def frame_times(live: Live, stream: Any) -> Iterator[float]:
    """The seconds of each frame, with any joining or leaving before it. The first has one row."""
    random, rows = np.random.default_rng(0), 1
    chunks = {count: live.chunk(count) for count in range(1, MOST_ROWS + 1)}
    for change in [0, *random.choice([-1, 0, 1], FRAMES - 1, p=[CHANGES, 1 - 2 * CHANGES, CHANGES]).tolist()]:
        change = change if rows + change in chunks else 0
        rows += change
        start = time.perf_counter()
        if change:
            stream.join() if change > 0 else stream.leave([0])
        stream.run(chunks[rows])
        yield time.perf_counter() - start


def pause(live: Live, percentile: int | None, threads: int) -> Contest:
    """The first frame, or a percentile of all, on a new session and on a new stream that has been prepared."""

    def prepared() -> Any:
        stream = nd.load(live.path()).stream(live.state, rows=1)
        stream.prepare(live.chunk(1))
        return stream

    def runner(make: Callable[[], Any]) -> Runner:
        def seconds() -> float:
            times = frame_times(live, make())
            return next(times) if percentile is None else float(np.percentile(list(times), percentile))

        return Runner(seconds, times_itself=True)

    runners = {"onnxruntime": runner(functools.partial(SessionStream, live, threads)), "nd": runner(prepared)}
    work = "first frame" if percentile is None else f"{FRAMES:,} frames of 1-{MOST_ROWS} rows"
    return Contest(work, runners, cold=True)


def first_result(live: Live, threads: int) -> Contest:
    """From starting Python to the first output, with a filled compile cache."""
    folder = tempfile.TemporaryDirectory()
    nd.load(live.path()).save(saved := Path(folder.name, "model.nd"))
    feeds = f"{{name: numpy.zeros(shape, 'float32') for name, shape in {live.row}.items()}}"
    feeds += "".join(f" | {{{name!r}: numpy.array({value})}}" for name, value in live.settings.items())
    options = f"import onnxruntime; options = onnxruntime.SessionOptions(); options.intra_op_num_threads = {threads}"
    programs = {
        "onnxruntime": f"{options}; onnxruntime.InferenceSession(sys.argv[1], options).run(None, feeds)",
        "nd": "import nd; nd.load(sys.argv[1]).run(feeds)",
    }

    def seconds(name: str, path: Path, _: object = folder) -> float:  # the folder lasts as long as this function
        program = f"import sys, time, numpy; feeds = {feeds}; {programs[name]}; print(time.time())"
        start = time.time()
        return float(subprocess.check_output([sys.executable, "-c", program, path])) - start

    seconds("nd", saved)
    paths = {"onnxruntime": live.path(), "nd": saved}
    runners = {name: Runner(functools.partial(seconds, name, path), times_itself=True) for name, path in paths.items()}
    return Contest("first result", runners, cold=True)


DENOISER = {f"denoiser-{frames}": functools.partial(denoiser, frames) for frames in (1, 100)}
PAUSES = {
    f"{name}-{kind}": functools.partial(pause, live, percentile)
    for name, live in LIVE.items()
    for kind, percentile in (("first", None), ("p99", 99))
}
STARTS = {name: functools.partial(first_result, live) for name, live in LIVE.items()}
