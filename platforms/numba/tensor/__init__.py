"""The tensor ops that take most of a recurrent model's remaining time."""

from . import (  # noqa: F401  (importing a module registers its kernels)
    convolution,
    einsum,
    elementwise,
    filter_gradient,
    indexing,
    integers,
    matrices,
    movement,
    normalization,
    pooling,
    quantizing,
    reductions,
    resizing,
    softmax,
)
