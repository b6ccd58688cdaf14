"""What a function gets in place of arrays while it walks the trie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nd._core.declaration import Op
from nd.shapes import Spec

from ..traced.elementwise import PLAIN_POWERS, power
from ..traced.operands import FUNCTIONS
from ..traced.tracer import ArrayLike, call_numpy
from .trie import Fixed

if TYPE_CHECKING:
    from .tape import Tape

DATA, OPTION, SHAPE = range(3)
"""How an operand is read. Only as data are numbers and small integer arrays inputs, and not part of the key."""

_TAKE_SHAPES = frozenset([np.reshape, np.broadcast_to, np.zeros_like, np.ones_like, np.full_like])
_new = object.__new__


def _operator(ufunc: np.ufunc) -> Any:
    """`apply_to_data` in one call of Python, as most of a step is such operators."""
    function = FUNCTIONS[ufunc]

    def apply(self: StandIn, other: Any) -> Any:
        tape = self._tape
        if type(other) is StandIn and other._tape is tape:
            key = function, self._code, other._code
        elif other is None:
            return NotImplemented
        else:
            key = function, self._code, tape.encode(other, DATA)
        made = _new(StandIn)
        made._tape = tape
        made._code = tape.node = tape.node.children.get(key) or tape.add(key)
        return made

    return apply


class StandIn(ArrayLike):
    """A traced value that is no more than a place in the trie."""

    __slots__ = ("_code", "_tape")
    _code: Any
    _tape: Tape

    @property
    def spec(self) -> Spec:
        return self._tape.spec(self._code)

    __add__, __sub__, __mul__ = map(_operator, (np.add, np.subtract, np.multiply))
    __truediv__, __matmul__ = map(_operator, (np.divide, np.matmul))

    def apply_to_self(self, function: Callable[[Any], Any]) -> Any:
        tape, key, made = self._tape, (function, self._code), _new(StandIn)
        made._tape = tape
        made._code = tape.node = tape.node.children.get(key) or tape.add(key)
        return made

    def apply(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        tape = self._tape
        mode = SHAPE if function is call_numpy and arguments[0] in _TAKE_SHAPES else OPTION
        if keywords:
            arguments, function = (Fixed((function, *keywords)), *arguments, *keywords.values()), _with_keywords
        return tape.result(tape.follow(function, arguments, mode))

    def apply_to_data(self, function: Callable[..., Any], *operands: Any) -> Any:
        tape = self._tape
        is_plain = function is power and type(operands[1]) in (int, float) and operands[1] in PLAIN_POWERS
        return tape.result(tape.follow(function, operands, OPTION if is_plain else DATA))

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        return self._tape.record(op, inputs, outputs, platform)

    def __repr__(self) -> str:
        return f"the traced value ({self.spec})" if self._tape else "a traced value"


def _with_keywords(call: Fixed, *operands: Any) -> Any:
    function, *names = call
    count = len(operands) - len(names)
    return function(*operands[:count], **dict(zip(names, operands[count:], strict=True)))
