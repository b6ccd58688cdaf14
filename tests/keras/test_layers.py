"""Every layer and operation gives Keras's outputs, alone and in whole models."""

import numpy as np
import pytest

import nd
from tests.keras.saving import assert_close, keras, layers, predict, randomise, save

# isort: split
from tests.keras.catalogue import CATALOGUE, X, cells, operations
from tests.keras.tutorials import TUTORIALS, crnn_for_ocr, transformer_classifier
from tests.saving.exporting import assert_exports
from tests.saving.reloading import assert_survives_saving
from tests.upstream import SHARED

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")


def assert_gives(loaded, arrays, expected):
    found = loaded.run(inputs := dict(zip(loaded.inputs, arrays, strict=True)))
    assert_survives_saving(loaded, inputs)
    assert_exports(loaded, inputs)
    assert sorted(loaded.outputs) == sorted(expected)
    for name, theirs in expected.items():
        tolerance = 1e-5 * max(1, np.nanmax(np.abs(theirs.astype(float))))
        np.testing.assert_allclose(found[name], theirs, rtol=0, atol=tolerance, err_msg=name, strict=True)


def built(build):
    inputs, outputs, arrays = build()
    model = randomise(keras.Model(inputs, outputs))
    return model, arrays, dict(zip(sorted(outputs), predict(model, *arrays), strict=True))


@pytest.mark.parametrize("build", CATALOGUE, ids=lambda build: build.__name__)
def test_layers_side_by_side(build, tmp_path):
    model, arrays, expected = built(build)
    # The formats differ in where the weights of inner layers lie, and in how they mark an operation.
    for suffix in ("keras", "h5") if build in (cells, operations) else ("keras",):
        with nd.use("generic"):
            assert_gives(nd.load(save(model, tmp_path / f"model.{suffix}")), arrays, expected)


@pytest.mark.parametrize("build", TUTORIALS, ids=lambda build: build.__name__)
def test_tutorials(build, tmp_path):
    model, arrays, expected = built(build)
    loaded = nd.load(save(model, tmp_path / "model.h5"))
    assert_gives(loaded, arrays, expected)
    if build in (crnn_for_ocr, transformer_classifier):
        assert_close(loaded(arrays[0][1:4, :-1]), predict(model, arrays[0][1:4, :-1]))


@pytest.mark.parametrize(
    "name",
    [
        *(f"2.15.0/{name}" for name in ("merges.h5", "attentions.keras", "cells.keras", "operations.h5")),
        *("3.3.3/merges.keras", "3.8.0/attentions.keras"),
    ],
)
def test_files_of_earlier_versions(name):
    """These hold models of the catalogue, with the outputs of the Keras that saved them."""
    path = SHARED / "keras_versions" / name
    if not path.exists():
        pytest.skip(f"../shared/keras_versions/{name} is absent")
    figures = np.load(path.with_suffix(".npz"))
    arrays = [figures[key] for key in sorted(figures) if key[0] == "x"]
    with nd.use("generic"):
        assert_gives(nd.load(path), arrays, {key[1:]: figures[key] for key in figures if key[0] == "y"})


def test_stacked_cells_stream(tmp_path):
    stack = layers.RNN([layers.LSTMCell(3), layers.GRUCell(2)], return_sequences=True, name="rnn")
    model = randomise(keras.Sequential([keras.Input(batch_shape=(5, None, 4)), stack]))
    (whole,) = predict(model, X)
    stack.stateful = True
    loaded = nd.load(save(model, tmp_path / "model.keras"))
    name, *states = loaded.inputs
    assert states == ["rnn_0_h", "rnn_0_c", "rnn_1_h"]
    stream = loaded.stream({state: f"{state}_next" for state in states})
    assert_close([stream.run({name: chunk})["rnn"] for chunk in (X[:, :3], X[:, 3:])], [whole[:, :3], whole[:, 3:]])
