"""Fused, explicitly vectorised kernels, compiled by LLVM for this CPU and cached on disk."""

from nd.platforms import sweeping

from . import tensor
from .recurrent.launch.engine import NumbaEngine, declines
from .warming import warmup

__all__ = ["tensor", "warmup"]

sweeping.register("numba", NumbaEngine, declines)
