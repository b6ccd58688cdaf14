"""NumPy kernels of the tensor ops. Each is prepared once for a call shape, so that a call does little but the maths."""

from . import elementwise, indexing, layout, matrices, normalization, reductions, windows

__all__ = ["elementwise", "indexing", "layout", "matrices", "normalization", "reductions", "windows"]
