"""The tensor ops that take most of a recurrent model's remaining time."""

from . import convolution, elementwise, matrices

__all__ = ["convolution", "elementwise", "matrices"]
