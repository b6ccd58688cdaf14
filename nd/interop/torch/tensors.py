"""Tensors as views for NumPy and back, and the cases in which a tensor is more than its memory."""

from collections.abc import Container, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch._C import _are_functorch_transforms_active, _has_storage, _is_tracing
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from nd import Spec

Array: TypeAlias = NDArray[Any]

_PLAIN_TYPES = frozenset({Tensor, nn.Parameter})
FLOATS = frozenset({torch.float32, torch.float64, torch.float16, torch.bfloat16})
WHOLE = frozenset({torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})


def as_numpy(tensor: Tensor) -> Array:
    if tensor.dtype is torch.bfloat16:  # NumPy has no such type of its own, so torch will not export it
        return tensor.detach().view(torch.int16).numpy().view(Spec("bfloat16", ()).dtype)
    return tensor.numpy(force=True)


def as_tensor(array: Array) -> Tensor:
    if not array.flags.carray and (not array.flags.writeable or min(array.strides, default=0) < 0):
        array = array.copy()  # a tensor can always be written to, and has no negative strides
    if array.dtype.kind != "V":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return Spec(str(dtype).removeprefix("torch."), ()).dtype


def obstacle(tensors: Sequence[Tensor], dtypes: Container[torch.dtype] = FLOATS) -> str | None:
    """Why nd's kernels cannot stand in for torch's operations on these tensors, as in "cannot run ...", or None."""
    if _is_tracing():
        return "under torch.jit.trace"
    if _are_functorch_transforms_active():
        return "under a transform of torch.func"
    if is_in_torch_dispatch_mode() and get_proxy_mode():
        return "while a graph is exported"
    for tensor in tensors:
        if type(tensor) not in _PLAIN_TYPES and type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            return f"on a {type(tensor).__name__}"
        if not tensor.is_cpu:
            return f"on the device {tensor.device}"
        if tensor.dtype not in dtypes:
            return f"in {tensor.dtype}"
        if not _has_storage(tensor):
            return "on the batched tensors of vmap"
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
            return "in forward-mode differentiation"
    return None


def are_observed(tensors: Sequence[Tensor]) -> bool:
    """Whether a tensor subclass or a mode, such as a counter of operations, would miss what nd's kernels do."""
    return is_in_torch_dispatch_mode() or not _PLAIN_TYPES.issuperset(map(type, tensors))


def can_pack(tensors: Sequence[Tensor]) -> bool:
    """Whether torch's packing of rows serves. Its shapes depend on values, which transforms and export do not know."""
    is_transformed = _are_functorch_transforms_active() or forward_ad._current_level >= 0
    return not (is_transformed or are_observed(tensors) or any(each.is_meta for each in tensors))
