"""A model from the state dict of a torch LSTM, GRU or RNN, or of one of their cells."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from nd._core import own_ops as ops
from nd._core.own_ops import execute
from nd.errors import ArgumentError, ShapeError, blaming
from nd.graph import Model, trace
from nd.shapes import Spec, show_shape

from .conversion import Weights, as_weight, read_sides, write_sides
from .layouts import GATE_ORDERS, TORCH_NAMES
from .reading import read_arrays

_KEY = re.compile(rf"(?P<name>{'|'.join(TORCH_NAMES.values())})(_l(?P<layer>\d{{1,6}})(_reverse)?)?")
_FIRST_KEY = re.compile(rf"(?P<prefix>(.*\.)?){TORCH_NAMES['Wr']}(_l0)?")


def from_state_dict(
    source: Mapping[str, Any] | str | os.PathLike[str],
    prefix: str | None = None,
    *,
    batch_first: bool = False,
    nonlinearity: Literal["tanh", "relu"] | None = None,
    state: bool = False,
    lengths: bool = False,
) -> Model:
    """The stack of recurrent layers in a PyTorch state dict, or in a .safetensors or .npz file of one.

    `prefix` names the module, such as "encoder.rnn", and is needed only if there are several. The kind of cell, the
    depth, the directions and the projection are read from the weights; `batch_first` and `nonlinearity` are not there.
    The model takes `input`, then `h_0` and `c_0` if `state`, then `lengths` if asked for. It returns `output`, `h_n`
    and `c_n`, all shaped as in torch. Only an LSTM has `c_0` and `c_n`.
    """
    with blaming("from_state_dict"):
        choose = functools.partial(_module_keys, prefix)
        if isinstance(source, str | os.PathLike):
            arrays = read_arrays(source, choose)
        elif isinstance(source, Mapping):
            arrays = {key: as_weight(source[key], key) for key in choose([k for k in source if isinstance(k, str)])}
        else:
            raise ArgumentError(f"source is a {type(source).__name__}, expected a state dict or the path of a file")
        cell, layers = _layers({key.rpartition(".")[2]: array for key, array in arrays.items()})
        if nonlinearity not in ((None, "tanh", "relu") if cell == "rnn" else (None,)):
            raise ArgumentError(f"nonlinearity is {nonlinearity!r}, expected 'tanh' or 'relu', and only for an RNN")
        options: dict[str, Any] = dict(layout="nts" if batch_first else "tns", keep_idle_state=True)
        if nonlinearity:
            options["candidate_activation"] = nonlinearity
        specs = _input_specs(cell, layers, batch_first, state, lengths)
        return trace(functools.partial(_run, cell, layers, options), **specs)


def _module_keys(prefix: str | None, keys: list[str]) -> list[str]:
    """All the keys of the chosen module."""
    modules = [match["prefix"] for key in keys if (match := _FIRST_KEY.fullmatch(key))]
    if not modules:
        raise ArgumentError("there is no recurrent layer: no key ends in weight_hh_l0 or weight_hh")
    chosen = [each for each in modules if prefix is None or each.rstrip(".") == str(prefix).rstrip(".")]
    if len(chosen) != 1:
        raise ArgumentError(f"prefix is {prefix!r}, expected one of {[each.rstrip('.') for each in modules]}")
    return [key for key in keys if key.startswith(chosen[0]) and "." not in key.removeprefix(chosen[0])]


def _layers(arrays: Weights) -> tuple[str, list[Weights]]:
    """The kind of cell, and each layer's weights in nd's layout."""
    by_layer: dict[int, Weights] = defaultdict(dict)
    for key, array in arrays.items():
        if not (match := _KEY.fullmatch(key)):
            raise ArgumentError(f"{key!r} is no parameter of torch's recurrent layers")
        by_layer[int(match["layer"] or 0)][key] = array
    cell = _cell_of({key.removesuffix("_l0"): array for key, array in by_layer[0].items()})
    layers = [write_sides(cell, read_sides(cell, by_layer[at], "torch", at), "nd") for at in range(len(by_layer))]
    first = layers[0]
    sides, (width, gates) = first["Wr"].shape[:-2], first["Wr"].shape[-2:]
    expected = {name: each.shape for name, each in first.items()} | {"Wx": (*sides, width * (1 + len(sides)), gates)}
    for at, layer in enumerate(layers[1:], 1):
        if {name: each.shape for name, each in layer.items()} != expected:
            raise ShapeError(f"layer {at} does not have the parameters, sizes and directions that follow from layer 0")
    return cell, layers


def _cell_of(first: Weights) -> str:
    if TORCH_NAMES["Wproj"] in first:
        return "lstm"
    shape = first[TORCH_NAMES["Wr"]].shape
    for cell in ("lstm", "gru", "rnn"):
        if len(shape) == 2 and shape[0] == len(GATE_ORDERS["torch"][cell]) * shape[1]:
            return cell
    raise ShapeError(f"weight_hh has shape {show_shape(shape)}, expected (4*H, H), (3*H, H) or (H, H)")


def _input_specs(cell: str, layers: list[Weights], batch_first: bool, state: bool, lengths: bool) -> dict[str, Spec]:
    Wx, Wr = layers[0]["Wx"], layers[0]["Wr"]
    specs = {"input": Spec(Wx.dtype, (*("BT" if batch_first else "TB"), Wx.shape[-2]))}
    depth = len(layers) * (Wx.ndim - 1)
    if state:
        specs["h_0"] = Spec(Wx.dtype, (depth, "B", Wr.shape[-2]))
        if cell == "lstm":
            specs["c_0"] = Spec(Wx.dtype, (depth, "B", Wr.shape[-1] // 4))
    if lengths:
        specs["lengths"] = Spec("int64", ("B",))
    return specs


def _run(cell: str, layers: list[Weights], options: dict[str, Any], /, **inputs: Any) -> dict[str, Any]:
    x, both = inputs["input"], layers[0]["Wx"].ndim == 3
    options = options | dict(direction="concat" if both else "forward", seqLen=inputs.get("lengths"))
    last = []
    for at, weights in enumerate(layers):
        rows = [2 * at, 2 * at + 1] if both else at
        given: dict[str, Any] = {
            f"{part}I": ops.Gather(inputs[f"{part}_0"], rows)[0] for part in "hc" if f"{part}_0" in inputs
        }
        given.update(weights, **options)
        x, *final = execute(f"{cell}Layer", [x], **given)
        last.append([part if both else ops.Unsqueeze(part, [0])[0] for part in final])
    states = [ops.Concat(*parts, axis=0)[0] for parts in zip(*last, strict=True)]
    return dict(zip(("output", "h_n", "c_n"), (x, *states), strict=False))
