"""Fused, explicitly vectorised kernels, compiled by LLVM for this CPU and cached on disk."""

from nd.platforms import sweeping

from . import tensor
from .recurrent.launch.inference import declines
from .recurrent.launch.training import Recorder
from .warming import warmup

__all__ = ["tensor", "warmup"]

sweeping.register_gradients("numba", Recorder, declines)
