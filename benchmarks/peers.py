"""The same layer in torch, onnxruntime and OpenVINO, each set up as its makers advise for latency."""

import functools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from .layers import STATES, Data, Layer
from .timing import Runner, quickest

# Where each of ONNX's gates is among nd's. torch's are in nd's order.
ONNX_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}
ONNX_PEEPHOLES = [0, 2, 1]

warnings.filterwarnings("ignore", "LSTM with projections is not supported with oneDNN")


def inference(layer: Layer, data: Data, threads: int) -> dict[str, Runner]:
    """A runner for each peer that can compute this layer at its precision."""
    runners = {}
    if not layer.peepholes:
        runners["torch"] = torch_inference(layer, data)
    if layer.dtype == "float32" and not layer.projection:
        model, feeds = onnx_layer(layer, data)
        runners["onnxruntime"] = onnxruntime_layer(model, feeds, threads)
        if not layer.peepholes:  # OpenVINO would ignore them
            runners["OpenVINO"] = openvino_layer(model, feeds, threads)
    return runners


def reordered(array: np.ndarray, order: list[int]) -> np.ndarray:
    parts = np.split(array, len(order), axis=-1)
    return np.concatenate([parts[at] for at in order], axis=-1)


def torch_inference(layer: Layer, data: Data) -> Runner:
    module = torch_module(torch.nn, layer, data).eval().requires_grad_(False)
    x, states = torch_sequence(layer, data["x"]), [torch.from_numpy(data[name]) for name in STATES if name in data]
    state = tuple(states) if layer.cell == "LSTM" else states[0]

    def call(onednn: bool) -> Any:
        torch.backends.mkldnn.enabled = onednn
        with torch.inference_mode():
            return module(x, state)

    def read(result: Any) -> list[Any]:
        h, last = result
        return [padded(h), *(last if layer.cell == "LSTM" else [last])]

    return quickest(*(Runner(functools.partial(call, onednn), read) for onednn in (True, False)))


def torch_training(namespace: Any, layer: Layer, data: Data, gradient: np.ndarray) -> Runner:
    """Forward and back through the LSTM of `torch.nn`, or of a namespace like it. Packing rows is not timed."""
    module = torch_module(namespace, layer, data)
    x, dh = torch_sequence(layer, data["x"]), torch_sequence(layer, gradient)
    state = tuple(torch.from_numpy(data[name]) for name in STATES)
    leaves = [values(x), module.weight_ih_l0, module.weight_hh_l0, module.bias_ih_l0, *state]
    for leaf in leaves:
        leaf.requires_grad_()

    def step() -> Any:
        torch.backends.mkldnn.enabled = True
        return torch.autograd.grad(values(module(x, state)[0]), leaves, values(dh))

    def read(gradients: Any) -> list[Any]:
        dx, dWx, dWr, *rest = gradients
        return [padded(x._replace(data=dx)) if layer.ragged else dx, dWx.T, dWr.T, *rest]

    return Runner(step, read)


def torch_module(namespace: Any, layer: Layer, data: Data) -> Any:
    options = dict(proj_size=layer.projection) if layer.projection else {}
    module = getattr(namespace, layer.cell)(
        layer.I, layer.H, bidirectional=layer.directions == 2, dtype=getattr(torch, layer.dtype), **options
    )
    weights = dict(weight_ih=data["Wx"], weight_hh=data["Wr"], bias_ih=data["b"], bias_hh=recurrent_bias(data))
    weights |= dict(weight_hr=data["Wproj"]) if layer.projection else {}
    sides = list(enumerate(["_l0", "_l0_reverse"][: layer.directions]))
    module.load_state_dict({n + end: torch.tensor(w[side].T) for n, w in weights.items() for side, end in sides})
    return module


def recurrent_bias(data: Data) -> np.ndarray:
    return data.get("br", np.zeros_like(data["b"]))


def torch_sequence(layer: Layer, array: np.ndarray) -> Any:
    tensor = torch.from_numpy(array)
    return pack_padded_sequence(tensor, layer.lengths().tolist(), enforce_sorted=False) if layer.ragged else tensor


def padded(sequence: Any) -> Any:
    return pad_packed_sequence(sequence)[0] if isinstance(sequence, PackedSequence) else sequence


def values(sequence: Any) -> Any:
    return sequence.data if isinstance(sequence, PackedSequence) else sequence


def onnx_layer(layer: Layer, data: Data) -> tuple[onnx.ModelProto, Data]:
    """A model of one node with fixed shapes and the weights inside, and what to feed it."""
    gated = functools.partial(reordered, order=ONNX_GATES[layer.cell])
    weights = {name: gated(data[name]).transpose(0, 2, 1) for name in ("Wx", "Wr")}
    weights["b"] = np.concatenate([gated(data["b"]), gated(recurrent_bias(data))], axis=-1)
    weights |= dict(Wp=reordered(data["Wp"], ONNX_PEEPHOLES)) if layer.peepholes else {}
    feeds = {name: data[name] for name in ("x", *STATES) if name in data}
    feeds |= dict(seqLen=layer.lengths()) if layer.ragged else {}

    inputs, outputs, options = ["x", "Wx", "Wr", "b", "seqLen", "hI", "cI", "Wp"], ["h", "hL", "cL"], {}
    if layer.cell == "GRU":
        inputs, outputs, options = inputs[:6], outputs[:2], dict(linear_before_reset=1)
    inputs = [name if name in weights | feeds else "" for name in inputs]
    while not inputs[-1]:
        inputs.pop()
    direction = "bidirectional" if layer.directions == 2 else "forward"
    graph = helper.make_graph(
        [helper.make_node(layer.cell, inputs, outputs, hidden_size=layer.H, direction=direction, **options)],
        "layer",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feeds.items()],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), feeds


def read_onnx_layer(outputs: Any) -> list[Any]:
    h, *last = outputs
    return [h.transpose(0, 2, 1, 3), *last]


def session(model: bytes | Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3  # ddddocr's wrong declared shape would be logged on every call
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnxruntime_model(model: bytes | Path, feeds: Data, threads: int) -> Runner:
    loaded = session(model, threads)
    return Runner(functools.partial(loaded.run, [output.name for output in loaded.get_outputs()], feeds))


def onnxruntime_layer(model: onnx.ModelProto, feeds: Data, threads: int) -> Runner:
    return attrs.evolve(onnxruntime_model(model.SerializeToString(), feeds, threads), read=read_onnx_layer)


def onnxruntime_int8(layer: Layer, data: Data, threads: int) -> Runner:
    from onnxruntime.quantization import quantize_dynamic

    model, feeds = onnx_layer(layer, data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_dynamic(model, path, per_channel=True, reduce_range=True)  # 8 bits would saturate without VNNI
        return onnxruntime_layer(onnx.load(path), feeds, threads)


def openvino_model(model: bytes | Path, feeds: Data, threads: int) -> Runner:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return Runner(functools.partial(request.infer, feeds, share_inputs=True, share_outputs=True))


def openvino_layer(model: onnx.ModelProto, feeds: Data, threads: int) -> Runner:
    runner = openvino_model(model.SerializeToString(), feeds, threads)
    return attrs.evolve(runner, read=lambda outputs: read_onnx_layer(outputs.to_tuple()))
