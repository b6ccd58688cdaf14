"""Converting to and from Keras's layout."""

import numpy as np
import pytest

import nd
from nd.interop.weights import convert
from tests.keras.saving import assert_close, layers, predict, randomise, sequential

X = np.random.default_rng(0).normal(size=(3, 5, 4)).astype(np.float32)


@pytest.mark.parametrize("through", ["nd", "onnx"])
@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize(
    "kind, cell, options",
    [("LSTM", "lstm", {}), ("SimpleRNN", "rnn", {}), *(("GRU", "gru", dict(reset_after=r)) for r in (False, True))],
)
def test_there_and_back(kind, cell, options, both, through):
    layer = getattr(layers, kind)(6, return_sequences=True, **options)
    model = randomise(sequential((None, 4), layers.Bidirectional(layer) if both else layer))
    converted = convert(cell, model.get_weights(), source="keras", target=through)
    weights = convert(cell, converted, source=through)
    made = nd.execute(
        f"{cell}Layer", [X], **weights, **options, layout="nts", direction="concat" if both else "forward"
    )
    assert_close([made.h], predict(model, X))
    back = convert(cell, converted, source=through, target="keras", **options)
    np.testing.assert_equal(list(back.values()), model.get_weights())
