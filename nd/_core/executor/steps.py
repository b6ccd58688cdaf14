"""The parts of a plan that Python goes through: runs of launches, and the Python functions between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from .. import startup
from .frame import Place, Run


class Launch(NamedTuple):
    subject: Any
    take_over: Callable[[Run], None] | None
    """What Python does if the machine stops here: divide the work, or raise the error."""


@attrs.define(eq=False)
class Launches:
    """The launches `first..last`, which the machine makes in one call."""

    first: int
    last: int


@startup.define(eq=False)
class Derivation:
    """A word that a Python function makes from arrays. See `Table.derive`."""

    subject: Any
    function: Callable[..., tuple[int, object]]
    arguments: list[int]
    views: list[tuple[int, Place]]
    owner: int
    """The slot that keeps alive what the word points to."""
    uses: list[int] = attrs.Factory(list)
    """The words of the frame that get it."""

    def __call__(self, run: Run) -> None:
        values, words = run.values, run.frame.words
        for slot, place in self.views:
            values[slot] = run.array(place)
        word, values[self.owner] = self.function(*map(values.__getitem__, self.arguments))
        for use in self.uses:
            words[use] = word


@startup.define(eq=False)
class PythonStep:
    """A call of a Python kernel. The numbers are slots."""

    subject: Any
    runner: int
    arguments: list[int]
    views: list[tuple[int, Place]]
    results: list[int]
    time: int
    stores: list[tuple[int, Place]] = attrs.Factory(list)
    """The results that compiled kernels read, and where."""
    spent: list[int] = attrs.Factory(list)
    """The results, of this step or an earlier one, that no later step reads."""
    keeps_arguments: bool = False
    """Whether the kernel holds on to its arguments, and so must get copies of those that lie in the arena."""

    def __call__(self, run: Run) -> None:
        values = run.values
        for slot, place in self.views:
            values[slot] = array = run.array(place)
            if self.keeps_arguments and np.may_share_memory(array, run.frame.arena):
                values[slot] = array.copy("K")
        made = values[self.runner](*map(values.__getitem__, self.arguments))
        for slot, array in zip(self.results, made, strict=False):
            # A view of the arena would outlive the buffer that it shows.
            is_lent = self.views and array.base is not None and np.may_share_memory(array, run.frame.arena)
            values[slot] = array.copy("K") if is_lent else array
        for slot, place in self.stores:
            run.array(place)[...] = values[slot]
        for slot in self.spent:
            values[slot] = None


Step: TypeAlias = Launches | Derivation | PythonStep
