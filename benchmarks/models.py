"""Contests on real trained models."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import onnx
from safetensors.numpy import load_file

import nd
from examples import exported, speech
from examples.models import DDDDOCR, SILERO, model_path

from . import contests, peers
from .layers import STATES, Data, Layer
from .timing import Contest, Runner

AGREEMENT = 1e-4  # rounding adds up through many layers
SEQUENCE_FILE = "silero_vad_16k_sequence.onnx"


def against_onnxruntime(work: str, path: Path, feeds: Data, threads: int) -> Contest:
    ours = Runner(functools.partial(nd.load(path).run, feeds), lambda outputs: list(outputs.values()), AGREEMENT)
    return Contest(work, {"onnxruntime": peers.onnxruntime_model(path, feeds, threads), "nd": ours})


def spoken_frames(count: int) -> np.ndarray:
    """The demo's recording, repeated as often as it takes."""
    return speech.frames_of(np.resize(speech.read_audio(speech.RECORDING), count * speech.FRAME))


def silero_frame(package: str, threads: int) -> Contest:
    feeds = dict(input=spoken_frames(20)[-1:], state=np.zeros((2, 1, 128), np.float32), sr=np.array(speech.RATE))
    return against_onnxruntime("1 frame", model_path(package, "silero_vad.onnx"), feeds, threads)


def sequence_feeds(frames: int) -> Data:
    state = np.zeros((1, 1, 128), np.float32)
    return dict(input=spoken_frames(frames), h=state, c=state)


def silero_sequence(frames: int, threads: int) -> Contest:
    return against_onnxruntime(f"{frames} frames", model_path(SILERO, SEQUENCE_FILE), sequence_feeds(frames), threads)


def ddddocr(width: int, threads: int) -> Contest:
    image = np.random.default_rng(0).uniform(-1, 1, (1, 1, 64, width)).astype(np.float32)
    return against_onnxruntime(f"64 x {width} pixels", model_path(DDDDOCR, "common.onnx"), {"input1": image}, threads)


def tagger(options: dict[str, str], threads: int) -> Contest:
    packing = options.get("packing", "plain")
    rows, steps = 1 if packing == "plain" else 8, 40
    with tempfile.TemporaryDirectory() as folder:
        path, feeds = exported.export_tagger(Path(folder), **options), exported.tagger_inputs(rows, steps, packing)
        return against_onnxruntime(f"{rows} x {steps} tokens", path, feeds, threads)


def silero_precision(frames: int, threads: int) -> Contest:
    """Silero's LSTM alone, on what its convolutions make of real speech. Errors are those of the probabilities."""
    model = onnx.load(model_path(SILERO, SEQUENCE_FILE))
    features = next(node.input[0] for node in model.graph.node if node.op_type == "LSTM")
    model.graph.output.append(onnx.ValueInfoProto(name=features))
    [x] = peers.session(model.SerializeToString(), threads).run([features], sequence_feeds(frames))

    weights = load_file(model_path(SILERO, "silero_vad_16k.safetensors"))
    Wx, Wr, b, br = (weights[f"lstm_cell.{name}"].T for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
    arrays = dict(Wx=Wx, Wr=Wr, b=b + br) | dict.fromkeys(STATES, np.zeros((1, 128), np.float32))
    data = {name: np.ascontiguousarray(array[None]) for name, array in arrays.items()} | {"x": x}

    def probabilities(runner: Any, result: Any) -> list[np.ndarray]:
        h = np.asarray(runner.read(result)[0]).reshape(frames, -1)
        logits = np.maximum(h, 0) @ weights["final_conv.weight"].ravel() + weights["final_conv.bias"]
        return [1 / (1 + np.exp(-logits))]

    contest = contests.reduced_precision(Layer(frames, 1, 128, 128), threads, data)
    runners = {name: attrs.evolve(r, read=functools.partial(probabilities, r)) for name, r in contest.runners.items()}
    return attrs.evolve(contest, runners=runners)
