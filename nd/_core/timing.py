"""The terms in which an op with the trait `Temporal` says how it runs on one chunk of a sequence after another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import attrs
import numpy as np

from nd.constants import Array
from nd.errors import UnsupportedError
from nd.shapes import Expr, Size, Spec, substitute, symbol

from . import startup
from .declaration import Op

if TYPE_CHECKING:
    from fractions import Fraction

TO_THE_END = 2**63 - 1

TAKES_LENGTHS = "it takes the lengths of whole rows; use run(rows=) for rows of different lengths"

LONG = 2**20
"""More steps than any stride or padding may span."""
_NAME = f"steps - {LONG}"
STEPS = symbol(_NAME) + LONG
"""The length of the whole sequence. Inference can tell that it is longer than any window."""

_LONGEST_CYCLE = 2**14


class Unstreamable(UnsupportedError):
    """Why a node cannot run chunk by chunk, as a sentence that starts with "it"."""


def varies(*sizes: Any) -> bool:
    """Whether any of these depends on the length of the sequence."""
    return any(isinstance(size, Expr) and _NAME in size.symbols for size in sizes)


def size_at(size: Size, steps: Any) -> Any:
    """A size for a sequence of so many steps, which may be an array of numbers."""
    if isinstance(size, Expr) and size.symbols != {_NAME}:
        raise Unstreamable(f"it makes the length of the sequence depend on {min(size.symbols - {_NAME})}")
    if _divides_by_length(size):
        raise Unstreamable("it divides by the length of the whole sequence")
    return substitute(size, {_NAME: steps - LONG}) + 0 * steps


def _divides_by_length(size: Size) -> bool:
    factors: Any = [factor for product in size.terms for factor in product] if isinstance(size, Expr) else ()
    return any(varies(each[1]) or _divides_by_length(each[0]) for each in factors if not isinstance(each, str))


def per_other_sizes(size: Size) -> Size:
    """A size with 1 for every name but the length of the sequence."""
    return substitute(size, dict.fromkeys(size.symbols - {_NAME}, 1)) if isinstance(size, Expr) else size


def increasing(size: Size) -> Size:
    """The same size with `(T + 3) // 4` for `-(-T // 4)`, so that inference can tell its sign."""

    def factor(part: Any) -> Any:
        if isinstance(part, str):
            return symbol(part)
        numerator, denominator = map(increasing, part)
        falls = isinstance(numerator, Expr) and next(iter(numerator.terms.values())) < 0
        return -((denominator - 1 - numerator) // denominator) if falls else numerator // denominator

    return size if isinstance(size, int) else sum(k * math.prod(map(factor, p)) for p, k in size.terms.items())


def values_of(size: Size) -> Array:
    """All that a size is for long sequences, if it repeats, and otherwise a sample."""
    return np.asarray(size_at(size, LONG + np.arange(2 * _LONGEST_CYCLE if varies(size) else 1)))


def cycle_of(size: Size) -> tuple[int, Fraction]:
    """The steps after which a size has always grown by the same amount, and its growth for each step."""
    from fractions import Fraction  # slow to import, and only a stream needs it

    values = values_of(size + STEPS)
    growth = np.diff(values)
    for cycle in (1 + np.flatnonzero(growth[1 : _LONGEST_CYCLE + 1] == growth[0])).tolist():
        if np.array_equal(growth[cycle:], growth[:-cycle]):
            return cycle, Fraction(int(values[cycle] - values[0]), cycle) - 1
    raise Unstreamable("it has a size that does not grow in step with the sequence")


def fixed_amount(size: Size, what: str) -> int:
    """The one number that a size is for every length of the sequence."""
    if np.ptp(values := values_of(size)):
        raise Unstreamable(f"it has {what} that depends on the length of the whole sequence")
    return int(values[0])


def lesser(first: Size, second: Size) -> Size:
    """The size that is the smaller one for all long sequences."""
    difference = values_of(first - second)
    if difference.min() < 0 < difference.max():
        raise Unstreamable("it cuts the sequence for some lengths and not for others")
    return first if difference.max() <= 0 else second


class Border(NamedTuple):
    """Padding that copies steps of the sequence."""

    reflects: bool
    before: int
    after: Size


class Progression(NamedTuple):
    """Integers that are `first + t * growth` at step t. Both broadcast against a step, and are NaN where not known."""

    first: Array
    growth: Array


@startup.frozen(eq=False)
class Timed:
    """A value with a time axis. After n steps of input, its chunks have reached step `rate * n + ready[0]`.

    A chunk may hold steps before 0 or past `length`. They hold anything, and no result may depend on them.
    """

    chunk: Any
    """The Value in the graph for one chunk."""
    spec: Spec
    """That of the whole."""
    axis: int
    rate: Fraction
    length: Size
    ready: Array
    """For each n within the first period, how many of its steps the first n steps of input decide."""
    outer: Size = 1
    inner: Size = 1
    """A reshape may have merged axes into the time axis, which is then (outer, time, inner)."""
    is_uniform: bool = False
    """Whether all steps are alike, so that any chunk can stand for any other."""
    border: Border | None = None
    """Padding that is left to whatever reads the value. `chunk`, `length` and `ready` are without it."""
    progression: Progression | None = None
    """For the input of a node, if it counts the steps."""

    @property
    def padded_length(self) -> Size:
        return increasing(self.length + self.border.before + self.border.after) if self.border else self.length

    def holding(self, chunk: Any) -> Timed:
        """Another value with the same steps."""
        return attrs.evolve(self, chunk=chunk, is_uniform=False)


class Last(NamedTuple):
    """A value that tells of the end of a sequence, such as a last state. A stream gives it for the steps so far."""

    chunk: Any


class Chunks(Protocol):
    """Writes the graph for one chunk. Where a Value is taken, an array or a number may stand for a constant."""

    at_edges: bool
    """Whether this graph is for the chunks near the start or the end, which hold steps outside the sequence."""
    only_feeds_back: bool
    """Whether the node's results reach no output but those that the stream feeds back."""
    fixed_lengths: dict[tuple[Size, Fraction], Size]
    """In a file of a fixed length, the `length` of the first value that has had each size and rate."""

    def apply(self, kind: str, /, *inputs: Any, **attributes: Any) -> Any:
        """The first output of a built-in op."""

    def run(self, op: Op, inputs: Sequence[Any], outputs: int = 1) -> list[Any]:
        """The first outputs of the node's own op, or of a variant of it."""

    def sizes(self, sizes: Sequence[Any]) -> Any:
        """A vector of these sizes. Any of them may be such a vector already."""

    def count(self, x: Timed) -> Any:
        """The size of the time axis of a chunk, as a vector of one."""

    def indices(self, x: Timed) -> Any:
        """A vector with the number of each step of a chunk."""

    def within(self, x: Timed, indices: Any, start: int, end: Size) -> Any:
        """Whether each of these is from `start` up to `end`. Chunks of x are at an edge until they pass `start`."""

    def length(self, length: Size) -> Any:
        """A length as a scalar, at the edges only. It is huge until the sequence ends."""

    def along(self, x: Timed, vector: Any) -> Any:
        """A vector with an entry for each step, shaped to broadcast against a chunk."""

    def generated(self, spec: Spec, axis: int) -> Timed:
        """The steps of a value that is made from its shape alone. Its chunk has no more than the right `count`."""

    def pad(self, x: Timed, before: int, after: Size, mode: str = "constant", value: Any = 0) -> Timed:
        """x with more steps at its ends, by a mode of Pad."""

    def crop(self, x: Timed, before: int, after: Size) -> Timed:
        """x without so many steps at its ends."""

    def windows(self, x: Timed, span: int, stride: int) -> Timed:
        """A step for each window that fits in x. Its chunk is still that of x, with all that those windows read."""

    def upsampled(self, x: Timed, chunk: Any, factor: int) -> Timed:
        """A value with `factor` steps for each of x."""

    def last_steps(self, x: Timed, count: int) -> Last:
        """The last steps of x."""

    def state(self, x: Timed, spec: Spec, first: Any = None) -> Any:
        """What the last chunk has left for this one. Where x starts it is `first`, or zeros."""

    def keep(self, state: Any, value: Any) -> None:
        """Leave a value as that state for the next chunk."""
