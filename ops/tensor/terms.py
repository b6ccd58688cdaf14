"""What gradient rules are written with."""

from collections.abc import Callable
from typing import Any, TypeAlias

from nd._core import own_ops

Term: TypeAlias = Any
"""A traced value, or None for an absent one."""

Terms: TypeAlias = tuple[Term, ...]


class _Functions:
    """nd's own ops as functions that give their first output: `F.Where(y > 0, g, 0)`."""

    def __getattr__(self, name: str) -> Callable[..., Term]:
        function = getattr(own_ops, name)
        return lambda *inputs, **attributes: function(*inputs, **attributes)[0]


F = _Functions()
