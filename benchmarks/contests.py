"""Who runs against whom on a single layer. Each function makes a Contest from a row and a thread count."""

import functools
from typing import Any

import attrs
import numpy as np
import torch

import nd

from . import layers, peers
from .layers import Data, Layer
from .timing import Contest, Runner

FLOAT16_ERROR, INT16_ERROR, INT8_ERROR = (
    0.02,
    0.02,
    0.5,
)  # these catch a broken runner; the table has the errors


def with_constants(layer: Layer, threads: int) -> Contest:
    data = layer.draw()
    runners = peers.inference(layer, data, threads) | {"nd": layers.inference(layer, data)}
    return Contest(str(layer), runners, layer.multiply_adds if layer.dtype == "float32" else None)


def with_onednn_too(layer: Layer, threads: int) -> Contest:
    contest = with_constants(layer, threads)
    return attrs.evolve(contest, runners={**contest.runners, **on_platform("onednn", layer, layer.draw())})


def with_plain_arrays(layer: Layer, threads: int) -> Contest:
    data = layer.draw()
    runners = {"torch": peers.torch_inference(layer, data), **on_platform("generic", layer, data, constant=False)}
    return Contest(str(layer), runners | {"nd": layers.inference(layer, data, constant=False)})


def on_platform(platform: str, layer: Layer, data: Data, constant: bool = True) -> dict[str, Runner]:
    """Empty if the platform declines, as oneDNN does where it is not installed."""
    op, inputs, keywords = layers.arguments(layer, data, constant=False)
    accepts = platform in nd.explain(op, inputs, **keywords).accepted
    return {platform: layers.inference(layer, data, constant=constant, platform=platform)} if accepts else {}


def training(layer: Layer, threads: int) -> Contest:
    import nd.interop.torch as drop_in

    data, gradient = layer.draw(), layer.gradient_of_h()
    module = peers.torch_training(drop_in, layer, data, gradient)

    def on_kernels() -> Any:
        with nd.use("numba"):
            return module.call()

    runners = {
        "torch": peers.torch_training(torch.nn, layer, data, gradient),
        "nd.vjp": layers.training(layer, data, gradient),
        "nd's torch layer": attrs.evolve(module, call=on_kernels),
    }
    return Contest(str(layer), runners)


def reduced_precision(layer: Layer, threads: int, data: Data | None = None) -> Contest:
    from nd.quantization import quantize_lstm

    data = data or layer.draw()
    weights, states = ([data[name][0] for name in names] for names in (("Wx", "Wr", "b"), layers.STATES))
    quantized = functools.partial(quantize_lstm(data["x"], *weights), data["x"], hI=states[0], cI=states[1])
    rough = {
        "onnxruntime int8": peers.onnxruntime_int8(layer, data, threads),
        "nd int8": layers.inference(layer, data, weight_precision="int8"),
        "quantized": Runner(quantized),
    }
    if on_platform("onednn", layer, data):
        rough["quantized, onednn"] = Runner(functools.partial(quantized, platform="onednn"))
    runners = peers.inference(layer, data, threads) | {"nd": layers.inference(layer, data)}
    half = layers.inference(layer, data, weight_precision="float16")
    runners["nd float16"] = attrs.evolve(half, tolerance=FLOAT16_ERROR)
    return Contest(str(layer), runners | {name: attrs.evolve(r, tolerance=INT8_ERROR) for name, r in rough.items()})


def in_integers(layer: Layer, threads: int) -> Contest:
    data = layer.draw()
    runners = peers.inference(layer, data, threads)
    for precision, error in {"int16": INT16_ERROR, "int8": INT8_ERROR}.items():
        runner = layers.inference(layer, data, weight_precision=precision)
        runners[f"nd {precision}"] = attrs.evolve(runner, tolerance=error)
    return Contest(str(layer), runners)


def int8_against_int8(layer: Layer, threads: int) -> Contest:
    data = layer.draw()
    runners = {
        "onnxruntime int8": peers.onnxruntime_int8(layer, data, threads),
        "nd int8": layers.inference(layer, data, weight_precision="int8"),
    }
    return Contest(str(layer), {name: attrs.evolve(runner, tolerance=INT8_ERROR) for name, runner in runners.items()})


def more_threads(layer: Layer, _: int) -> Contest:
    runner = layers.inference(layer, layer.draw())
    counts = {"1 thread": 1, "2 threads": 2, "8 threads": 8}
    return Contest(str(layer), {name: attrs.evolve(runner, threads=count) for name, count in counts.items()})


def ten_times(layer: Layer, _: int) -> Contest:
    larger = {"10 T": attrs.evolve(layer, T=10 * layer.T), "10 B": attrs.evolve(layer, B=10 * layer.B)}
    runners = {name: Runner(layers.inference(big, big.draw()).call, None, repeats=10) for name, big in larger.items()}
    return Contest(str(layer), {"as it is": layers.inference(layer, layer.draw()), **runners})


def denormal_state(layer: Layer, _: int) -> Contest:
    """Zero input, and a forget bias that holds the cell state where it starts."""
    data = layer.draw()
    data |= {name: np.zeros_like(data[name]) for name in ("x", "b", "hI")}

    def holding(state: float) -> Runner:
        return Runner(
            layers.inference(layer, data | {"cI": np.full_like(data["cI"], state)}, forget_bias=20).call, None
        )

    return Contest(str(layer), {"usual": holding(0.01), "awkward": holding(1e-39)})


def ragged_against_full(layer: Layer, _: int, backward: bool = False) -> Contest:
    def runner(rows: Layer) -> Runner:
        data = rows.draw()
        made = layers.training(rows, data, rows.gradient_of_h()) if backward else layers.inference(rows, data)
        return Runner(made.call, None)

    return Contest(str(layer), {"usual": runner(layer), "awkward": runner(attrs.evolve(layer, ragged=True))})


def call_overhead(keywords: dict[str, Any], threads: int) -> Contest:
    layer = Layer(1, 1, 4, 4)
    data = {name: array for name, array in layer.draw().items() if name not in layers.STATES}
    op, inputs, named = layers.arguments(layer, data, constant=True)
    call = functools.partial(nd.execute, op, [*inputs, named["b"]], platform="idle", **keywords)
    peer = peers.onnxruntime_layer(*peers.onnx_layer(layer, data), threads)
    return Contest(str(layer), {"onnxruntime": peer, "nd": Runner(call, None)})


@nd.kernel("lstmLayer", platform="idle", prepared=True)
def do_nothing(call: Any) -> Any:
    outputs = [np.zeros(spec.shape, spec.dtype) for spec in call.outputs.values()]
    return lambda *inputs: outputs
