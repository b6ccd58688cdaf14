"""NumPy kernels that read like the equations. Every other platform answers to these."""

from . import recurrent, tensor

__all__ = ["recurrent", "tensor"]
