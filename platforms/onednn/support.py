"""Which calls oneDNN can compute. It is decided from the Sweeps, so it holds for every recurrent op."""

from collections.abc import Iterator

import attrs
import numpy as np

from nd.call import Call
from nd.errors import UnsupportedError
from nd.ops.recurrent.activations import SIGMOID, TANH, Activation, Function
from nd.ops.recurrent.cells import Gru, Lstm, Rnn, Sru
from nd.ops.recurrent.precision import LARGEST_CODE, Precision
from nd.ops.recurrent.recurrence import Sweep, sweeps_of
from nd.shapes import Spec

from .handles import Scales
from .library import library
from .operands import eltwise, problem_of
from .primitives import backward_pass, forward_pass

MOST_WEIGHT_BITS = 7
"""The widest int8 weights that are safe. Without VNNI, oneDNN sums two products in 16 bits, and saturates silently."""

MOST_INT8_FEATURES = (2**31 - 1) // (LARGEST_CODE * 2 ** (MOST_WEIGHT_BITS - 1))
MOST_ELEMENTS = 2**31 - 1

_LEAST_FLOAT32 = float(np.finfo(np.float32).tiny)
_ANY_SIZE = 12  # stands for a named size, and splits evenly into the gates of any cell


def declines(call: Call, training: bool = False) -> str | None:
    """Why oneDNN cannot run the call, or its gradient if `training`. None if it can."""
    specs = [spec for spec in (*call.inputs, *call.outputs.values()) if spec]
    if any(spec.dtype == np.float64 for spec in call.outputs.values()):
        return "oneDNN does not compute in float64"
    if getattr(call.op, "weight_bits", 0) > MOST_WEIGHT_BITS:
        return f"oneDNN's sums can saturate with weight_bits above {MOST_WEIGHT_BITS}"
    sweeps = sweeps_of(_with_sizes(call))
    if lacking := dict.fromkeys(feature for sweep in sweeps for feature in _lacking(sweep, training)):
        return f"oneDNN has no {', no '.join(lacking)}"
    try:
        library()
        if all(spec.is_concrete for spec in specs):
            for sweep in sweeps:
                _try_sizes(sweep, training)
    except UnsupportedError as error:
        return str(error)
    return None


def _lacking(sweep: Sweep, training: bool) -> Iterator[str]:
    """The features of this sweep that oneDNN lacks."""
    cell = sweep.cell
    if isinstance(cell, Sru):
        yield "SRU"
        return
    features = {
        "cell that takes the gates' sums in place of weights": not (any(sweep.Wx) and any(sweep.Wr)),
        "per-row lengths": sweep.lengths,
        "mask": sweep.mask or sweep.recurrent_mask,
        "resets": sweep.resets,
        "dynamic quantisation": sweep.Wx_coding,
        "clipping": cell.gate_clip or (isinstance(cell, Lstm) and (cell.cell_clip or cell.projection_clip)),
        "coupled gates": isinstance(cell, Lstm) and cell.coupled,
        "layer normalisation": any(sweep.gate_gain) or sweep.cell_gain,
        "output of each step's gates or cell state": (sweep.c and sweep.x.shape[0] != 1)
        or sweep.squashed
        or any(sweep.gates),
        f"weight_precision={sweep.weight_precision.value!r}": sweep.weight_precision is not Precision.FULL,
    }
    yield from (feature for feature, wanted in features.items() if wanted)
    if isinstance(cell, Rnn):
        yield from _lacking_activation(cell.candidate, training)
    elif (cell.gate, cell.candidate, TANH if isinstance(cell, Gru) else cell.output) != (SIGMOID, TANH, TANH):
        yield "activations other than sigmoid for the gates and tanh for the rest"


def _lacking_activation(activation: Activation, training: bool) -> Iterator[str]:
    """What oneDNN lacks for a plain RNN's activation. Its one function for both relus differs at NaN and at 0."""
    is_leaky = activation.function is Function.LEAKY_RELU
    if activation.function is Function.RELU or (is_leaky and abs(activation.alpha) < _LEAST_FLOAT32):
        yield "relu that keeps NaN: it gives 0"
    elif eltwise(activation) is None:
        yield f"activation {activation.function.value!r}"
    elif is_leaky and training:
        yield "gradient of leaky_relu whose slope at 0 is 1"


def _try_sizes(sweep: Sweep, training: bool) -> None:
    """Raise UnsupportedError unless there is a primitive for these sizes. Only the library knows all its gaps."""
    (T, B, I), H, P = sweep.x.shape, sweep.units, sweep.h_width
    if 0 in (I, H, P):
        raise UnsupportedError("oneDNN has no layer of width 0")
    if max((T + 1) * B * max(I, 4 * H, P), max(I, P) * 4 * H) > MOST_ELEMENTS:
        raise UnsupportedError(f"oneDNN's buffers for these sizes could pass {MOST_ELEMENTS} elements")
    if sweep.coding and I + P > MOST_INT8_FEATURES:
        raise UnsupportedError(f"oneDNN's 32-bit sums can overflow with more than {MOST_INT8_FEATURES} features")
    if T and B:
        problem = problem_of(sweep)
        if sweep.coding:
            problem = problem._replace(scales=Scales(1.0, 0.0, np.ones(4 * H, np.float32).tobytes()))
        with library().threads(problem.threads):
            _ = backward_pass(problem) if training else forward_pass(problem, False)


def _with_sizes(call: Call) -> Call:
    def sized(spec: Spec) -> Spec:
        return Spec(spec.dtype, [size if isinstance(size, int) else _ANY_SIZE for size in spec.shape])

    outputs = {name: sized(spec) for name, spec in call.outputs.items()}
    return attrs.evolve(call, inputs=tuple(spec and sized(spec) for spec in call.inputs), outputs=outputs)
