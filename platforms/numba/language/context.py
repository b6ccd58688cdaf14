"""The context of emission: the function that is receiving code, and the dtype that it computes in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from nd._core import startup

from .cpu.target import TARGET

Code: TypeAlias = Any
"""An llvmlite value, type or builder."""

WORD = ir.IntType(64)
INT32 = ir.IntType(32)
ADDRESS = ir.IntType(8).as_pointer()
VOID = ir.VoidType()


@startup.frozen
class Context:
    builder: Code
    dtype: np.dtype[Any]
    """What the kernel computes in: float32 or float64."""

    @property
    def lanes(self) -> int:
        return TARGET.lanes(self.dtype)

    @property
    def element(self) -> Code:
        return ir.DoubleType() if self.dtype == np.float64 else ir.FloatType()


_current: ContextVar[Context] = ContextVar("nd.emitting")

context = _current.get


def emit() -> Code:
    """The llvmlite builder, which appends instructions to the function that is being emitted."""
    return context().builder


@contextmanager
def emitting(function: Code, dtype: np.dtype[Any]) -> Iterator[None]:
    """Send the code of the block into the body of `function`."""
    token = _current.set(Context(ir.IRBuilder(function.append_basic_block()), dtype))
    try:
        yield
        if not emit().block.is_terminated:
            emit().ret_void()
    finally:
        _current.reset(token)


@contextmanager
def computing_in(dtype: np.dtype[Any]) -> Iterator[None]:
    """Let the block compute in another dtype than the kernel's."""
    token = _current.set(Context(emit(), dtype))
    try:
        yield
    finally:
        _current.reset(token)


def external(name: str, returns: Code, arguments: Sequence[Code]) -> Code:
    """Call an LLVM intrinsic or a C function."""
    module, signature = emit().module, ir.FunctionType(returns, [argument.type for argument in arguments])
    return emit().call(module.globals.get(name) or ir.Function(module, signature, name), arguments)


def suffix(vector_type: Code) -> str:
    """How the name of an intrinsic spells a vector type."""
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"
