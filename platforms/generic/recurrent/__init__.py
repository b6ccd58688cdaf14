"""Every recurrent op in NumPy, by interpreting the terms of its step."""

from nd.call import Call
from nd.ops.cells.scanning import CellScan, recurrences_of
from nd.ops.recurrent.recurrence import RecurrentOp
from nd.platforms.engines import EngineCall, float_dtype, register_gradients, register_kernel

from .engine import NumpyEngine


def _prepare(call: Call) -> EngineCall:
    recurrences = recurrences_of(call)
    return EngineCall(call, recurrences, NumpyEngine(recurrences, float_dtype(call, recurrences[0])))


for _op in (RecurrentOp, CellScan):
    register_kernel(_op, "generic", _prepare)
register_gradients([RecurrentOp, CellScan], "generic", _prepare)
