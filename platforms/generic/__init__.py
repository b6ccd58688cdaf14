"""The reference platform: NumPy kernels that read like the equations. Every other platform is checked against it."""

from . import recurrent, tensor

__all__ = ["recurrent", "tensor"]
