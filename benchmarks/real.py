"""Contests on the public models of `examples.real_models`."""

import contextlib
import functools
from pathlib import Path

import attrs
import onnx

import nd
from examples.real_models import MODELS

from . import peers
from .layers import Data
from .models import AGREEMENT
from .timing import Contest, Runner, check_agreement

TOLERANCES = {
    "ddddocr-int8": 0.1,  # one code that rounds the other way reaches every later layer
    "piper": 5e-4,  # onnxruntime differs from itself by 3e-4 here, with its optimisations off
}


def contest(name: str, threads: int) -> Contest:
    model = MODELS[name]
    path, feeds = model.path(), model.feeds()
    runners = {"onnxruntime": peers.onnxruntime_model(path, feeds, threads)}
    with contextlib.suppress(RuntimeError):  # OpenVINO cannot run every file
        rival = peers.openvino_model(path, feeds, threads)
        rival.call()
        runners["OpenVINO"] = attrs.evolve(rival, read=None)
    runners["nd"] = ours(nd.load(path), feeds, TOLERANCES.get(name, AGREEMENT))
    if name == "kokoro":
        check_with_one_phase(name, path)
        runners["nd"] = attrs.evolve(runners["nd"], read=None)
    return Contest(model.work, runners, most_rounds=3 if name == "kokoro" else None)


def ours(model: nd.Model, feeds: Data, tolerance: float) -> Runner:
    return Runner(functools.partial(model.run, feeds), lambda outputs: list(outputs.values()), tolerance)


@functools.cache
def check_with_one_phase(name: str, path: Path) -> None:
    """Compare a vocoder's waveform when both sides are given onnxruntime's spectrum of its source signal.

    Where a bin's imaginary part is rounding noise, its phase is ±π by chance, and that changes the whole waveform.
    """
    model, feeds = onnx.load(path), MODELS[name].feeds()
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    model.graph.output.append(onnx.ValueInfoProto(name=stft.output[0]))
    [spectrum] = peers.session(model.SerializeToString(), 1).run(stft.output, feeds)
    del model.graph.output[-1]
    model.graph.initializer.append(onnx.numpy_helper.from_array(spectrum, stft.output[0]))
    model.graph.node.remove(stft)
    reference = peers.onnxruntime_model(model.SerializeToString(), feeds, 1)
    check_agreement(name, {"onnxruntime": reference, "nd": ours(nd.load(model), feeds, AGREEMENT)})
