"""What a platform supplies to run every recurrent op."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from nd._core import plugins
from nd.call import Call
from nd.ops.recurrent.backward import Saved
from nd.ops.recurrent.recurrence import RecurrentOp, Sweep, sweeps_of

from .engines import Engine, EngineCall, Tape, float_dtype, register_gradients, register_kernel

__all__ = ["Engine", "EngineMaker", "Saved", "Tape", "register"]

EngineMaker: TypeAlias = Callable[[Sequence[Sweep], np.dtype[Any]], Engine]
"""Takes the sweeps, and the float dtype of the call."""


def register(
    platform: str,
    make_engine: EngineMaker,
    declines: Callable[[Call], str | None] = lambda _: None,
    declines_gradient: Callable[[Call], str | None] | None = None,
) -> None:
    """Give a platform a kernel and a gradient for every recurrent op, and a kernel for each of their backward ops.

    `declines_gradient` takes the place of `declines` for the last two. Both are given the forward call.
    """

    def prepare(call: Call) -> EngineCall:
        sweeps = sweeps_of(call)
        engine = make_engine(sweeps, float_dtype(call, sweeps[0]))
        return EngineCall(attrs.evolve(call, wrt=None), sweeps, engine)  # a Tape is promised every gradient's array

    plugins.load_built_in_platform(platform)
    register_kernel(RecurrentOp, platform, prepare, declines)
    register_gradients([RecurrentOp], platform, prepare, declines_gradient or declines)
