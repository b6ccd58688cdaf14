"""The operations that traced functions have made, and the graphs at the ends of those paths."""

from __future__ import annotations

import contextlib
import enum
import functools
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nd.constants import Array
from nd.shapes import Expr, Size, Spec, substitute

from ..first_states import Shape
from ..planning import Planner
from ..structure import Graph, Value

MOST_NODES = 20_000
MOST_VARIANTS = 128


class Fixed(tuple[Any, ...]):
    """An operand that is part of a key just as it is. All that it holds can be hashed, and never changes."""


class Code(enum.IntEnum):
    """The first item of an operand in a key. An operand may also be a node, for that node's only result."""

    PART = 0
    """A node, and which of its results."""
    ARRAY = 1
    """The dtype and rank of the next array."""
    CONSTANT = 2
    """The dtype, shape and identity of the next constant."""
    NUMBER = 3
    """The type of the next number."""
    SIZE = 4
    """The next size."""
    FIXED = 5
    """A type, and a value of it."""
    FLOAT = 6
    """In hexadecimal, which tells zeros apart and makes NaN equal to itself."""
    CONTENTS = 7
    """The dtype, shape and bytes of an array, with None for the shape of a NumPy scalar."""
    CONTAINER = 8
    """list, tuple or slice, and the items."""
    WEAK = 9
    """A weak reference to the value."""


class Node:
    """One operation after those that lead to it. Its key is a function and the codes of its operands."""

    __slots__ = ("children", "counts", "key", "kind", "parent", "parts", "shared_states", "variants")

    def __init__(
        self, parent: Node | None = None, key: tuple[Any, ...] = (), counts: Sequence[int] = (0, 0, 0, 0)
    ) -> None:
        self.parent, self.key, self.counts = parent, key, counts
        """The last is how many arrays, constants, numbers and sizes the path has taken so far."""
        self.children: dict[tuple[Any, ...], Node] = {}
        self.kind: Any = None
        """The type of the result if that is a sequence, whose items then have the codes in `parts`."""
        self.parts: list[tuple[Any, ...]] = []
        self.variants: list[Variant] = []
        """Those whose paths pass through here, the latest first."""
        self.shared_states: tuple[object, str, Mapping[int, Shape]] | None = None
        """The last operation after this, with the sizes, that found a first state in need of broadcasting."""

    def path(self, after: Node | None = None) -> Iterator[Node]:
        nodes, node = [], self
        while node is not after and node.parent:
            nodes.append(node)
            node = node.parent
        return reversed(nodes)


class Variant:
    """The graph of a path, for all calls whose sizes fit one pattern."""

    def __init__(
        self,
        graph: Graph,
        numbers: Sequence[tuple[int, np.dtype[Any]]],
        sizes: Sequence[int],
        pattern: Sequence[Size],
        results: dict[Node, tuple[type, list[Value]]],
    ) -> None:
        self.graph, self.numbers = graph, numbers
        """The graph's inputs are the arrays of a call, and then these of its numbers in these dtypes."""
        self.sizes, self.pattern, self.results = [*sizes], [*pattern], results
        self.is_kept, self._fitted = True, self.sizes
        self.watchers: list[weakref.ref[Array]] = []
        # Each size must equal the one that was traced, or else the first that has its name.
        self._sources = [len(sizes) + pattern.index(n) if isinstance(n, Expr) else at for at, n in enumerate(pattern)]

    @functools.cached_property
    def planner(self) -> Planner:
        return Planner(self.graph)

    def fits(self, sizes: list[int]) -> bool:
        """Whether these sizes fit the pattern, or the start of it."""
        if sizes != self._fitted:
            if [*map((self.sizes + sizes).__getitem__, self._sources[: len(sizes)])] != sizes:
                return False
            self._fitted = sizes.copy()
        return self.is_kept

    def at_sizes(self, spec: Spec, sizes: list[int]) -> Spec:
        if spec.is_concrete:
            return spec if spec.values is None else Spec(spec.dtype, spec.shape)
        names = {str(name): size for name, size in zip(self.pattern, sizes, strict=False) if isinstance(name, Expr)}
        return Spec(spec.dtype, [substitute(size, names) for size in spec.shape])


class Trie:
    """All paths, within bounds. Any number of threads may use it: at worst, two of them trace the same."""

    def __init__(self) -> None:
        self.root, self._count = Node(), 0
        self._variants: deque[Variant] = deque()

    def add_node(self, node: Node) -> Node:
        assert node.parent
        self._count += 1
        if self._count > MOST_NODES:
            self.root, self._count = Node(), 0
            for variant in [*self._variants]:
                self._forget(weakref.ref(variant))
        return node.parent.children.setdefault(node.key, node)

    def add_variant(self, variant: Variant, constants: Sequence[Array]) -> None:
        """Keep it for as long as these live, since another array may then take the identity of one."""
        forget = functools.partial(self._forget, weakref.ref(variant))
        variant.watchers = [weakref.ref(x.base if type(x.base) is np.ndarray else x, forget) for x in constants]
        for node in variant.results:
            node.variants = [variant, *node.variants]
        self._variants.append(variant)
        with contextlib.suppress(IndexError):
            if len(self._variants) > MOST_VARIANTS:
                self._forget(weakref.ref(self._variants[0]))

    def _forget(self, reference: weakref.ref[Variant], *_: object) -> None:
        if variant := reference():
            variant.is_kept = False  # a list that another thread is writing may still get it
            for node in variant.results:
                node.variants = [each for each in node.variants if each is not variant]
            with contextlib.suppress(ValueError):
                self._variants.remove(variant)
