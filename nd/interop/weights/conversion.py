"""One layer's weights from any layout to any other, by way of a dict for each direction under nd's names."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, blaming, suggest
from nd.ndarray import as_array
from nd.shapes import is_float, show_shape
from nd.shapes.spec import as_dtype

from .layouts import GATE_ORDERS, KERAS_NAMES, ONNX_NAMES, TORCH_NAMES, CellName, LayoutName, gate_order, torch_suffixes

Weights: TypeAlias = dict[str, Array]

_NAMES: dict[str, dict[str, str]] = {
    "nd": {name: name for name in TORCH_NAMES},
    "torch": TORCH_NAMES,
    "onnx": ONNX_NAMES,
    "keras": KERAS_NAMES,
}
_OF_EVERY_CELL = ("Wx", "Wr", "b", "br")
_KERAS_SIDES = ("forward_", "backward_")


def convert(
    cell: CellName,
    weights: Mapping[str, Any] | Sequence[Any],
    *,
    source: LayoutName,
    target: LayoutName = "nd",
    reset_after: bool | None = None,
) -> Weights:
    """The weights of one "lstm", "gru" or "rnn" layer, in one direction or both, in another library's layout.

    The layouts are "nd", "torch", "onnx" and "keras". `weights` is a mapping by the source's names, or for Keras the
    list from `get_weights()`. The result has new arrays under the target's names, in the target's order.
    `reset_after` says where a GRU applies its reset gate. It is needed only to go from nd or ONNX, whose weights do not
    tell, to torch or Keras. Whatever the target cannot hold is refused.
    """
    with blaming("convert"):
        choices = dict(cell=(cell, ["lstm", "gru", "rnn"]), source=(source, [*_NAMES]), target=(target, [*_NAMES]))
        for name, (value, known) in choices.items():
            if value not in known:
                raise ArgumentError(f"{name} is {value!r}, expected one of {', '.join(known)}{suggest(value, known)}")
        sides = read_sides(cell, weights, source)
        reset_after = _reset_after(cell, sides[0], source, target, reset_after)
        return write_sides(cell, sides, target, reset_after)


def read_sides(cell: str, weights: Mapping[str, Any] | Sequence[Any], layout: str, layer: int = 0) -> list[Weights]:
    """Each direction's weights, checked, under nd's names and in its order of axes and gates.

    `layer` is the number in torch's keys.
    """
    if layout == "keras" and isinstance(weights, list | tuple):
        weights = _name_keras_list(weights)
    if not isinstance(weights, Mapping):
        raise ArgumentError(f"weights is a {type(weights).__name__}, expected a mapping from names to arrays")
    given = {key: as_weight(value, key) for key, value in weights.items() if value is not None}
    keys = _keys(cell, layout, given, layer)
    known = [key for side in keys for key in side.values()]
    if unknown := [key for key in given if key not in known]:
        raise ArgumentError(f"{unknown[0]!r} is no weight of one {cell} layer, expected some of {', '.join(known)}")
    present = [name for name in keys[0] if name in ("Wx", "Wr") or any(side[name] in given for side in keys)]
    if missing := [side[name] for side in keys for name in present if side[name] not in given]:
        raise ArgumentError(f"{missing[0]} is missing")
    keys = [{name: side[name] for name in present} for side in keys]
    _check(cell, layout, given, keys)
    sides = [{name: given[key] for name, key in side.items()} for side in keys]
    if _is_stacked(layout, sides[0]["Wx"]):
        sides = [{name: array[at] for name, array in sides[0].items()} for at in range(len(sides[0]["Wx"]))]
    for side in sides:
        if "b" in side and (layout == "onnx" or side["b"].ndim == 2):
            side["b"], side["br"] = side["b"].reshape(2, -1)
    return [_reordered(cell, _transposed(side, layout), layout, "nd") for side in sides]


def write_sides(cell: str, sides: list[Weights], layout: str, reset_after: bool = False) -> Weights:
    """The inverse of `read_sides`. Only Keras's layout depends on `reset_after`."""
    sides = [_with_biases_of(layout, cell, _reordered(cell, side, "nd", layout), reset_after) for side in sides]
    if lacking := [name for name in sides[0] if name not in _NAMES[layout]]:
        raise UnsupportedError(f"the {layout} layout has no place for {', '.join(lacking)}")
    names = {name: key for name, key in _NAMES[layout].items() if name in sides[0]}
    sides, both = [_transposed(side, layout) for side in sides], len(sides) == 2
    if layout == "onnx" or (layout == "nd" and both):
        return {key: np.stack([side[name] for side in sides]) for name, key in names.items()}
    return {
        spelling.format(key): side[name].copy()
        for spelling, side in zip(_spellings(layout, both), sides, strict=True)
        for name, key in names.items()
    }


def _spellings(layout: str, bidirectional: bool, layer: int = 0) -> list[str]:
    """The form of the keys, for each direction that has keys of its own."""
    if layout == "torch":
        return ["{}" + suffix for suffix in torch_suffixes(layer + 1, bidirectional)[-1 - bidirectional :]]
    return [prefix + "{}" for prefix in _KERAS_SIDES] if layout == "keras" and bidirectional else ["{}"]


def as_weight(value: Any, name: str) -> Array:
    """As `as_array`, and also for the tensors that torch will not export: parameters, and bfloat16."""
    if str(getattr(value, "dtype", "")).startswith("torch.") and value.is_cpu:
        value = value.detach()
        if str(value.dtype) == "torch.bfloat16":
            return as_array(value.float(), name).astype(as_dtype("bfloat16"))
    return as_array(value, name)


def _name_keras_list(arrays: Sequence[Any]) -> dict[str, Any]:
    if len(arrays) not in (2, 3, 4, 6):
        raise ArgumentError(f"weights has {len(arrays)} arrays, expected 2 or 3 for each direction")
    spellings = _spellings("keras", len(arrays) > 3)
    names = [*KERAS_NAMES.values()][: len(arrays) // len(spellings)]
    return dict(zip([spelling.format(name) for spelling in spellings for name in names], arrays, strict=True))


def _keys(cell: str, layout: str, given: Weights, layer: int) -> list[dict[str, str]]:
    """The source's key for each of nd's names, for each direction that has keys of its own."""
    both = any(str(key).endswith("_reverse") or str(key).startswith(_KERAS_SIDES) for key in given)
    spellings = ["{}"] if TORCH_NAMES["Wx"] in given else _spellings(layout, both, layer)  # a cell has no suffix
    names = {name: key for name, key in _NAMES[layout].items() if cell == "lstm" or name in _OF_EVERY_CELL}
    return [{name: spelling.format(key) for name, key in names.items()} for spelling in spellings]


def _is_stacked(layout: str, Wx: Array) -> bool:
    return layout == "onnx" or (layout == "nd" and Wx.ndim == 3)


def _check(cell: str, layout: str, given: Weights, keys: list[dict[str, str]]) -> None:
    """Check dtypes and shapes as the source has them, with the sizes that its first two matrices imply."""
    first = {name: given[key] for name, key in keys[0].items()}
    stacked = _is_stacked(layout, first["Wx"])
    for name in ("Wx", "Wr"):
        if first[name].ndim != 2 + stacked or (stacked and len(first[name]) not in (1, 2)):
            expected = "a matrix for each of 1 or 2 directions" if stacked else "a matrix"
            raise ShapeError(f"{keys[0][name]} has shape {show_shape(first[name].shape)}, expected {expected}")
    step, width_axis = (-1, -1) if layout in ("torch", "onnx") else (1, -2)
    count = len(GATE_ORDERS["nd"][cell])
    I, P = first["Wx"].shape[width_axis], first["Wr"].shape[width_axis]
    H = first["Wr"].shape[-2:][::step][1] // count if "Wproj" in first else P
    G = count * H
    shapes: dict[str, tuple[int, ...]]
    shapes = dict(Wx=(I, G), Wr=(P, G), Wproj=(H, P), Wp=(3 * H,), cellGain=(H,), cellBias=(H,))
    if layout == "onnx":
        shapes["b"] = (2 * G,)
    if layout == "keras" and cell == "gru" and "b" in first and first["b"].ndim == 2:
        shapes["b"] = (2, G)
    dtype = first["Wx"].dtype
    for name, key in [entry for side in keys for entry in side.items()]:
        if not is_float(given[key].dtype) or given[key].dtype.name != dtype.name:
            raise DTypeError(f"{key} is {given[key].dtype}, expected one float dtype for all the weights")
        shape = first["Wx"].shape[:stacked] + shapes.get(name, (G,))[::step]
        if given[key].shape != shape:
            found = f"{key} has shape {show_shape(given[key].shape)}"
            raise ShapeError(f"{found}, expected {show_shape(shape)} for a {cell} of {H} units")


def _transposed(side: Weights, layout: str) -> Weights:
    return {name: array.T for name, array in side.items()} if layout in ("torch", "onnx") else side


def _reordered(cell: str, side: Weights, source: str, target: str) -> Weights:
    def reorder(array: Array, kind: str) -> Array:
        order = gate_order(kind, source, target)
        blocks = np.split(array, len(order), axis=-1)
        return np.concatenate([blocks[at] for at in order], axis=-1)

    kinds = dict.fromkeys((*_OF_EVERY_CELL, "gateGain"), cell) | {"Wp": "peepholes"}
    return {name: reorder(array, kinds[name]) if name in kinds else array for name, array in side.items()}


def _reset_after(cell: str, side: Weights, source: str, target: str, stated: bool | None) -> bool:
    if cell != "gru":
        if stated is not None:
            raise ArgumentError(f"reset_after is {stated}, but only a gru has a reset gate")
        return False
    implied = True if source == "torch" else "br" in side if source == "keras" and "b" in side else None
    if None not in (stated, implied) and stated != implied:
        raise ArgumentError(f"reset_after is {stated}, but these {source} weights are of a gru with {implied}")
    reset_after = implied if stated is None else stated
    has_bias = "b" in side or "br" in side
    if reset_after is None and (target == "torch" or (target == "keras" and has_bias)):
        raise ArgumentError("reset_after is missing, and these weights do not say where the gru applies its reset gate")
    if target == "torch" and not reset_after:
        raise UnsupportedError("reset_after is False, but torch's GRU applies its reset gate after the product")
    return bool(reset_after)


def _with_biases_of(layout: str, cell: str, side: Weights, reset_after: bool) -> Weights:
    """Add the two biases together, or set them side by side, as the layout keeps them."""
    others = {name: array for name, array in side.items() if name not in ("b", "br")}
    biases = [side[name] for name in ("b", "br") if name in side]
    if not biases or (layout == "nd" and cell != "lstm"):
        return side
    b, br = (side.get(name, np.zeros_like(biases[0])) for name in ("b", "br"))
    if layout == "torch":
        return others | {"b": b, "br": br}
    if layout == "onnx":
        return others | {"b": np.concatenate([b, br])}
    return others | {"b": np.stack([b, br]) if reset_after else b + br}
