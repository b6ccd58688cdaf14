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

from ..first_states import SharedStates
from ..structure import Graph
from ..traced.tracer import known_spec
from .replay import Guess, Replay
from .stand_in import DATA, OPTION, StandIn
from .trie import Code, Fixed, Node, Trie, Variant

_UNCHANGING = frozenset([bool, str, type(None), type(...), range, type, Fixed, np.ufunc, type(np.sum)])
_ARRAY, _CONSTANT, _FIXED, _CONTAINER = map(int, (Code.ARRAY, Code.CONSTANT, Code.FIXED, Code.CONTAINER))
_NUMBERS = {kind: (int(Code.NUMBER), kind) for kind in (int, float)}
_ENDED = Node()
_new = object.__new__

trie = Trie()


class Tape(Traced):
    """A place in the trie, with the arrays, numbers and sizes that were met on the way there.

    An operation that the trie lacks is traced as it comes, so that an error is raised at the line that causes it.
    """

    __slots__ = ("_held", "_replay", "_trie", "arrays", "constants", "node", "numbers", "sizes")

    def __init__(self, own: Trie | None = None) -> None:
        self._trie = own or trie
        self.node = self._trie.root
        self.arrays: list[Array] = []
        self.constants: list[Array] = []
        self.numbers: list[float] = []
        self.sizes: list[int] = []
        self._held: tuple[object, ...] = ()
        self._replay: Replay | None = None

    def __bool__(self) -> bool:
        return self.node is not _ENDED

    def close(self) -> None:
        self.node, self._replay = _ENDED, None

    def apply_to_data(self, function: Callable[..., Any], *operands: Any) -> Any:
        return self.result(self.follow(function, operands, DATA))

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        giving = shape_giving(type(op))
        given = [_Option(each) if at in giving else each for at, each in enumerate(inputs)]
        return self._results(self.follow(_record, (Fixed((op, outputs, platform)), *given), DATA))

    def record_graph(self, graph: Graph, inputs: Sequence[Any], enforces_axis_names: bool) -> tuple[Any, ...]:
        # A list takes the dtype that the model declares, which as an array it could not.
        given = [_Option(each) if type(each) in (list, tuple) else each for each in inputs]
        made: tuple[Any, ...] = self._results(self.follow(_record_graph, (graph, enforces_axis_names, *given), DATA))
        return made

    def finish(self, guess: Guess, function: Callable[..., Any], *operands: Any) -> tuple[Variant, list[Array]]:
        """The graph whose outputs are the results of this last operation, and its inputs for this call."""
        node, sizes = self.follow(function, operands, DATA), self.sizes
        for variant in node.variants:
            if variant.fits(sizes):
                break
        else:
            self._trie.add_variant(variant := self._traced(node).variant(guess), self.constants)
        inputs, numbers = self.arrays, self.numbers
        try:
            for at, dtype in variant.numbers:
                inputs.append(np.array(numbers[at], dtype))
        except OverflowError:
            raise ArgumentError(f"the number {numbers[at]} does not fit {dtype}") from None
        return variant, inputs

    def follow(self, function: Callable[..., Any], operands: Sequence[Any], mode: int) -> Node:
        """Go on to the node of this operation."""
        codes: list[Any] = [function]
        try:
            for x in operands:
                if (kind := type(x)) is StandIn and x._tape is self:
                    codes.append(x._code)
                elif kind in _UNCHANGING or (kind is int and mode == OPTION):
                    codes.append((_FIXED, kind, x))
                else:
                    codes.append(self.encode(x, mode))
        except BaseException:
            self._take_back()
            raise
        self.node = node = self.node.children.get(key := tuple(codes)) or self.add(key)
        return node

    def result(self, node: Node) -> Any:
        made = []
        for code in node.parts if node.kind else (node,):
            each = _new(StandIn)
            each._tape, each._code = self, code
            made.append(each)
        return made[0] if not node.kind else made if node.kind is list else node.kind(made)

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
        results = [_new(StandIn) for _ in made]
        for at, each in enumerate(results):
            each._tape, each._code = self, (Code.PART, node, at)
        return tuple.__new__(kind, results)

    def _variant(self) -> Variant | None:
        """One that an earlier call left, and that holds for this call so far."""
        return None if self._replay else next((each for each in self.node.variants if each.fits(self.sizes)), None)

    def _traced(self, node: Node) -> Replay:
        if self._replay is None:
            self._replay = Replay(self.constants, self.sizes)
        self._replay.advance(node)
        return self._replay

    def _take_back(self) -> None:
        """Forget an operation that has failed, as the step may catch the error and go on."""
        arrays, constants, numbers, sizes = self.node.counts
        del self.arrays[arrays:], self.constants[constants:], self.numbers[numbers:], self.sizes[sizes:]
        self._replay = None

    def add(self, key: tuple[Any, ...]) -> Node:
        """The node of an operation that is new here."""
        self._check_open()
        node = Node(self.node, key, (len(self.arrays), len(self.constants), len(self.numbers), len(self.sizes)))
        try:
            if (earlier := self.node.shared_states) and earlier[0] == (key, self.sizes):  # which saves a replay
                raise SharedStates(*earlier[1:])
            replay = self._traced(node)
        except BaseException as error:
            if isinstance(error, SharedStates):
                self.node.shared_states = (key, [*self.sizes]), str(error), error.shapes
            self._take_back()
            raise
        if isinstance(result := replay.results[node], list | tuple):
            node.kind, node.parts = type(result), [(Code.PART, node, at) for at in range(len(result))]
        if (kept := self._trie.add_node(node)) is not node:
            self._replay = None
        return kept

    def _check_open(self) -> None:
        if self.node is _ENDED:
            raise ArgumentError("a traced value is used after its step has ended; return it in the state or in y")

    def encode(self, x: Any, mode: int) -> Any:
        """The code of an operand. An array, a number or a size that is no part of it is added to its list."""
        kind = type(x)
        if kind is NDArray:
            x, kind = x._array, ndarray
        if kind is ndarray:
            dtype = x.dtype
            if mode != DATA and (dtype.kind == "b" or (dtype.kind in "iu" and x.size <= MOST_VALUES)):
                return Code.CONTENTS, dtype, x.shape, x.tobytes()
            if id(x) in constant_ids:  # a view such as W[:, :H] may be a new object in each call
                self.constants.append(x)
                return _CONSTANT, dtype, x.shape, (address_of(x), x.strides) if type(x.base) is ndarray else id(x)
            self.arrays.append(x if dtype.isnative else x.astype(dtype.newbyteorder("=")))
            self.sizes += x.shape
            return _ARRAY, dtype, x.ndim
        if kind in _UNCHANGING:
            return _FIXED, kind, x
        if kind in _NUMBERS:
            if mode == DATA:
                self.numbers.append(x)
                return _NUMBERS[kind]
            if kind is float:
                return Code.FLOAT, x.hex()
            if mode == OPTION or x < 0:
                return _FIXED, kind, x
            self.sizes.append(x)
            return (Code.SIZE,)
        if kind is slice:
            return _CONTAINER, slice, *[self.encode(each, OPTION) for each in (x.start, x.stop, x.step)]
        if kind in (list, tuple) and (mode != DATA or holds_traced(x)):
            return _CONTAINER, kind, *[self.encode(each, mode) for each in x]
        if isinstance(x, Traced):
            if kind is not StandIn or x._tape is not self:  # type: ignore[attr-defined]
                raise ArgumentError("an operand is a traced value of another trace, or of one that has ended")
            return x._code  # type: ignore[attr-defined]
        if isinstance(x, SingleResult):
            return self.encode(x[0], mode)
        if isinstance(x, np.generic) and mode != DATA:
            return Code.CONTENTS, x.dtype, None, x.tobytes()
        if isinstance(x, type | np.dtype | enum.Enum):
            return _FIXED, kind, x
        if kind is _Option:
            return self.encode(x.value, OPTION)
        if kind is Graph:
            self._held += (x,)
            return Code.WEAK, weakref.ref(x)
        if isinstance(x, tuple) and holds_traced(x):  # such as a named tuple
            return self.encode(tuple(x), mode)
        return self.encode(as_array(x, "an operand"), mode)


class _Option:
    """An operand that is no data, among others that are."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _record(call: Fixed, *inputs: Any) -> Any:
    recording: Any = current_trace.get()
    return recording.record(call[0], inputs, *call[1:])


def _record_graph(graph: Graph, enforces_axis_names: bool, *inputs: Any) -> Any:
    recording: Any = current_trace.get()
    return recording.record_graph(graph, inputs, enforces_axis_names)
