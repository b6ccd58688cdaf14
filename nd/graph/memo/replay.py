"""Tracing a path of the trie: for the sizes of one call, and then with names for those that may vary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd.constants import Array
from nd.errors import Error
from nd.shapes import Expr, Size, Spec, substitute, symbol

from ..structure import Graph, Value, constant
from ..traced import Recording, Tracer
from ..traced.operands import Parameter
from .trie import Code, Node, Variant


class Slot(NamedTuple):
    """Where the shape of one operand lies among the sizes of a call."""

    start: int
    rank: int | None
    """None for a size that is itself an operand, and the first such of its operation."""
    function: Any


Guess: TypeAlias = Callable[[Sequence[int], Sequence[Slot]], Iterable[Mapping[int, str]]]
"""From the sizes of a call and their slots, names for some of the sizes. Best first."""


class Replay:
    """The recording of a path so far. `constants` and `sizes` are those of a tape, and may grow."""

    def __init__(self, constants: Sequence[Array], sizes: Sequence[Size]) -> None:
        self.recording, self._constants, self._sizes = Recording(), constants, sizes
        self.results: dict[Node, Any] = {}
        self.slots: list[Slot] = []
        self._last: Node | None = None
        self._parameters: list[Parameter] = []
        self._constant = self._size = 0
        self._function: Any = None

    def advance(self, last: Node) -> Any:
        """Trace the nodes up to this one, and return its result."""
        with self.recording.active():
            for node in last.path(self._last):
                function, *codes = node.key
                self._function = function
                self.results[node] = function(*map(self._decode, codes))
                self._last = node
        return self.results[last]

    def variant(self, guess: Guess) -> Variant:
        """The graph of the finished path, with names for the sizes of the first guess that holds."""
        assert self._last
        sizes: Any = self._sizes
        for names in guess(sizes, self.slots):
            general = Replay(self._constants, [symbol(names[at]) if at in names else n for at, n in enumerate(sizes)])
            try:
                general.advance(self._last)
            except (Error, TypeError):  # it needs some size as a number
                continue
            if general._agrees(self, {name: sizes[at] for at, name in names.items()}):
                return general._finish(sizes)
        return self._finish(sizes)

    def _agrees(self, concrete: Replay, sizes: Mapping[str, int]) -> bool:
        if self.recording.assumes_sizes:
            return False
        for node, result in self.results.items():
            ours, theirs = _values(result), _values(concrete.results[node])
            if len(ours) != len(theirs):
                return False
            for first, second in zip(ours, theirs, strict=True):
                if not (first.spec and second.spec and first.spec.ndim == second.spec.ndim):
                    return False
                pairs = zip((substitute(size, sizes) for size in first.spec.shape), second.spec.shape, strict=True)
                if any(a != b and Expr not in (type(a), type(b)) for a, b in pairs):
                    return False
        return True

    def _finish(self, sizes: Sequence[int]) -> Variant:
        assert self._last
        numbers = {(at, dtype): v for at, each in enumerate(self._parameters) for dtype, v in each.inputs.items()}
        outputs = tuple(_values(self.results[self._last]))
        graph = Graph((*self.recording.graph_inputs, *numbers.values()), self.recording.nodes, outputs)
        results = {node: (type(result), _values(result)) for node, result in self.results.items()}
        return Variant(graph, [*numbers], sizes, self._sizes, results)

    def _decode(self, code: Any) -> Any:
        if type(code) is Node:
            return self.results[code]
        match code:
            case Code.PART, node, at:
                return self.results[node][at]
            case Code.ARRAY, dtype, rank:
                self.slots.append(Slot(self._size, rank, self._function))
                self._size += rank
                spec = Spec(dtype, self._sizes[self._size - rank : self._size])
                return self.recording.input(Value(f"array{len(self.recording.graph_inputs)}", spec))
            case Code.CONSTANT, *_:
                self._constant += 1
                # Of a view it makes a copy. So the graph does not keep the caller's alive, and can go when that does.
                copy = constant(f"constant{self._constant - 1}", self._constants[self._constant - 1].view())
                return self.recording.tracer(copy.name, copy)
            case Code.NUMBER, kind:
                self._parameters.append(Parameter(f"number{len(self._parameters)}", kind))
                return self._parameters[-1]
            case (Code.SIZE,):
                assert self._last
                if self._size == self._last.counts[-1]:
                    self.slots.append(Slot(self._size, None, self._function))
                self._size += 1
                return self._sizes[self._size - 1]
            case Code.FLOAT, text:
                return float.fromhex(text)
            case Code.CONTENTS, dtype, shape, contents:
                array = np.frombuffer(contents, dtype)
                return array[0] if shape is None else array.reshape(shape)
            case Code.CONTAINER, kind, *items:
                return slice(*map(self._decode, items)) if kind is slice else kind(map(self._decode, items))
            case Code.WEAK, reference:
                return reference()
        if type(code[2]) is type(np.sum):  # what `call_numpy` is to call
            self._function = code[2]
        return code[2]


def _values(result: Any) -> list[Value]:
    return [result._value] if isinstance(result, Tracer) else [each._value for each in result]
