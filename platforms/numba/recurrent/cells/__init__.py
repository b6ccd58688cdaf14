"""The equations of each cell, over the vector layer."""

from nd.ops.recurrent.cells import Gru, Lstm, Rnn, Sru

from ..kernels.cell import CellKernel
from .gru import GruKernel
from .lstm import LstmKernel
from .rnn import RnnKernel
from .sru import SruKernel

KERNELS: dict[type, type[CellKernel]] = {Lstm: LstmKernel, Gru: GruKernel, Rnn: RnnKernel, Sru: SruKernel}

__all__ = ["KERNELS"]
