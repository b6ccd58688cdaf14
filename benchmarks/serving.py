"""Contests on what surrounds the kernels: changing lengths, long graphs of small nodes, and a call's options."""

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import nd
from examples import exported, real_models, unrolled

from . import layers, peers
from .layers import Data, Layer
from .models import AGREEMENT, against_onnxruntime
from .timing import Contest, Runner

REQUESTS = 200


def random_requests(threads: int) -> Contest:
    """A call serves all the requests, whose sizes are drawn at random. The time is that of one."""
    random = np.random.default_rng(0)
    sizes = zip(random.integers(1, 4, REQUESTS), random.integers(1, 151, REQUESTS), strict=True)
    requests = [exported.tagger_inputs(*size) for size in sizes]
    with tempfile.TemporaryDirectory() as folder:
        path = exported.export_tagger(Path(folder))
        model, session = nd.load(path), peers.session(path, threads)
    runners = {
        "onnxruntime": Runner(lambda: [session.run(None, feeds)[0] for feeds in requests], repeats=REQUESTS),
        "nd": Runner(lambda: [model.run(feeds)["scores"] for feeds in requests], list, AGREEMENT, repeats=REQUESTS),
    }
    return Contest("1-3 x 1-150 tokens", runners, most_rounds=5)


def long_graph(write: Callable[[Path], tuple[Path, Data]], work: str, threads: int) -> Contest:
    with tempfile.TemporaryDirectory() as folder:
        return against_onnxruntime(work, *write(Path(folder)), threads)


LONG_GRAPHS = {
    "unrolled-cell": (unrolled.export_cell, f"{unrolled.STEPS} LSTMCells"),
    "unrolled-layer": (unrolled.export_layer, f"{unrolled.STEPS} LSTM nodes"),
    "chain": (unrolled.write_chain, f"{unrolled.LINKS} tiny nodes"),
}


def unseen_length(name: str, _: int) -> Contest:
    """Each round takes a new length, and runs it twice."""
    if name == "dfn-encoder":
        model, inputs = nd.load(real_models.encoder(1).path()), lambda frames: real_models.encoder(frames).feeds()
    else:
        packing = "unsorted" if name == "tagger-packed" else "plain"
        with tempfile.TemporaryDirectory() as folder:
            model = nd.load(exported.export_tagger(Path(folder), packing=packing))
        inputs = lambda steps: exported.tagger_inputs(1, steps, packing)  # noqa: E731
    model.run(inputs(29))
    requests = [inputs(length) for length in range(30, 130)]

    def runner() -> Runner:
        waiting = itertools.cycle(requests)
        return Runner(lambda: model.run(next(waiting)))

    return Contest("30 steps and up", {"first call": runner(), "second call": runner()}, cold=True, most_rounds=100)


def options(layer: Layer, _: int) -> Contest:
    data = layer.draw()
    plain = layers.inference(layer, data)
    runners = {
        "plain": plain,
        "out=": layers.inference(layer, data, out=[array.copy() for array in plain.call()]),
        "seqLen=": layers.inference(layer, data, seqLen=layer.lengths()),
    }
    return Contest(str(layer), runners)
