"""NumPy kernels of the tensor ops. Each is prepared once for a call shape, so that a call does little but the maths."""
