"""Declarative ops in the manner of libnd4j, with fast recurrent kernels for the CPU."""

import importlib as _importlib
import typing as _typing

from . import interop, ops
from . import positional as positional
from ._core.declaration import Example, Op, op
from ._core.registry import registry
from ._core.startup import collecting_seldom as _collecting_seldom
from .errors import ArgumentError, DTypeError, Error, ShapeError, UnknownOpError, UnsupportedError
from .kernels import gradient, kernel
from .ndarray import NDArray, constant
from .settings import seed, threads, use
from .shapes import Float, Spec, Typed, Whole

__all__ = [
    "ArgumentError",
    "DTypeError",
    "Error",
    "Example",
    "Float",
    "Model",
    "NDArray",
    "Op",
    "ShapeError",
    "Spec",
    "Typed",
    "UnknownOpError",
    "UnsupportedError",
    "Whole",
    "constant",
    "execute",
    "explain",
    "gradient",
    "infer",
    "interop",
    "kernel",
    "load",
    "math",
    "op",
    "ops",
    "registry",
    "scan",
    "seed",
    "threads",
    "trace",
    "use",
    "vjp",
]

# These are imported when first touched, since a program that only calls ops, or only runs a model, needs few.
if _typing.TYPE_CHECKING:
    from . import graph as graph
    from . import math as math
    from . import quantization as quantization
    from . import testing as testing
    from ._core.execution import execute, explain, infer, vjp
    from .graph import Model, trace
    from .graph.scanning import scan
    from .interop.loading import load
else:
    _LAZY_MODULES = ("graph", "math", "quantization", "testing")
    _LAZY_NAMES = {"Model": "nd.graph", "trace": "nd.graph", "scan": "nd.graph.scanning", "load": "nd.interop.loading"}
    _LAZY_NAMES |= dict.fromkeys(("execute", "explain", "infer", "vjp"), "nd._core.execution")

    def __getattr__(name):
        if name in _LAZY_MODULES:
            return _importlib.import_module(f"nd.{name}")
        if name in _LAZY_NAMES:
            with _collecting_seldom():
                return globals().setdefault(name, getattr(_importlib.import_module(_LAZY_NAMES[name]), name))
        raise AttributeError(f"module 'nd' has no attribute {name!r}")

    def __dir__():
        return sorted({*__all__, *_LAZY_MODULES})
