"""Turning a Python function into an LLVM one. Its parameters' annotations say how each is passed."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec

import numpy as np
from llvmlite import ir

from .context import VOID, WORD, Code, context, emit, emitting
from .memory import Area, Matrix, Pointer
from .records import Record
from .scalars import Bool, Int, word

Signature = ParamSpec("Signature")

_WORDS = {Matrix: 2, Area: 3}


def parameter_types(function: Callable[..., None]) -> list[type]:
    """The types of a kernel's positional parameters. Keyword-only ones are Python values that pick a variant."""
    hints = typing.get_type_hints(function)
    return [hints[name] for name, p in inspect.signature(function).parameters.items() if p.kind is not p.KEYWORD_ONLY]


def define(
    module: Code, name: str, function: Callable[..., None], dtype: np.dtype[Any], variant: Mapping[str, Any]
) -> Code:
    """Emit `function` into `module`. Every argument travels as 64-bit words."""
    kinds = parameter_types(function)
    defined = ir.Function(module, ir.FunctionType(VOID, [WORD] * sum(_WORDS.get(kind, 1) for kind in kinds)), name)
    defined.attributes.add("nounwind")
    with emitting(defined, dtype):
        words = map(Int, defined.args)
        function(*[_from_words(kind, words) for kind in kinds], **variant)
    return defined


def subroutine(function: Callable[Signature, None]) -> Callable[Signature, None]:
    """Emit the function once and call it, where otherwise each use would emit it again."""

    @functools.wraps(function)
    def emit_call(*arguments: Signature.args, **variant: Signature.kwargs) -> None:
        module, key = emit().module, (function, *variant.items())
        known = vars(module).setdefault("subroutines", {})
        if (defined := known.get(key)) is None:
            name = module.get_unique_name("subroutine")  # not the Python name, so that renaming compiles nothing
            defined = known[key] = define(module, name, function, context().dtype, variant)
            defined.linkage = "internal"
            defined.attributes.add("noinline")
        emit().call(defined, [code for argument in arguments for code in _to_words(argument)])

    return emit_call


def call(routine: Pointer, record: Record) -> None:
    """Call a routine that was compiled apart, by its address."""
    emit().call(routine.typed(ir.FunctionType(VOID, [WORD])), _to_words(record))


def _from_words(kind: Any, words: Iterator[Int]) -> object:
    if kind is Area:
        return Area(next(words), next(words), next(words))
    if kind is Int:
        return next(words)
    if kind is Bool:
        return ~next(words).equals(0)
    pointer = Pointer.to(next(words))
    return pointer if kind is Pointer else Matrix(pointer, next(words)) if kind is Matrix else kind(pointer)


def _to_words(argument: Any) -> list[Code]:
    if isinstance(argument, Area):
        return [word(number) for number in argument]
    if isinstance(argument, Matrix):
        return [argument.start.address.code, argument.stride.code]
    if isinstance(argument, Bool):
        return [emit().zext(argument.code, WORD)]
    if isinstance(argument, Int | int):
        return [word(argument)]
    return [getattr(argument, "pointer", argument).address.code]
