"""Loaded networks as streams, and saved as .nd and ONNX files."""

import numpy as np
import pytest

import nd
from tests.deeplearning4j import zips
from tests.deeplearning4j.zips import bidirectional, chain, convolution, dense, draw, recurrent, typed, zipped

pytestmark = pytest.mark.usefixtures("on_generic")

B, I, H, T = 2, 3, 5, 13
CELL, X = recurrent("GravesLSTM", I, H), draw(B, I, T)
MASK = (np.arange(B * T).reshape(B, T) % 5 != 0).astype("float64")
STEPWISE = {"0": typed("RnnToFeedForwardPreProcessor"), "1": typed("FeedForwardToRnnPreProcessor")}


def case(*layers, x=X, mask=None, **options):
    """A zip, its inputs, and its output as NumPy computes it."""
    inputs = dict(input=x) if mask is None else dict(input=x, input_mask=mask)
    y = layers[0].run(*inputs.values())
    for layer in layers[1:]:
        y = layer.run(y)
    return zipped(chain(*layers, **options)), {name: each.astype("float32") for name, each in inputs.items()}, y


CAUSAL = {
    "characters": case(CELL, recurrent("SimpleRnn", H, 4), dense(4, 6, "Softmax", "RnnOutputLayer")),
    "preprocessors": case(dense(I, I, "GELU"), CELL, preprocessors=STEPWISE),
    "convolutions": case(convolution(I, 4, 3, "Causal", d=2), convolution(4, I, 4, "Same"), CELL),
    "strict": case(convolution(I, H, 3, "Strict", s=2)),
    "words": case(zips.embedding(9, I, "EmbeddingSequenceLayer", False), CELL, x=zips.random.integers(0, 9, (B, T))),
    "scan": case(recurrent("LSTM", I, H, "Swish")),
    "masked": case(CELL, mask=MASK),
}
WHOLE = {
    "bidirectional": case(zips.graves_bidirectional(I, H), zips.pooling("PNORM"), dense(H, 4, "RationalTanh")),
    "strided": case(convolution(I, H, 3, "Same", s=2, d=2)),
    "last": case(zips.last_step(bidirectional(CELL, CELL, "MUL")), mask=MASK),
}


def loaded(name):
    contents, inputs, expected = (CAUSAL | WHOLE)[name]
    return nd.load(contents, masks=len(inputs) > 1), inputs, expected


def chunks(stream, inputs):
    for start, stop in [(0, 1), (1, 6), (6, T)]:
        yield stream.run({name: each[..., start:stop] for name, each in inputs.items()})["output"]


@pytest.mark.parametrize("name", CAUSAL)
def test_chunks_give_the_whole_sequence(name):
    model, inputs, expected = loaded(name)
    stream = model.stream(time={name: each.ndim - 1 for name, each in inputs.items()})
    found = np.concatenate([*chunks(stream, inputs), stream.flush()["output"]], 2)
    np.testing.assert_allclose(found, expected, atol=3e-6)


def test_a_stream_gives_the_last_step_so_far():
    contents, inputs, _ = case(zips.last_step(CELL))
    found = np.stack([*chunks(nd.load(contents).stream(time={"input": 2}), inputs)], 2)
    np.testing.assert_allclose(found, CELL.run(X)[:, :, [0, 5, -1]], atol=3e-6)


def test_a_stream_keeps_the_last_step_that_is_not_masked():
    contents, inputs, _ = case(zips.last_step(CELL), mask=MASK)
    stream = nd.load(contents, masks=True).stream(time={"input": 2, "input_mask": 1})
    _, *later = chunks(stream, inputs)
    for found, stop in zip(later, (6, T), strict=True):
        expected = zips.last_of(CELL.run(X, MASK)[..., :stop], MASK[:, :stop])
        np.testing.assert_allclose(found, expected, atol=3e-6)


def test_a_stream_names_the_layer_that_needs_the_whole_sequence():
    with pytest.raises(nd.UnsupportedError, match="layer0/lstmLayer"):
        loaded("bidirectional")[0].stream(time={"input": 2})


@pytest.mark.parametrize("name", CAUSAL | WHOLE)
def test_saved_files(name, tmp_path):
    model, inputs, expected = loaded(name)
    model.save(tmp_path / "model.nd")
    assert np.array_equal(nd.load(tmp_path / "model.nd").run(inputs)["output"], model.run(inputs)["output"])
    onnxruntime = pytest.importorskip("onnxruntime")
    model.save(tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(found, expected, atol=1e-5)
