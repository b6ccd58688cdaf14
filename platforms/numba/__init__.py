"""Fused, explicitly vectorised kernels, compiled by numba for this CPU and cached on disk."""

from nd.platforms import sweeping

from .recurrent.engine import NumbaEngine
from .warming import warmup

__all__ = ["warmup"]

sweeping.register(
    "numba",
    NumbaEngine,
    lambda call: "it has no reduced-precision kernels" if getattr(call.op, "why_no_gradient", None) else None,
)
