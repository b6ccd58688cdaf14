"""A first state that all rows share, such as a learned one, is broadcast to the shape that the step gives it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from nd.errors import ShapeError
from nd.shapes import Size, show_shape

Shape = Sequence[Size]
Result = TypeVar("Result")


class SharedStates(ShapeError):
    """Some first states lack the rows that the others, or `xs`, have."""

    def __init__(self, message: str, shapes: Mapping[int, Shape]) -> None:
        super().__init__(message)
        self.shapes = shapes
        """The shape that each needs, by its place among the states."""


def check_not_shared(names: Sequence[str], old: Sequence[Shape], new: Sequence[Shape]) -> None:
    """Have `broadcasting` start again if a state gains leading axes, or if leading axes of size 1 grow."""
    if shapes := {at: pair[1] for at, pair in enumerate(zip(old, new, strict=True)) if _gains_rows(*pair)}:
        at = min(shapes)
        found = f"{show_shape(new[at])}, expected {show_shape(old[at])}"
        raise SharedStates(f"the step returns {names[at]} with shape {found} as it was given", shapes)


def check_has_rows(names: Sequence[str], shapes: Sequence[Shape], rows: Size) -> None:
    """The same for states of one row, where lengths tell how many there are."""
    check_not_shared(names, shapes, [(rows, *each[1:]) if each and each[0] == 1 else each for each in shapes])


def _gains_rows(old: Shape, new: Shape) -> bool:
    if old == new or len(new) < len(old):
        return False
    own = next((len(old) - axis for axis, size in enumerate(old) if size != 1), 0)
    return tuple(old[len(old) - own :]) == tuple(new[len(new) - own :])


def broadcasting(run: Callable[[], Result], states: list[Any], count: int, expand: Callable[..., Any]) -> Result:
    """`run()`, after replacing those of the first `count` of `states` that need it by `expand(state, shape)`."""
    for _ in range(count + 2):  # each state may pass its rows on to one more
        try:
            return run()
        except SharedStates as error:
            message = str(error)
            for at, shape in error.shapes.items():
                states[at] = expand(states[at], shape)
    raise ShapeError(message)
