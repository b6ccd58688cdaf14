"""Declarative ops in the manner of libnd4j, with fast recurrent kernels for the CPU."""

import typing as _typing

from . import interop, ops
from .catalog import registry
from .declaration import Example, Op, op
from .errors import ArgumentError, DTypeError, Error, ShapeError, UnknownOpError, UnsupportedError
from .execution import execute, explain, infer, vjp
from .graph import Model, trace
from .interop.loading import load
from .kernels import gradient, kernel
from .ndarray import NDArray, constant
from .settings import threads, use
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
    "op",
    "ops",
    "registry",
    "threads",
    "trace",
    "use",
    "vjp",
]

if _typing.TYPE_CHECKING:
    from . import testing as testing
else:

    def __getattr__(name):
        if name != "testing":
            raise AttributeError(f"module 'nd' has no attribute {name!r}")
        import nd.testing

        return nd.testing
