"""NumPy kernels that read like the equations. Every other platform answers to these."""

from . import tensor

__all__ = ["tensor"]
