"""Fused, explicitly vectorised kernels, compiled by LLVM for this CPU and cached on disk."""

from nd.ops.cells.scanning import CellScan
from nd.ops.recurrent.recurrence import RecurrentOp
from nd.platforms.engines import register_gradients

from . import tensor
from .recurrent.launch.inference import declines
from .recurrent.launch.training import prepare_training

__all__ = ["tensor"]

register_gradients([RecurrentOp, CellScan], "numba", prepare_training, declines)
