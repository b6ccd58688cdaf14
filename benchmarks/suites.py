"""Every table of the benchmark: its rows, and which columns are held against which."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from examples.models import OLD_SILERO, SILERO
from examples.real_models import MODELS

from . import cells, contests, deployment, gradients, models, real, released, serving, startup, streaming, swapped
from .layers import Layer
from .swapped import Loop
from .timing import Contest

Rows = Mapping[str, Callable[[int], Contest]]
"""By name, what makes each row's contest from a thread count."""

PEERS = ("torch", "onnxruntime", "OpenVINO")
LOOP_PEERS = ("torch loop", "JAX")

PLAIN = {
    "step": Layer(1, 1, 128, 128),
    "tiny": Layer(200, 1, 32, 32),
    "small": Layer(200, 1, 64, 64),
    "vad": Layer(200, 1, 128, 128),
    "speaker": Layer(160, 1, 40, 256),
    "speech": Layer(50, 1, 512, 512),
    "few": Layer(150, 4, 256, 256),
    "series": Layer(100, 32, 64, 64),
    "batch": Layer(100, 32, 256, 256),
    "large": Layer(25, 64, 512, 512),
}
VARIANTS = {
    "peepholes": Layer(200, 1, 128, 128, peepholes=True),
    "bidirectional": Layer(100, 1, 256, 256, directions=2),
    "ragged": Layer(200, 32, 128, 128, ragged=True),
    "float64": Layer(200, 1, 128, 128, dtype="float64"),
    "projection": Layer(100, 1, 128, 512, projection=128),
    "gru": Layer(200, 1, 128, 128, cell="GRU"),
    "gru-batch": Layer(100, 32, 256, 256, cell="GRU"),
}
TRAINING = {
    "small": Layer(100, 8, 32, 64),
    "series": Layer(100, 32, 64, 64),
    "batch": Layer(50, 32, 256, 256),
    "ragged": Layer(100, 32, 128, 128, ragged=True),
}
LOOPS = {
    "lstm-cell": Loop("LSTMCell", 64, 1, 8, 64),
    "gru-cell": Loop("GRUCell", 64, 1, 16, 256),
    "lstm-step": Loop("LSTM", 64, 1, 4, 128),
    "rnn-cell": Loop("RNNCell", 64, 1, 1, 24),
    "gru-step": Loop("GRU", 64, 1, 3, 40),
    "lstm-chunks": Loop("LSTM", 8, 6, 12, 96),
    "lstm-wide": Loop("LSTM", 1, 3, 300, 200),
    "lstm-long": Loop("LSTM", 1, 1000, 2, 48),
    "gru-long": Loop("GRU", 1, 100, 8, 96),
}
SHORT = {"window": Layer(63, 1, 24, 32), "sample": Layer(1, 1, 24, 32)}
TAGGERS = {
    "tagger-lstm": dict(cell="LSTM"),
    "tagger-gru": dict(cell="GRU"),
    "tagger-packed": dict(packing="unsorted"),
    "tagger-dynamo": dict(exporter="dynamo"),
}
CONVENTIONS = {
    "keywords": {},
    "positional": dict(iargs=[0, 0, 2, 0, 0], targs=[0.0], bargs=[True, False, False, False, False, True, True, True]),
}


@attrs.frozen
class Suite:
    title: str
    rows: Rows
    rivals: tuple[str, ...] = PEERS
    """Every other column is held against the fastest of these."""
    threads: tuple[int, ...] = (1,)
    by_difference: bool = False
    """Whether to show the extra time in place of a ratio."""


def each(contest: Callable[[Any, int], Contest], rows: Mapping[str, Any]) -> dict[str, Callable[[int], Contest]]:
    return {name: partial(contest, row) for name, row in rows.items()}


def uneven(seed: int) -> dict[str, Layer]:
    """Sizes even on a log scale, with steps enough for a few milliseconds. Two rows are shaped like audio effects."""
    random = np.random.default_rng(seed)
    drawn = {}
    for number in range(1, 11):
        B, I, H = np.exp(random.uniform(np.log([1, 1, 8]), np.log([24, 700, 700]))).round().astype(int).tolist()
        drawn[f"drawn-{number}"] = Layer(int(random.integers(20, 200)), B, I, H)
    return drawn | {
        f"effect-{n}": Layer(int(random.integers(64, 2049)), 1, 1, int(random.integers(8, 25))) for n in (1, 2)
    }


def suites(seed: int) -> dict[str, Suite]:
    precision = each(contests.reduced_precision, {name: PLAIN[name] for name in ("speaker", "speech")})
    precision["silero"] = partial(models.silero_precision, 200)
    batched = {name: layer for name, layer in PLAIN.items() if layer.B > 1}

    whole = each(models.silero_frame, {"silero-6.3": SILERO, "silero-6.2.3": OLD_SILERO})
    whole["silero-sequence"] = partial(models.silero_sequence, 512)
    whole |= each(models.tagger, TAGGERS) | {"ddddocr": partial(models.ddddocr, 192)}
    unseen = each(serving.unseen_length, {name: name for name in ("tagger-lstm", "tagger-packed", "dfn-encoder")})
    graphs = {"requests": serving.random_requests}
    graphs |= {name: partial(serving.long_graph, *row) for name, row in serving.LONG_GRAPHS.items()}

    loops = each(swapped.inference, LOOPS)
    loops |= each(swapped.training, {f"{name}-backward": loop for name, loop in LOOPS.items()})
    loops |= each(swapped.frozen, {f"{name}-frozen": LOOPS[name] for name in ("lstm-cell", "gru-cell", "lstm-step")})
    loops["ppo"] = partial(swapped.ppo, Loop("LSTM", 32, 1, 8, 128))

    cliffs = {"denormal": partial(contests.denormal_state, Layer(100, 1, 64, 64))}
    for T in (100, 1000):
        cliffs[f"ragged-{T}"] = partial(contests.ragged_against_full, Layer(T, 8, 64, 64))
        cliffs[f"ragged-{T}-backward"] = partial(cliffs[f"ragged-{T}"], backward=True)

    starts = each(startup.with_filled_cache, {"infer": startup.INFER, "execute": startup.EXECUTE})
    starts["compile"] = partial(startup.with_empty_cache, startup.EXECUTE)

    lstms = {name: row for name, row in cells.ROWS.items() if name.startswith("lstm-")}
    own_lstm = each(cells.inference_beside_layer, lstms)
    own_lstm |= each(cells.training_beside_layer, {f"{name}-backward": row for name, row in lstms.items()})
    compiles = {f"{name}-forward": partial(cells.compiling, name, False) for name in cells.CELLS}
    compiles |= {f"{name}-backward": partial(cells.compiling, name, True) for name in cells.CELLS}

    built_in = each(released.contest, PLAIN | VARIANTS)
    trained = TRAINING | {name: VARIANTS[name] for name in ("gru", "gru-batch")}
    built_in |= each(partial(released.contest, trains=True), {f"{n}-backward": row for n, row in trained.items()})

    return {
        "plain": Suite("LSTM, constant weights", each(contests.with_onednn_too, PLAIN), threads=(1, 2)),
        "arrays": Suite("LSTM, weights as plain arrays", each(contests.with_plain_arrays, PLAIN), ("torch", "generic")),
        "uneven": Suite(f"LSTM, sizes drawn with seed {seed}", each(contests.with_constants, uneven(seed))),
        "short": Suite("LSTM, small and short", each(contests.with_constants, SHORT)),
        "variants": Suite("Other recurrent layers", each(contests.with_constants, VARIANTS), threads=(1, 2)),
        "training": Suite("LSTM, forward and all gradients", each(contests.training, TRAINING), threads=(1, 2)),
        "cells": Suite("A user's cell", each(cells.inference, cells.ROWS), LOOP_PEERS),
        "cell-training": Suite("A user's cell, with all gradients", each(cells.training, cells.ROWS), LOOP_PEERS),
        "cell-torch": Suite(
            "A cell in torch, with all gradients", each(cells.training_in_torch, cells.ROWS), LOOP_PEERS
        ),
        "cell-lstm": Suite("A user's LSTM against the built-in one", own_lstm, ("lstmLayer",)),
        "cell-compile": Suite("A new process that runs a cell", compiles, ("cached",), by_difference=True),
        "released": Suite("The built-in layers against the last release", built_in, ("release",)),
        "gradients": Suite("Networks, forward and backward", each(gradients.contest, gradients.NETWORKS), ("torch",)),
        "swapped": Suite("Loops over a swapped torch module", loops, threads=(1, 2)),
        "precision": Suite("Reduced precision, against float32 peers", precision),
        "integers": Suite("Integer products at a batch, against float32 peers", each(contests.in_integers, batched)),
        "int8": Suite("LSTM in int8", each(contests.int8_against_int8, PLAIN), ("onnxruntime int8",)),
        "models": Suite("Whole ONNX models", whole),
        "real": Suite("Public models", each(real.contest, {name: name for name in MODELS}), ("onnxruntime",), (1, 2)),
        "serving": Suite("Changing lengths and long graphs", graphs),
        "unseen": Suite("An input length not seen before", unseen, ("second call",)),
        "streams": Suite(
            "Streaming DeepFilterNet's encoder", each(streaming.deepfilternet, streaming.ROWS), ("stateless",)
        ),
        "options": Suite("The options of a tiny step", each(serving.options, {"sample": SHORT["sample"]}), ("plain",)),
        "overhead": Suite("A kernel that does nothing, against a tiny LSTM", each(contests.call_overhead, CONVENTIONS)),
        "threads": Suite("More threads", each(contests.more_threads, PLAIN), ("1 thread",)),
        "scaling": Suite("Ten times the work, per tenth", each(contests.ten_times, PLAIN), ("as it is",)),
        "cliffs": Suite("Inputs that slow other libraries", cliffs, ("usual",)),
        "denoiser": Suite("A whole model at reduced precision", deployment.DENOISER, ("onnxruntime",)),
        "pauses": Suite("A prepared stream, with rows joining and leaving", deployment.PAUSES, ("onnxruntime",)),
        "saved": Suite("A new process that runs a saved model", deployment.STARTS, ("onnxruntime",)),
        "startup": Suite("A new process", starts, ("import numpy",), by_difference=True),
    }
