"""The tensor ops that take most of a recurrent model's remaining time."""

from . import convolution, einsum, elementwise, matrices, movement, softmax

__all__ = ["convolution", "einsum", "elementwise", "matrices", "movement", "softmax"]
