"""Symbolic sizes, array descriptions, and the solver that matches them to an op's patterns."""

from .patterns import Anything, Float, Pattern, Typed, Whole
from .size import Expr, Size, fresh, provably_at_least, provably_differ, substitute, symbol
from .solver import Solution, solve
from .spec import Spec, as_dtype, is_float, show_shape

__all__ = [
    "Anything",
    "Expr",
    "Float",
    "Pattern",
    "Size",
    "Solution",
    "Spec",
    "Typed",
    "Whole",
    "as_dtype",
    "fresh",
    "is_float",
    "provably_at_least",
    "provably_differ",
    "show_shape",
    "solve",
    "substitute",
    "symbol",
]
