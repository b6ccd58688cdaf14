"""Choosing how a call is differentiated, and checking what a caller says about its gradients."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Collection, Sequence
from typing import Any

from numpy import ndarray

from nd.call import Call
from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, ShapeError, suggest
from nd.kernels import Runner
from nd.ndarray import as_array
from nd.shapes import Spec, is_float

from . import dispatch, plugins
from .declaration import has_rule


class Composite:
    """What the core knows of a model: that `nd.vjp` takes one."""


@functools.cache
def by_graphs() -> Any:
    """The module that differentiates graphs. It lies above the core, and most programs never need it."""
    return importlib.import_module("nd.graph.vjp")


def prepare(call: Call, platform: str | None) -> Runner:
    """A function from the inputs to the outputs and the backward function. A kernel comes before a rule."""
    asked = plugins.platform_names() if platform is None else [platform]
    if not has_rule(type(call.op)) or any(dispatch.accepts(name, call, "gradient") for name in asked):
        return dispatch.prepare(call, platform, "gradient")
    dispatch.prepare(call, platform)  # for its refusals
    runner: Runner = by_graphs().prepare_call(call, platform)
    return runner


def wanted_positions(wrt: object, names: Sequence[str], inputs: Sequence[Any]) -> frozenset[int]:
    """The positions of the inputs that `wrt` names. Each of those is an array or a Spec of floats, or is absent."""
    listed = (wrt,) if isinstance(wrt, str) else wrt
    if not isinstance(listed, (list, tuple, set, frozenset)):
        raise ArgumentError(f"wrt is {wrt!r}, expected a list of some of {', '.join(names)}")
    for name in listed:
        if not isinstance(name, str) or name not in names:
            raise ArgumentError(f"wrt has {name!r}, expected some of {', '.join(names)}{suggest(name, names)}")
        if (given := inputs[names.index(name)]) is not None and not is_float(given.dtype):
            raise DTypeError(f"wrt has {name!r}, which is {given.dtype}, expected floats")
    return frozenset(map(names.index, listed))


def check_gradients(names: Collection[str], forms: Sequence[tuple[Any, Any]], gradients: object) -> list[Array | None]:
    """The gradients of the outputs of these names as arrays, checked against the shape and dtype of each in `forms`."""
    if not isinstance(gradients, (list, tuple)) or len(gradients) != len(forms):
        got = f"{len(gradients)} gradients" if isinstance(gradients, list | tuple) else f"a {type(gradients).__name__}"
        raise ArgumentError(f"got {got}, expected a list with an array or None for each of {', '.join(names)}")
    checked: list[Array | None] = []
    for name, (shape, dtype), gradient in zip(names, forms, gradients, strict=True):
        is_plain = gradient is None or (type(gradient) is ndarray and gradient.dtype is dtype)
        array = gradient if is_plain else as_array(gradient, f"the gradient of {name}")
        if array is not None and (array.shape != shape or array.dtype != dtype):
            if array.shape != shape:
                raise ShapeError(f"the gradient of {name} has shape {array.shape}, expected {shape}")
            if Spec(array.dtype, shape).dtype != dtype:
                raise DTypeError(f"the gradient of {name} is {array.dtype}, expected {dtype}; cast it with astype")
            array = array.astype(dtype)
        checked.append(array)
    return checked
