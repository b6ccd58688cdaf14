"""One call of a traced function, on stand-ins that walk the trie. Every line here runs on every call."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from nd._core.declaration import Op, shape_giving
from nd._core.executor.inputs import address_of
from nd._core.operands import holds_traced
from nd._core.results import SingleResult
from nd._core.traced import Traced, current_trace
from nd.call import MOST_VALUES
from nd.constants import Array, constant_ids
from nd.errors import ArgumentError
from nd.ndarray import NDArray, as_array
from nd.shapes import Spec

from ..structure import Graph
from ..traced.elementwise import PLAIN_POWERS, power
from ..traced.tracer import ArrayLike, call_numpy, known_spec
from .replay import Guess, Replay
from .trie import Code, Fixed, Node, Trie, Variant

_DATA, _OPTION, _SHAPE = range(3)
"""How an operand is read. Only as data are numbers and small integer arrays inputs, and not part of the key."""

_TAKE_SHAPES = frozenset([np.reshape, np.broadcast_to, np.zeros_like, np.ones_like, np.full_like])
_UNCHANGING = (int, str, type(None), type(...), range, type, np.dtype, enum.Enum, Fixed, Op, np.ufunc, type(np.sum))
_ARRAY, _CONSTANT, _FIXED, _CONTAINER = map(int, (Code.ARRAY, Code.CONSTANT, Code.FIXED, Code.CONTAINER))
_NUMBERS = {kind: (Code.NUMBER, kind) for kind in (int, float)}
_ENDED = Node()

trie = Trie()


class StandIn(ArrayLike):
    """A traced value that is no more than a place in the trie."""

    __slots__ = ("_code", "_tape")

    def __init__(self, tape: Tape, code: Any) -> None:
        self._tape, self._code = tape, code

    @property
    def spec(self) -> Spec:
        return self._tape.spec(self._code)

    def apply(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        tape = self._tape
        mode = _SHAPE if function is call_numpy and arguments[0] in _TAKE_SHAPES else _OPTION
        if keywords:
            arguments, function = (Fixed((function, *keywords)), *arguments, *keywords.values()), _with_keywords
        return tape.result(tape.follow(function, arguments, mode))

    def apply_to_data(self, function: Callable[..., Any], *operands: Any) -> Any:
        tape = self._tape
        is_plain = function is power and type(operands[1]) in _NUMBERS and operands[1] in PLAIN_POWERS
        node = tape.follow(function, operands, _OPTION if is_plain else _DATA)
        return tape.result(node) if node.kind else StandIn(tape, node)

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        return self._tape.record(op, inputs, outputs, platform)

    def __repr__(self) -> str:
        return "a traced value" if self._tape.node is _ENDED else f"the traced value ({self.spec})"


class Tape(Traced):
    """A place in the trie, with the arrays, numbers and sizes that were met on the way there.

    A careful tape also traces each operation as it comes, so that an error is raised at the line that causes it.
    """

    __slots__ = ("_held", "_is_careful", "_replay", "arrays", "node", "numbers", "sizes")

    def __init__(self, is_careful: bool = False) -> None:
        self.node, self._is_careful = trie.root, is_careful
        self.arrays: list[Array] = []
        self.numbers: list[float] = []
        self.sizes: list[int] = []
        self._held: list[object] = []
        self._replay: Replay | None = None

    def __bool__(self) -> bool:
        return self.node is not _ENDED

    def close(self) -> None:
        self.node, self._replay = _ENDED, None

    def apply_to_data(self, function: Callable[..., Any], *operands: Any) -> Any:
        return self.result(self.follow(function, operands, _DATA))

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        giving = shape_giving(type(op))
        given = [_Option(each) if at in giving else each for at, each in enumerate(inputs)]
        return self._results(self.follow(_record, (Fixed((op, outputs, platform)), *given), _DATA))

    def record_graph(self, graph: Graph, inputs: Sequence[Any], enforces_axis_names: bool) -> tuple[Any, ...]:
        # A list takes the dtype that the model declares, which as an array it could not.
        given = [_Option(each) if type(each) in (list, tuple) else each for each in inputs]
        made: tuple[Any, ...] = self._results(self.follow(_record_graph, (graph, enforces_axis_names, *given), _DATA))
        return made

    def finish(self, guess: Guess, function: Callable[..., Any], *operands: Any) -> tuple[Variant, list[Array]]:
        """The graph whose outputs are the results of this last operation, and its inputs for this call."""
        node, sizes = self.follow(function, operands, _DATA), self.sizes
        for variant in node.variants:
            if variant.fits(sizes):
                break
        else:
            replay = self._traced(node)
            trie.add_variant(variant := replay.variant(guess), replay.constants)
        arrays, numbers = self.arrays, self.numbers
        inputs = [arrays[at] for at in variant.arrays]
        try:
            for at, dtype in variant.numbers:
                inputs.append(np.array(numbers[at], dtype))
        except OverflowError:
            raise ArgumentError(f"the number {numbers[at]} does not fit {dtype}") from None
        return variant, inputs

    def follow(self, function: Callable[..., Any], operands: Sequence[Any], mode: int) -> Node:
        """Go on to the node of this operation."""
        try:
            codes = [function]
            for x in operands:
                codes.append(x._code if type(x) is StandIn and x._tape is self else self._encode(x, mode))
            node = self.node.children.get(key := tuple(codes))
            if node is None:
                node = self._add(key)
            elif self._is_careful:
                self._traced(node)
        except BaseException:  # the caller may catch it and go on
            arrays, numbers, sizes = self.node.counts
            del self.arrays[arrays:], self.numbers[numbers:], self.sizes[sizes:]
            self._replay = None
            raise
        self.node = node
        return node

    def result(self, node: Node) -> Any:
        return node.kind([StandIn(self, part) for part in node.parts]) if node.kind else StandIn(self, node)

    def spec(self, code: Any) -> Spec:
        self._check_open()
        node, at = (code, 0) if type(code) is Node else code[1:]
        if variant := self._variant():
            spec = variant.at_sizes(known_spec(variant.results[node][1][at]), self.sizes)
            if spec.is_concrete:
                return spec
        result = self._traced(self.node).results[node]
        found: Spec = (result if type(code) is Node else result[at]).spec
        return found

    def _results(self, node: Node) -> Any:
        """Those of an op or a model, whose number may depend on sizes."""
        if variant := self._variant():
            kind, made = variant.results[node]
        else:
            kind = type(made := self._traced(node).results[node])
        return tuple.__new__(kind, [StandIn(self, (Code.PART, node, at)) for at in range(len(made))])

    def _variant(self) -> Variant | None:
        """One that an earlier call left, and that holds for this call so far."""
        return None if self._replay else next((each for each in self.node.variants if each.fits(self.sizes)), None)

    def _traced(self, node: Node) -> Replay:
        if self._replay is None:
            self._replay = Replay(self.arrays, self.sizes)
        self._replay.advance(node)
        return self._replay

    def _add(self, key: tuple[Any, ...]) -> Node:
        self._check_open()
        node = Node(self.node, key, (len(self.arrays), len(self.numbers), len(self.sizes)))
        replay = self._traced(node)
        if isinstance(result := replay.results[node], list | tuple):
            node.kind, node.parts = type(result), [(Code.PART, node, at) for at in range(len(result))]
        if (kept := trie.add_node(node)) is not node:
            self._replay = None
        return kept

    def _check_open(self) -> None:
        if self.node is _ENDED:
            raise ArgumentError("a traced value is used after its step has ended; return it in the state or in y")

    def _encode(self, x: Any, mode: int) -> Any:
        kind = type(x)
        if kind is NDArray:
            x, kind = x._array, ndarray
        if kind is ndarray:
            return self._encode_array(x, mode)
        if kind in _NUMBERS:
            if mode == _DATA:
                self.numbers.append(x)
                return _NUMBERS[kind]
            if kind is float:
                return Code.FLOAT, x.hex()
            if mode == _SHAPE and x >= 0:
                self.sizes.append(x)
                return (Code.SIZE,)
        if isinstance(x, np.generic):
            return (
                self._encode_array(np.array(x), mode) if mode == _DATA else (Code.CONTENTS, x.dtype, None, x.tobytes())
            )
        if isinstance(x, _UNCHANGING):
            return _FIXED, kind, x
        if isinstance(x, Traced):
            if kind is not StandIn or x._tape is not self:  # type: ignore[attr-defined]
                raise ArgumentError("an operand is a traced value of another trace, or of one that has ended")
            return x._code  # type: ignore[attr-defined]
        if isinstance(x, SingleResult):
            return self._encode(x[0], mode)
        if kind is _Option:
            return self._encode(x.value, _OPTION)
        if kind is slice:
            return _CONTAINER, slice, *[self._encode(each, _OPTION) for each in (x.start, x.stop, x.step)]
        if kind in (list, tuple) and (mode != _DATA or holds_traced(x)):
            return _CONTAINER, kind, *[self._encode(each, mode) for each in x]
        if kind is Graph:
            self._held.append(x)
            return Code.WEAK, weakref.ref(x)
        return self._encode_array(as_array(x, "an operand"), mode)

    def _encode_array(self, x: Array, mode: int) -> Any:
        dtype = x.dtype
        if mode != _DATA and (dtype.kind == "b" or (dtype.kind in "iu" and x.size <= MOST_VALUES)):
            return Code.CONTENTS, dtype, x.shape, x.tobytes()
        if id(x) in constant_ids:
            self.arrays.append(x)
            # A view such as W[:, :H] may be a new object in each call.
            return _CONSTANT, dtype, x.shape, (address_of(x), x.strides) if type(x.base) is ndarray else id(x)
        if not dtype.isnative:
            x = x.astype(dtype := dtype.newbyteorder("="))
        self.arrays.append(x)
        self.sizes += x.shape
        return _ARRAY, dtype, x.ndim


class _Option:
    """An operand that is no data, among others that are."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _with_keywords(call: Fixed, *operands: Any) -> Any:
    function, *names = call
    count = len(operands) - len(names)
    return function(*operands[:count], **dict(zip(names, operands[count:], strict=True)))


def _record(call: Fixed, *inputs: Any) -> Any:
    recording: Any = current_trace.get()
    return recording.record(call[0], inputs, *call[1:])


def _record_graph(graph: Graph, enforces_axis_names: bool, *inputs: Any) -> Any:
    recording: Any = current_trace.get()
    return recording.record_graph(graph, inputs, enforces_axis_names)
