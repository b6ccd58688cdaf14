"""ATen's elementwise operators in nd's ops. Each rule has its operator's signature."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nd.ops.tensor.terms import F

from ..tensors import numpy_dtype

_FLOAT32_SOFTPLUS_IS_LINEAR = 20


def cast(value: Any, dtype: torch.dtype) -> Any:
    """A Python number, or None, is left as it is."""
    to = numpy_dtype(dtype)
    return value if getattr(value, "dtype", to) == to else F.Cast(value, to=to)


def translate(name: str, result: Any, examples: Sequence[Any], values: Sequence[Any], options: dict[str, Any]) -> Any:
    """ATen promotes the operands' dtypes, where nd's ops want them equal."""
    dtype = (result if isinstance(result, Tensor) else result[0]).dtype
    if name in _COMPARISONS or name == "ne":
        dtype = torch.result_type(*examples)
    elif dtype is torch.bool:
        name = _ON_BOOLS.get(name, name)
    condition = {"where": 0, "masked_fill": 1}.get(name)
    return RULES[name](*[each if at == condition else cast(each, dtype) for at, each in enumerate(values)], **options)


def scaled(value: Any, factor: Any) -> Any:
    return value if factor == 1 else value * factor


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if a.dtype.kind != "f":
        return F.Div(a - F.Mod(a, b) if rounding_mode == "floor" else a, b)
    return a / b if rounding_mode is None else RULES[rounding_mode](a / b)


def _clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    """At a bound the whole gradient goes to x, which Max and Min would share out."""
    x = x if low is None else F.Where(x < low, low, x)
    return x if high is None else F.Where(x > high, high, x)


def _softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    y = scaled(F.Softplus(scaled(x, beta)), 1 / beta)
    if x.dtype == np.float32 and threshold >= _FLOAT32_SOFTPLUS_IS_LINEAR:
        return y
    return F.Where(scaled(x, beta) > threshold, x, y)


def _elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    y = F.Elu(scaled(x, input_scale), alpha=alpha)
    return scaled(y if input_scale == 1 else F.Where(x > 0, x, y), scale)


def _finite(x: Any, nan: float | None = None, high: float | None = None, low: float | None = None) -> Any:
    largest = float(np.finfo(x.dtype).max)
    y = F.Where(x > largest, largest if high is None else high, F.Where(F.IsNaN(x), nan or 0, x))
    return F.Where(x < -largest, -largest if low is None else low, y)


def _logit(x: Any, eps: float | None = None) -> Any:
    x = x if eps is None else _clamp(x, eps, 1 - eps)
    return F.Log(x / (1 - x))


_COMPARISONS = dict(eq="Equal", lt="Less", le="LessOrEqual", gt="Greater", ge="GreaterOrEqual")
_ON_BOOLS = dict(
    add="logical_or",
    mul="logical_and",
)
_SAME_NAMES = (
    "abs neg relu sign ceil floor reciprocal sqrt pow sigmoid mish exp log erf sin cos tan sinh cosh tanh "
    "asin acos atan asinh acosh atanh where"
)
_OTHER_NAMES = dict(mul="Mul", maximum="Max", minimum="Min", remainder="Mod", hardswish="HardSwish", gelu="Gelu")

RULES: dict[str, Callable[..., Any]] = {
    **{name: getattr(F, name.title()) for name in _SAME_NAMES.split()},
    **{name: getattr(F, ours) for name, ours in (_OTHER_NAMES | _COMPARISONS).items()},
    **{f"bitwise_{name}": getattr(F, name.title()) for name in ("and", "or", "xor", "not")},  # on bools only
    **{f"logical_{name}": getattr(F, name.title()) for name in ("and", "or", "xor", "not")},
    "ne": lambda a, b: F.Not(F.Equal(a, b)),
    "add": lambda a, b, factor=1, alpha=1: a + scaled(b, factor * alpha),
    "sub": lambda a, b, factor=1, alpha=1: a - scaled(b, factor * alpha),
    "rsub": lambda a, b, factor=1, alpha=1: b - scaled(a, factor * alpha),
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "fmod": lambda a, b: F.Mod(a, b, fmod=True),
    "round": lambda x, decimals=0: scaled(F.Round(scaled(x, 10**decimals)), 10**-decimals),
    "trunc": lambda x: F.Sign(x) * F.Floor(F.Abs(x)),
    "sgn": F.Sign,
    "rsqrt": lambda x: F.Reciprocal(F.Sqrt(x)),
    "expm1": np.expm1,
    "log1p": np.log1p,
    "logaddexp": np.logaddexp,
    "exp2": lambda x: F.Exp(x * math.log(2)),
    "log2": lambda x: F.Log(x) / math.log(2),
    "log10": lambda x: F.Log(x) / math.log(10),
    "nan_to_num": _finite,
    "logit": _logit,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "addcmul": lambda x, a, b, value=1: x + scaled(a * b, value),
    "addcdiv": lambda x, a, b, value=1: x + scaled(a / b, value),
    "masked_fill": lambda x, mask, value: F.Where(mask, value, x),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "hardtanh": lambda x, low=-1, high=1: F.Where(x <= low, low, F.Where(x >= high, high, x)),
    "hardsigmoid": lambda x: F.HardSigmoid(x, alpha=1 / 6, beta=0.5),
    "silu": F.Swish,
    "softplus": _softplus,
    "log_sigmoid_forward": lambda x: (-F.Softplus(-x), None),
    "leaky_relu": lambda x, slope=0.01: F.LeakyRelu(x, alpha=slope),
    "_prelu_kernel": lambda x, slope: F.Where(x > 0, x, slope * x),
    "elu": _elu,
    "celu": lambda x, alpha=1: F.Celu(x, alpha=alpha),
    "threshold": lambda x, threshold, value: F.Where(x <= threshold, value, x),
    "hardshrink": lambda x, width=0.5: F.Where(F.Abs(x) <= width, 0, x),
    "softshrink": lambda x, width=0.5: x - _clamp(x, -width, width),
}
