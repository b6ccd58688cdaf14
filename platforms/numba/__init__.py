"""Fused, explicitly vectorised kernels, compiled by numba for this CPU and cached on disk."""
