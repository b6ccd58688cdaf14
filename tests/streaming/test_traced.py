"""Traced and Keras models in uneven chunks give their whole runs, or are refused by node."""

import numpy as np
import pytest

import nd
from tests.core.conftest import own_declarations  # noqa: F401
from tests.saving.reloading import saved
from tests.streaming.chunking import assert_streams

random, ops = np.random.default_rng(0), nd.ops
SPEC, TIME = nd.Spec("float32", ("T", "B", 4)), {"x": 0}


def floats(*shape):
    return random.standard_normal(shape, np.float32) / 2


X, W, WIDE, FILTERS = floats(17, 2, 4), floats(4, 4), floats(8, 16), floats(4, 4, 3)


def later(x):
    """Two steps ahead, so that what follows starts late and ends in the flush."""
    return ops.Pad(x, [-2, 2], np.float32(0.5), [0])[0]


def zeros(x):
    return ops.ConstantOfShape([x.shape[1], 4])[0]


def step(h, x):
    return (h := np.tanh(x + h @ W)), h * x


def along_features(x):
    columns = np.transpose(x, (2, 0, 1))
    return np.transpose(nd.scan(lambda h, x: (np.tanh(h + x), h), 0 * columns[0], columns, reverse=True)[1], (1, 2, 0))


def as_image(x):
    return np.transpose(x, (1, 2, 0))[..., None]


CASES = {
    "scan": (lambda x: nd.scan(step, zeros(x), x), [None, 0]),
    "scan that starts late": (lambda x: nd.scan(step, zeros(x) + 1, later(x)), [None, 0]),
    "scan along another axis": (lambda x: [along_features(later(x))], [0]),
    "lstmLayer": (lambda x: ops.lstmLayer(later(x), WIDE[:4], WIDE[4:], outputs=["h", "cL", "c"]), [0, None, 0]),
    "gru": (lambda x: ops.gru(later(x), zeros(x) + 1, WIDE[:4, :12], WIDE[4:, :12], WIDE[0, :12]), [0]),
    "lstmBlock": (lambda x: ops.lstmBlock(1, x, zeros(x), zeros(x), WIDE, *W[:3], WIDE[0]), [0] * 7),
    "sru": (lambda x: ops.sru(np.transpose(later(x), (1, 2, 0)), WIDE.T[:12, :4], WIDE[0, :8], zeros(x)), [2, 2]),
    "static_rnn": (lambda x: ops.static_rnn(later(x), W, W.T, WIDE[0, :8]), [0, None]),
    "last steps": (lambda x: [later(x)[-1], np.cumsum(x, 0)[-3:-1]], [None, None]),
    "reflection of a short sequence": (lambda x: ops.Pad(x[6::4], [5, 4], None, [0], mode="reflect"), [0]),
    "transposed convolution that waits for its end": (
        lambda x: ops.ConvTranspose(np.transpose(x, (1, 2, 0)), FILTERS[:, :3, :1], strides=[2]),
        [2],
    ),
    "fixed steps at both ends": (lambda x: [np.concatenate([zeros(x)[None] + 2, x, zeros(x)[None] - 1])], [0]),
    "pre-emphasis": (lambda x: [np.concatenate([x[0][None], x[1:] - 0.9 * x[:-1]])], [0]),
    "copies of both ends": (lambda x: [np.concatenate([np.tile(x[:1], (2, 1, 1)), x[:1], x, x[-1:], x[-1:]])], [0]),
    "the next step": (lambda x: [np.concatenate([x[1:], x[-1:]]) - x], [0]),
    "first steps before another sequence": (lambda x: [np.concatenate([x[:1], x[:1], later(x)[2:]])], [0]),
    "pixel shuffle": (lambda x: ops.DepthToSpace(as_image(later(x)), blocksize=2, mode="crd"), [2]),
    "its inverse": (lambda x: ops.SpaceToDepth(np.transpose(as_image(x[1:]), (0, 3, 2, 1)), blocksize=2), [2]),
    "resizing to a size": (lambda x: ops.Resize(as_image(x), None, None, [x.shape[1], 4, x.shape[0], 3]), [2]),
    "attention over features": (lambda x: [nd.math.softmax(x[..., None] @ x[..., None, :]) @ W], [0]),
}


@pytest.mark.parametrize(("function", "axes"), CASES.values(), ids=CASES)
def test_chunks_give_what_the_function_does_on_whole_arrays(function, axes):
    with nd.use("generic"):
        stream = nd.trace(lambda x: list(function(x)), SPEC).stream(time=TIME)
        assert_streams(stream, {"x": X}, TIME, list(function(X)), axes)
        assert stream.join() == range(2, 3)


@pytest.mark.parametrize("name", ["pre-emphasis", "copies of both ends", "the next step"])
def test_a_single_step_is_both_ends(name):
    function, axes = CASES[name]
    with nd.use("generic"):
        assert_streams(nd.trace(function, SPEC).stream(time=TIME), {"x": X[:1]}, TIME, function(X[:1]), axes)


@pytest.mark.usefixtures("own_declarations")
def test_a_users_op_streams_by_its_definition():
    class Opaque:
        def signature(self, T, B, I):
            return dict(x=nd.Float[T, B, I]), dict(y=nd.Float[T, B, I])

    @nd.op("earlierSum")
    class EarlierSum(Opaque):
        def define(self, x):
            return np.cumsum(ops.Pad(x, [1, -1], None, [0])[0], 0)

    assert_streams(
        nd.trace(lambda x: ops.earlierSum(x)[0], SPEC).stream(time=TIME), {"x": X}, TIME, [X.cumsum(0) - X], [0]
    )
    nd.op("opaque")(Opaque)
    with pytest.raises(nd.UnsupportedError, match=r"node 'opaque.*has no definition"):
        nd.trace(lambda x: ops.opaque(x)[0], SPEC).stream(time=TIME)


def test_a_sum_over_time_may_be_fed_back():
    model = nd.trace(lambda x, total: {"y": x, "sum": total + later(x).sum(0)}, SPEC, nd.Spec("float32", ("B", 4)))
    assert_streams(model.stream({"total": "sum"}, time=TIME), {"x": X}, TIME, [X, later(X).sum(0)], [0, None])


REFUSED = {
    "Softmax.*needs the whole sequence": lambda x: ops.Softmax(x, axis=0),
    "ReduceMean.*reduces over time": lambda x: x - x.mean(0),
    "ReduceSum.*reduces over time": lambda x: x.sum(0),
    "rnnLayer.*direction='reverse'": lambda x: ops.rnnLayer(x, W, W, direction="reverse").h,
    "rnnLayer.*only the end of the sequence": lambda x: x + ops.rnnLayer(x, W, W).hL,
    "rnnLayer.*lengths of whole rows": lambda x: ops.rnnLayer(x, W, W, seqLen=ops.Expand([1], [x.shape[1]])).h,
    "scan.*backward": lambda x: nd.scan(step, zeros(x), x, reverse=True)[1],
    "Slice.*backward": lambda x: x[::-1],
    "Slice.*fixed part": lambda x: x - x[:1],
    "CumSum.*backward": lambda x: ops.CumSum(x, 0, reverse=True),
    "Concat.*one sequence after another": lambda x: np.concatenate([x, -x]),
    "Pad.*each end": lambda x: ops.Pad(x, [1, 0], None, [0], mode="wrap"),
    "Div.*length of the whole sequence as a number": lambda x: x / x.shape[0],
    "MatMul.*needs the whole sequence": lambda x: x[:, 0] @ x[:, 0].T,
    "Conv.*padding that depends": lambda x: ops.Conv(
        np.transpose(x, (1, 2, 0)), FILTERS, strides=[2], auto_pad="same_upper"
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_needs_the_whole_sequence_is_refused_by_node(message):
    model = nd.trace(REFUSED[message], SPEC)
    with pytest.raises(nd.UnsupportedError, match=f"node '{message}"):
        model.stream(time=TIME)


@pytest.mark.parametrize(
    ("time", "message"),
    [({}, "time is empty"), ({"z": 0}, "no input named 'z'"), ({"x": 3}, "number of an axis"), (0, "expected a dict")],
)
def test_a_bad_argument_is_refused(time, message):
    with pytest.raises(nd.ArgumentError, match=message):
        nd.trace(lambda x: -x, SPEC).stream(time=time)


def test_a_flush_refuses_a_length_that_the_model_does_not_take():
    stream = nd.trace(lambda x: np.transpose(x, (1, 0, 2)).reshape(x.shape[1], -1, 12), SPEC).stream(time=TIME)
    assert stream.run({"x": X[:4]})["output"].shape == (2, 1, 12)
    with pytest.raises(nd.ShapeError, match="has had 4 steps, and node 'Reshape"):
        stream.flush()
    np.testing.assert_array_equal(stream.run({"x": X[4:6]})["output"], X[3:6].transpose(1, 0, 2).reshape(2, 1, 12))


@pytest.mark.parametrize("steps", [None, 18])
def test_keras(steps, tmp_path):
    from tests.keras.saving import layers, predict, randomise, save, sequential

    stack = (
        layers.Conv1D(5, 3, padding="causal", dilation_rate=2, activation="relu"),
        layers.MaxPooling1D(2),
        layers.GRU(6, return_sequences=True),
        layers.UpSampling1D(2),
        layers.SeparableConv1D(4, 3, padding="same"),
        layers.BatchNormalization(),
        layers.Conv1DTranspose(3, 3, strides=2, padding="same"),
        layers.LayerNormalization(),
        layers.TimeDistributed(layers.Dense(2, activation="softmax")),
    )
    network, x = randomise(sequential((steps, 4), *stack)), floats(3, 18, 4)
    model = nd.load(save(network, tmp_path / "model.keras"))
    time = dict.fromkeys(model.inputs, 1)
    with nd.use("generic"):
        assert_streams(model.stream(time=time), dict.fromkeys(model.inputs, x), time, predict(network, x), [1])


@pytest.mark.filterwarnings("ignore:Layer .* does not support masking")
@pytest.mark.parametrize(("steps", "zeros"), [(None, False), (None, True), (17, False)])
def test_a_keras_model_with_a_mask(steps, zeros, tmp_path):
    from tests.keras.saving import keras, predict, randomise, save

    layers, ids = keras.layers, keras.Input((steps,), dtype="int32")
    embedded = layers.Embedding(7, 4, mask_zero=True)(ids)
    mask = keras.ops.not_equal(ids, 0)
    cells = [layers.LSTMCell(5), layers.GRUCell(6)]
    every = layers.RNN(cells, return_sequences=True, zero_output_for_mask=zeros)(embedded, mask=mask)
    last, _, c = layers.LSTM(3, return_state=True, zero_output_for_mask=zeros)(every, mask=mask)
    network = randomise(keras.Model(ids, [layers.Conv1D(2, 3, padding="same")(every), last, c]))
    x = np.random.default_rng(0).integers(1, 7, (3, 17), np.int32)
    x[0, :4] = x[1, 3:9] = x[1, 12] = x[2, 11:] = 0
    model = nd.load(saved(nd.load(save(network, tmp_path / "model.keras"))))
    time = dict.fromkeys(model.inputs, 1)
    with nd.use("generic"):
        stream = model.stream(time=time)
        assert_streams(stream, dict.fromkeys(time, x), time, predict(network, x), [1, None, None])
    assert stream.rows == 3
