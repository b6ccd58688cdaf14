"""The tensor ops that take most of a recurrent model's remaining time."""

from . import (
    convolution,
    einsum,
    elementwise,
    indexing,
    matrices,
    movement,
    normalization,
    pooling,
    reductions,
    softmax,
)

__all__ = [
    "convolution",
    "einsum",
    "elementwise",
    "indexing",
    "matrices",
    "movement",
    "normalization",
    "pooling",
    "reductions",
    "softmax",
]
