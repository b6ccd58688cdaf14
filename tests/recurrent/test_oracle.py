"""The derived cells and gradients against the hand-written ones of `oracle`."""

import numpy as np
import pytest

import nd
from nd._core.declaration import attribute_fields, input_names
from nd.call import solve, spec_of
from nd.ops.recurrent.recurrence import sweeps_of
from nd.platforms.engines import EngineCall
from tests.recurrent import calls
from tests.recurrent.calls import H, assert_close, gradients_for, layer
from tests.recurrent.oracle.engine import NumpyEngine

CALLS = [
    *calls.forward_calls().items(),
    *(("lstmLayer", calls.every_lstm_option(coupled)) for coupled in (False, True)),
    ("lstmLayer", layer("lstmLayer") | calls.draw(gateGain=4 * H)),
    ("lstmLayer", layer("lstmLayer") | calls.draw(cellGain=H)),
    ("gruLayer", layer("gruLayer", direction="reverse") | dict(reset_after=False, seqLen=calls.LENGTHS)),
    *(("gruLayer", layer("gruLayer") | calls.activation("candidate", name)) for name in calls.ACTIVATIONS),
]


@pytest.mark.parametrize(("op", "keywords"), CALLS, ids=[op for op, _ in CALLS])
def test_outputs_and_gradients(op, keywords, platform):
    declared = nd.registry[op]
    attributes = {name: value for name, value in keywords.items() if name in attribute_fields(declared)}
    inputs = [np.asarray(keywords[name]) if name in keywords else None for name in input_names(declared)]
    call = solve(declared(**attributes), [None if each is None else spec_of(each) for each in inputs])
    sweeps = sweeps_of(call)
    expected, oracle_backward = EngineCall(call, sweeps, NumpyEngine(sweeps, np.dtype("float64"))).vjp(*inputs)

    outputs, backward = nd.vjp(op, inputs, platform=platform, **attributes)
    assert_close(outputs, expected)
    assert_close(nd.execute(op, inputs, platform=platform, **attributes), expected)
    given = gradients_for(outputs)
    pairs = [pair for pair in zip(backward(given), oracle_backward(*given), strict=True) if pair[1] is not None]
    assert_close(*zip(*pairs, strict=True), tolerance=1e-11)
