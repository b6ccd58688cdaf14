"""What the ops that run themselves share."""

import functools
from typing import Any

import numpy as np

from nd._core.declaration import Op, attribute_fields
from nd._core.limits import memory
from nd._core.traits import Control
from nd.errors import DTypeError, ShapeError, UnsupportedError
from nd.shapes import Spec, provably_differ

_SHARE_OF_MEMORY = 8


class ControlOp(Control, Op):
    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **{name: getattr(self, name) for name in attribute_fields(type(self))}), ()

    def check_single(self, name: str, given: Any, kinds: str) -> None:
        """Refuse a Spec or an array unless it has one element, which is a bool (kinds "b") or an integer ("i")."""
        if given.dtype.kind not in kinds:
            raise DTypeError(f"{self.name}: {name} is {given.dtype}, expected {'bool' if kinds == 'b' else 'integers'}")
        if provably_differ(given.size, 1):
            raise ShapeError(f"{self.name}: {name} is {Spec(given.dtype, given.shape)}, expected one element")

    def single(self, name: str, given: np.ndarray[Any, Any], kinds: str) -> Any:
        """The one element of an array that passes `check_single`."""
        if given.size != 1 or given.dtype.kind not in kinds:
            self.check_single(name, given, kinds)
        return given.item()

    def overgrown(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.name}: {what} has grown past {most_growth() / 2**30:.1f} GiB, the limit for the memory here;"
            " the loop may never end"
        )


@functools.cache
def most_growth() -> int:
    """The bytes that an array or a sequence may grow to in a loop."""
    return memory() // _SHARE_OF_MEMORY
