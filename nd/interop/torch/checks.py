"""Refusing a bad call in nd's words, whether nd or torch was to run it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from nd import ArgumentError, DTypeError, ShapeError, UnsupportedError
from nd.shapes import show_shape

from .tensors import Array


def check_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise ArgumentError(f"{name} is a {type(tensor).__name__}, expected a tensor")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise UnsupportedError(f"{name} is a sparse or nested tensor, expected a dense one")


def check_alike(names: Sequence[str], values: Sequence[Any], weights: Sequence[Any]) -> None:
    """All must be dense tensors on one device, and the values of the weights' dtype, unless autocast is on."""
    tensors = [*values, *weights]
    for at, tensor in enumerate(tensors):
        check_tensor(names[at], tensor)
    on_cpu, dtype = tensors[0].is_cpu, weights[0].dtype
    for at, tensor in enumerate(tensors):
        if tensor.is_cpu is not on_cpu:
            stray, other = (at, 0) if on_cpu else (0, at)
            device = tensors[stray].device
            raise UnsupportedError(f"{names[stray]} is on the device {device}, expected the CPU like {names[other]}")
    for at, tensor in enumerate(values):
        if tensor.dtype is not dtype and not (tensor.is_floating_point() and torch._C._is_any_autocast_enabled()):
            raise DTypeError(
                f"{names[at]} is {tensor.dtype}, expected {dtype} like the parameters; cast it with .to({dtype})"
            )


def check_input(input: Tensor, axes: Sequence[str], width: int) -> None:
    """`axes` come before the features. The one named B may be left out."""
    if input.ndim - 1 not in (len(axes), len(axes) - ("B" in axes)) or input.shape[-1] != width:
        shapes = [(*axes, width), (*(axis for axis in axes if axis != "B"), width)]
        expected = " or ".join(map(show_shape, dict.fromkeys(shapes)))
        raise ShapeError(f"input has shape {show_shape(input.shape)}, expected {expected}")


def check_shape(name: str, tensor: Tensor | Array, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise ShapeError(f"{name} has shape {show_shape(tensor.shape)}, expected {show_shape(shape)}")


def checked_resets(resets: Any, input: Tensor) -> Tensor:
    """A copy, since the backward pass reads it and the caller may reuse its buffer."""
    check_tensor("resets", resets)
    if resets.dtype is not torch.bool:
        raise DTypeError(f"resets is {resets.dtype}, expected torch.bool; cast it with .bool()")
    if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        check_shape("resets", resets, input.shape[:-1])
    return resets.to(input.device, copy=True)  # type: ignore[no-any-return]


def checked_lengths(lengths: Any, steps: int, rows: int) -> Tensor:
    """A copy in int64. A tensor that stands for values to come, as under export or vmap, is taken on trust."""
    if isinstance(lengths, Tensor):
        check_tensor("lengths", lengths)
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return lengths.long()
        is_known = type(lengths) is Tensor and torch._C._has_storage(lengths) and not lengths.is_meta
        if not is_known or get_proxy_mode():
            check_shape("lengths", lengths, (rows,))
            return lengths.long()
        with torch._C._DisableFuncTorch():
            lengths = lengths.tolist()
    try:
        given = np.asarray(lengths)
    except ValueError as error:
        raise ArgumentError(f"lengths is a {type(lengths).__name__} that cannot be read as an array: {error}") from None
    if given.dtype.kind not in "iuf":
        raise DTypeError(f"lengths is {given.dtype}, expected whole numbers")
    steps, rows = int(steps), int(rows)
    check_shape("lengths", given, (rows,))
    for length in given.tolist():
        if not 0 <= length <= steps or length % 1:
            raise ArgumentError(f"lengths holds {length}, expected whole numbers from 0 to {steps}")
    return torch.tensor(given.astype(np.int64), device="cpu")
