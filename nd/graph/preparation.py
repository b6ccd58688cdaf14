"""Making, before the first real call, the plans that a model needs for every size of its free axes.

A plan serves the sizes that meet its guards. So each direction in which the sizes can move is swept, and a size that no
plan takes gets one and is swept from in turn. Files often leave axes unnamed, so trial tells which must move together.
"""

from __future__ import annotations

import gc
import itertools
import math
import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from nd._core.compilers import compiling_ahead
from nd._core.executor.cache import MOST_PLANS
from nd._core.results import sole_output
from nd.call import spec_of
from nd.constants import Array
from nd.errors import ArgumentError, Error, ShapeError
from nd.ops.control.sequences import SEQUENCE
from nd.settings import seed
from nd.shapes import Expr, Size, Spec, fresh, substitute, symbol

from .feeds import match_inputs, read_input
from .structure import Graph, Value, present

if TYPE_CHECKING:
    from .model import Model

Point: TypeAlias = Mapping[str, int]
"""A size for each name."""

_TYPICAL = 16
"""The size that a plan for two or more is tuned to, if none is given. Much larger ones are planned, not run."""
_LADDER = sorted({*range(2, 9), *(2**power + more for power in range(3, 17) for more in (0, 1))})
_FIRST_GUESSES = (_TYPICAL, 1, *(2**power for power in range(5, 17)))
_MOST_ELEMENTS = 2**22  # of all inputs, unless the given ones have more
_MOST_APART = 4  # names of one size that are also tried without the others
_MOST_PLANS = MOST_PLANS // 2
_MOST_IN_A_SWEEP = 8  # plans. An axis that takes more has one for each size.
_MOST_REFUSALS = 2  # in a row


def prepare(model: Model, inputs: Mapping[str, Any]) -> None:
    """See `Model.prepare`."""
    given = [_read(value, inputs.get(value.name)) for value in model._graph.inputs]
    refusals: list[Error] = []
    cases = list(_with_deciding_values(model, given))
    with compiling_ahead(), seed(0):  # the seed keeps the caller's random numbers as they are
        searches = [_Search(model, case) for case in cases]
        for search in searches:
            try:
                search.explore()
            except Error as refusal:
                refusals.append(refusal)
        if len(refusals) == len(cases):
            raise refusals[0]
    if any(search.count for search in searches):
        gc.collect()  # or the garbage of planning would be collected during some call
    next(search for search in searches if search.first is not None).run_first()


def _read(declared: Value, given: Any) -> Spec | Array:
    given = sole_output(given, declared.name)
    if given is None and declared.spec in (None, SEQUENCE):
        kind = "a sequence" if declared.spec else "of any rank"
        raise ArgumentError(f"the input {declared.name} is {kind}, so prepare needs an example of it")
    if not isinstance(given := declared.spec if given is None else given, Spec):
        return read_input(declared, given)
    has_numbers = given.values is not None and all(isinstance(each, int | float) for each in given.values)
    return np.array(given.values, given.dtype).reshape(given.sizes) if has_numbers else given


def _with_deciding_values(model: Model, given: list[Spec | Array]) -> Iterator[list[Spec | Array]]:
    """The inputs, with each likely value of a number that picks a branch, such as a sample rate, if it is not given."""
    choices = {
        at: [np.full(spec.sizes, number, spec.dtype) for number in _compared_with(model._graph, at)]
        for at in sorted(model._planner.valued)
        if isinstance(spec := given[at], Spec) and spec.dtype.kind in "iub" and spec.is_concrete and spec.size == 1
    }
    for values in itertools.islice(itertools.product(*choices.values()), _MOST_IN_A_SWEEP):
        chosen = dict(zip(choices, values, strict=True))
        yield [chosen.get(at, each) for at, each in enumerate(given)]


def _compared_with(graph: Graph, position: int) -> list[Any]:
    """The numbers that meet this input on its way to a truth value, and then 1 and 0."""
    source = graph.inputs[position]
    reached, numbers = {source}, []
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs) and not node.subgraphs:
            made = present(node.outputs)
            reached.update(value for value in made if value.spec and value.spec.size == 1 and value.spec.dtype != bool)
            if any(value.spec and value.spec.dtype == bool for value in made):
                known = [value.data for value in present(node.inputs) if value.data is not None]
                numbers += [
                    each.item() for each in known if each.size == 1 and source.spec and each.dtype == source.spec.dtype
                ]
    return list(dict.fromkeys([*numbers, 1, 0]))


class _Search:
    """The plans for inputs like these. A size that is a name, in a Spec or in the model's own input, may be any."""

    def __init__(self, model: Model, given: Sequence[Spec | Array]) -> None:
        self._model, self._given, self.count = model, given, 0
        self.first: Point | None = None
        """The sizes that were given, with a guess for any others."""
        self._known: dict[str, int] = {}
        self._refused: set[tuple[object, ...]] = set()
        """Names with a size at which they failed once, and are not tried again."""
        declared = model._graph.inputs
        specs = [each if isinstance(each, Spec) else spec_of(each) for each in given]
        match_inputs(
            model._for_sizes(specs)._graph.inputs,
            [None if s is v.spec else s for s, v in zip(specs, declared, strict=True)],
        )
        self._shapes = [self._pattern(value, each) for value, each in zip(declared, given, strict=True)]
        free = [size for shape in self._shapes for size in shape if not isinstance(size, int)]
        stated = [size for each in given if isinstance(each, Spec) for size in each.shape if isinstance(size, Expr)]
        free += (symbol(name) for size in stated for name in sorted(size.symbols))
        names = dict.fromkeys(map(str, free), 1)
        # A size such as 2*T follows from T, if some axis or some Spec has that.
        self._names = [name for name in names if not _follows(name, free)]

    def explore(self) -> None:
        self.first = first = self._first_point()
        self._most_elements = max(_MOST_ELEMENTS, 2 * self._elements(first))
        waiting, directions = deque([first]), self._directions(first)
        while waiting:
            start = waiting.popleft()
            swept = {names: self._sweep(start, names) for names in directions}
            directions = [names for names in directions if swept[names] is not None or start is not first]
            waiting += (point for points in swept.values() for point in points or ())
            waiting = deque(sorted(waiting, key=lambda point: 0 in point.values()))  # empty calls matter least

    def run_first(self) -> None:
        """Bring the code and the weights back into the caches."""
        assert self.first is not None
        with seed(0):
            self._visit(self.first, is_first=True)

    def _pattern(self, declared: Value, given: Spec | Array) -> Sequence[Size]:
        if isinstance(given, Spec) or declared.spec == SEQUENCE:
            return given.shape
        shape: list[Size] = []
        for size, name in zip(given.shape, declared.spec.shape if declared.spec else [None] * given.ndim, strict=True):
            if name is None or (not isinstance(name, int) and self._known.get(str(name), size) != size):
                name = fresh()
            if not isinstance(name, int):
                self._known[str(name)] = size
            shape.append(name)
        return shape

    def _first_point(self) -> Point:
        known = {name: size for name, size in self._known.items() if name in self._names}
        unknown = [name for name in self._names if name not in known]
        guesses = [
            dict.fromkeys(unknown, 1) | dict.fromkeys(names, size) | known
            for size in (*known.values(), *_FIRST_GUESSES)
            for names in _subsets(unknown)
        ]
        points = [
            each for each in {str(each): each for each in guesses}.values() if self._elements(each) <= _MOST_ELEMENTS
        ]
        refusals: list[Error] = []
        for point in points or [dict.fromkeys(unknown, 1) | known]:
            try:
                self._visit(point, is_first=True)
            except Error as refusal:
                refusals.append(refusal)
            else:
                return point
        if len(refusals) > 1 and isinstance(refusals[0], ShapeError):
            raise ShapeError(f"no sizes that were tried fit the model, so give some; the first gave: {refusals[0]}")
        raise refusals[0]

    def _directions(self, first: Point) -> list[tuple[str, ...]]:
        """Axes that must move together have one size to start with."""
        alike = [[name for name in self._names if first[name] == size] for size in dict.fromkeys(first.values())]
        return [names for each in alike for names in _subsets(each)]

    def _sweep(self, start: Point, names: Sequence[str]) -> list[Point] | None:
        """The points that got new plans as these names took other sizes together. None if they cannot."""
        size, found = start[names[0]], list[Point]()

        def fits(other: int) -> bool:
            point = {**start, **dict.fromkeys(names, other)}
            if (
                self.count >= _MOST_PLANS
                or len(found) >= _MOST_IN_A_SWEEP
                or self._elements(point) > self._most_elements
            ):
                return False
            if (*names, other) in self._refused:
                return False
            try:
                if self._visit(point):
                    found.append(point)
            except Error:
                self._refused.add((*names, other))
                return False
            return True

        if not fits(max(_TYPICAL, 2 * size)) and not fits(size + 1):
            return None
        for sizes in (
            (1, 0),
            [each for each in _LADDER if each > size],
            [each for each in _LADDER[::-1] if each < size],
        ):
            refusals = 0
            for other in sizes:
                if (refusals := 0 if fits(other) else refusals + 1) == _MOST_REFUSALS:
                    break
        return found

    def _visit(self, point: Point, is_first: bool = False) -> bool:
        """Whether the point needed a new plan. Only a run reaches subgraphs, Python kernels and working memory."""
        arrays = tuple(map(_example, self._given, self._sizes(point)))
        planner = self._model._for_sizes(arrays)._planner
        instance, is_new = planner.plan_ahead(arrays, is_first)
        self.count += is_new
        first = self.first or point
        is_small = all(size <= max(2 * first[name], _TYPICAL) for name, size in point.items())
        if is_first or (is_small and (is_new or instance.plan.has_python)):
            try:
                instance.run(arrays)
            except Error as error:  # values that were made up may be out of range
                if isinstance(error, ShapeError) or all(map(operator.is_, arrays, self._given)):
                    raise
        return is_new

    def _sizes(self, point: Point) -> list[tuple[Any, ...]]:
        return [tuple(_at(size, point) for size in shape) for shape in self._shapes]

    def _elements(self, point: Point) -> int:
        return sum(map(math.prod, self._sizes(point)))


def _at(size: Size, point: Point) -> int:
    return point[str(size)] if str(size) in point else max(cast(int, substitute(size, point)), 0)


def _follows(name: str, sizes: Sequence[Size]) -> bool:
    """Whether the size that is written so is a formula of the others."""
    size = next(each for each in sizes if str(each) == name)
    return isinstance(substitute(size, {str(each): 1 for each in sizes if str(each) != name}), int)


def _subsets(names: Sequence[str]) -> list[tuple[str, ...]]:
    """All the names, all but one, and one alone."""
    few = names[:_MOST_APART] if len(names) > 1 else ()
    all_but_one = [tuple(name for name in names if name != left) for left in few]
    return list(dict.fromkeys([tuple(names), *all_but_one, *((name,) for name in few)]))


def _example(given: Spec | Array, shape: tuple[int, ...]) -> Array:
    """An array of this shape. As a length or an index, 1 is valid most often."""
    if not isinstance(given, Spec) and given.shape == shape:
        return given
    return np.ones(shape, given.dtype) if given.dtype.kind in "iub" else np.zeros(shape, given.dtype)
