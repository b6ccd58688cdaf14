"""Files saved by Keras give Keras's outputs."""

import json
import random

import h5py
import numpy as np
import pytest

import nd
from tests.keras.saving import assert_close, assert_loads, keras, layers, predict, randomise, save, sequential

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

# Whole, padded on the right, padded on the left, with holes, and empty.
LIVE = np.array([[1] * 7, [1, 1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1, 1], [0, 1, 0, 0, 1, 1, 0], [0] * 7], bool)
GENERATOR = np.random.default_rng(0)
DENSE = GENERATOR.normal(size=(5, 7, 4)).astype(np.float32)
X = DENSE * LIVE[..., None]
TOKENS = (GENERATOR.integers(1, 9, (5, 7)) * LIVE).astype(np.int32)

KINDS = ["LSTM", "GRU", "SimpleRNN"]
IN_CELLS = ["tanh", "sigmoid", "hard_sigmoid", "relu", "linear", "softsign", "softplus", "elu", "leaky_relu"]


def draw(choose, kind, **fixed):
    flags = ("use_bias", "return_sequences", "return_state", "go_backwards", "zero_output_for_mask")
    options = {name: choose([False, True]) for name in flags}
    options |= dict(units=choose([3, 6]), activation=choose(IN_CELLS), dropout=choose([0, 0.3]))
    options |= dict(recurrent_dropout=choose([0, 0.3]))
    if kind != "SimpleRNN":
        options["recurrent_activation"] = choose(["sigmoid", "hard_sigmoid", "softsign"])
    if kind == "GRU":
        options["reset_after"] = choose([False, True])
    return getattr(layers, kind)(**options | fixed)


def assert_layer_loads(layer, widths, masked, folder):
    """`widths` are those of the initial state, if one is given."""
    x, state = keras.Input((None, 4)), [keras.Input((width,)) for width in widths]
    outputs = layer(layers.Masking()(x) if masked else x, **(dict(initial_state=state) if state else {}))
    initial = [np.random.default_rng(at).normal(size=(5, width)).astype(np.float32) for at, width in enumerate(widths)]
    assert_loads(keras.Model([x, *state] if state else x, outputs), folder, X, *initial)


def widths_of(layer):
    return [layer.units] * (2 if isinstance(layer, layers.LSTM) else 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(16))
def test_recurrent_options(seed, kind, tmp_path):
    choose = random.Random(f"{seed} {kind}").choice
    fixed = dict(return_sequences=bool(seed & 1), go_backwards=bool(seed & 2), zero_output_for_mask=bool(seed & 4))
    layer = draw(choose, kind, **fixed)
    assert_layer_loads(layer, choose([[], widths_of(layer)]), seed < 8 or choose([False, True]), tmp_path)


@pytest.mark.parametrize("merge_mode", ["concat", "sum", "mul", "ave", None])
@pytest.mark.parametrize("seed", range(6))
def test_bidirectional_options(seed, merge_mode, tmp_path):
    choose = random.Random(f"{seed} {merge_mode}").choice
    common = dict(return_sequences=bool(seed & 1), return_state=choose([False, True]), units=3)
    kind = KINDS[seed % 3]
    forward = draw(choose, kind, go_backwards=False, **common)
    backward = choose([None, draw(choose, kind, go_backwards=True, **common)])
    layer = layers.Bidirectional(forward, merge_mode, backward_layer=backward)
    assert_layer_loads(layer, choose([[], widths_of(forward) * 2]), choose([False, True, True]), tmp_path)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_bidirectional_layer_is_one_op(kind, sequences, masked, tmp_path):
    layer = layers.Bidirectional(getattr(layers, kind)(3, return_sequences=sequences))
    model = assert_loads(sequential((None, 4), *[layers.Masking()] * masked, layer), tmp_path, X)
    assert sum(node.op.endswith("Layer") for node in model.nodes()) == 1


def test_unroll(tmp_path):
    assert_loads(sequential((7, 4), layers.Masking(), layers.GRU(2, unroll=True, return_sequences=True)), tmp_path, X)


def test_a_tagger_at_several_sizes(tmp_path):
    model = sequential(
        (None,),
        layers.Embedding(9, 4, mask_zero=True),
        layers.SpatialDropout1D(0.2),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
        layers.LayerNormalization(),
        layers.GRU(6, return_sequences=True),
        layers.TimeDistributed(layers.Dense(2, activation="softmax")),
        dtype="int32",
    )
    loaded = assert_loads(model, tmp_path, TOKENS)
    assert list(map(str, [*loaded.inputs.values(), *loaded.outputs.values()])) == ["int32[B, T]", "float32[B, T, 2]"]
    assert_close(loaded(TOKENS[3:4, :5]), predict(model, TOKENS[3:4, :5]))
    assert [loaded(empty)[0].shape for empty in (TOKENS[:0], TOKENS[:, :0])] == [(0, 7, 2), (5, 0, 2)]
    with pytest.raises(nd.Error, match="9"):
        loaded(np.full((1, 2), 9, np.int32))


BETWEEN = {
    "dense": lambda: layers.Dense(3, use_bias=False),
    "dropout": lambda: layers.Dropout(0.5),
    "activation": lambda: layers.Activation("softplus"),
    "masking": lambda: layers.Masking(0.5),
    "recurrent": lambda: layers.GRU(3, return_sequences=True),
    "backwards": lambda: layers.GRU(3, return_sequences=True, go_backwards=True),
    "bidirectional": lambda: layers.Bidirectional(layers.SimpleRNN(3, return_sequences=True), "sum"),
    "distributed": lambda: layers.TimeDistributed(layers.Dense(3)),
    "nested": lambda: sequential((None, 4), layers.Dense(3), layers.BatchNormalization(), layers.Dense(3)),
    "valid": lambda: layers.Conv1D(6, 3, strides=2, activation="relu"),
    "same": lambda: layers.Conv1D(6, 4, strides=3, padding="same", groups=2),
    "dilated": lambda: layers.Conv1D(3, 2, dilation_rate=3, padding="same", use_bias=False),
    "causal": lambda: layers.Conv1D(3, 3, dilation_rate=2, padding="causal"),
    "channels first": lambda: layers.Conv1D(3, 2, data_format="channels_first"),
    "batch": lambda: layers.BatchNormalization(),
    "batch, no gain": lambda: layers.BatchNormalization(axis=1, scale=False, epsilon=0.1),
    "layer": lambda: layers.LayerNormalization(center=False),
    "layer, two axes": lambda: layers.LayerNormalization(axis=[1, 2]),
    "layer, rms": lambda: layers.LayerNormalization(rms_scaling=True),
    "group": lambda: layers.GroupNormalization(2),
    "instance": lambda: layers.GroupNormalization(-1, axis=1),
    "rms": lambda: layers.RMSNormalization(),
    "unit": lambda: layers.UnitNormalization(),
    "adapted": lambda: layers.Normalization(),
    "given": lambda: layers.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1], invert=True),
    "scalar": lambda: layers.Normalization(axis=None, mean=0.5, variance=2.0),
}


@pytest.mark.filterwarnings("ignore:You passed `rms_scaling")
@pytest.mark.parametrize("name", BETWEEN)
def test_each_layer_and_what_it_does_with_a_mask(name, tmp_path):
    stack = layers.Masking(), BETWEEN[name](), layers.LSTM(2, return_sequences=True)
    assert_loads(sequential((7, 4), *stack), tmp_path, X)


def test_activations(tmp_path):
    names = [*IN_CELLS, "relu6", "celu", "selu", "gelu", "silu", "hard_silu", "mish", "hard_tanh", "log_sigmoid"]
    x = keras.Input((None, 4))
    outputs = [layers.Activation(name)(x) for name in [*names, "softmax", "log_softmax", "exponential"]]
    assert_loads(keras.Model(x, outputs), tmp_path, 4 * DENSE)


@pytest.mark.parametrize("mask_zero", [False, True])
def test_a_recurrent_layer_for_each_word(mask_zero, tmp_path):
    stack = layers.Embedding(9, 4, mask_zero=mask_zero), layers.TimeDistributed(layers.LSTM(3))
    assert_loads(sequential((2, None), *stack, dtype="int32"), tmp_path, np.stack([TOKENS, TOKENS[::-1]], 1))


def test_an_encoder_and_decoder_with_shared_and_nested_layers(tmp_path):
    source, target = (keras.Input((None,), dtype="int32", name=name) for name in ("source", "target"))
    embedding, inner = layers.Embedding(9, 4, mask_zero=True), keras.Input((None, 3))
    frozen = layers.Dense(3, trainable=False)
    head = keras.Model(inner, layers.Dense(3)(layers.BatchNormalization()(frozen(inner))), name="head")
    _, *state = layers.LSTM(3, return_state=True, name="encoder")(embedding(source))
    decoded = layers.LSTM(3, return_sequences=True)(embedding(target), initial_state=state)
    model = keras.Model([source, target], dict(scores=head(head(decoded)), code=state[1]))
    loaded = assert_loads(model, tmp_path, TOKENS, TOKENS[::-1, :4].copy())
    assert [*loaded.inputs, *loaded.outputs] == ["source", "target", "code", "scores"]


def test_a_layer_shared_between_nested_models(tmp_path):
    shared = layers.Dense(4)
    assert_loads(sequential((7, 4), sequential((7, 4), shared), sequential((7, 4), shared)), tmp_path, X)


@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize("sequences", [False, True])
def test_a_given_mask_with_an_initial_state(sequences, both, tmp_path):
    x, mask, h = keras.Input((None, 4)), keras.Input((None,), dtype="bool"), keras.Input((3,))
    layer = layers.GRU(3, return_sequences=sequences, return_state=True)
    outputs = (layers.Bidirectional(layer) if both else layer)(x, mask=mask, initial_state=[h] * (1 + both))
    assert_loads(keras.Model([x, mask, h], outputs), tmp_path, DENSE, LIVE, DENSE[:, 0, :3].copy())


def test_a_mask_computed_in_the_model(tmp_path):
    x = keras.Input((None, 4))
    mask = keras.ops.any(keras.ops.not_equal(x, 0.0), axis=-1)
    model = randomise(keras.Model(x, layers.GRU(3, return_sequences=True)(x, mask=mask)))
    assert_close(nd.load(save(model, tmp_path / "model.keras"))(X), predict(model, X))


def test_stateful_layers_stream(tmp_path):
    model = keras.Sequential([keras.Input(batch_shape=(5, None, 4)), layers.Masking()])
    model.add(layers.LSTM(3, stateful=True, return_sequences=True, name="first"))
    model.add(layers.Bidirectional(layers.GRU(2, stateful=True, name="second"), name="both"))
    loaded = nd.load(save(randomise(model), tmp_path / "model.keras"))
    name, *states = loaded.inputs
    assert states == ["first_h", "first_c", "forward_second_h", "backward_second_h"]
    stream = loaded.stream({state: f"{state}_next" for state in states})
    for chunk in (X[:, :3], X[:, 3:4], X[:, 4:]):
        assert_close([stream.run({name: chunk})["both"]], predict(model, chunk))


def as_saved_by(version, path, change=lambda config: None):
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        change(config["config"])
        file.attrs.update(keras_version=version, model_config=json.dumps(config))
    return nd.load(path)


def cell_u(**options):
    model = sequential((None, 1), layers.Masking(9.0), layers.LSTM(1, return_sequences=True, **options))
    model.set_weights([np.ones((1, 4)), np.zeros((1, 4)), np.zeros(4)])
    return model


def test_a_masked_step_repeats_the_last_output(tmp_path):
    (h,) = nd.load(save(cell_u(), tmp_path / "u.keras"))([[[1], [2], [9]]])
    assert h.ravel() == pytest.approx([0.369606, 0.767664, 0.767664], abs=1e-5)


@pytest.mark.parametrize("version, expected", [("2.2.4-tf", 0.341431), ("3.0.0", 0.312116)])
def test_hard_sigmoid_has_the_slope_of_the_keras_that_saved_it(version, expected, tmp_path):
    model = as_saved_by(version, save(cell_u(recurrent_activation="hard_sigmoid"), tmp_path / "u.h5"))
    assert model([[[1]]])[0].item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("reset_after, expected", [(True, 0.880797), (False, 0.952574)])
def test_where_a_gru_resets(reset_after, expected, tmp_path):
    x, h = keras.Input((None, 1)), keras.Input((1,))
    model = keras.Model([x, h], layers.GRU(1, reset_after=reset_after)(x, initial_state=h))
    rows = np.array([[0.0, 0, 0], [0, 0, 1]])
    model.set_weights([rows[:1], rows[1:], rows if reset_after else rows[1]])
    assert nd.load(save(model, tmp_path / "gru.keras"))([[[0]]], [[1]])[0].item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["recurrent", "backwards", "bidirectional", "distributed"])
@pytest.mark.parametrize("version", ["2.15.0", "3.15.1"])
def test_before_keras_3_16_a_mask_outlives_a_recurrent_layer(version, name, tmp_path):
    middle = BETWEEN[name]()
    middle.supports_masking = True
    model = randomise(sequential((7, 4), layers.Masking(), middle, layers.LSTM(2, return_sequences=True)))
    assert_close(as_saved_by(version, save(model, tmp_path / "model.h5"))(X), predict(model, X))


@pytest.mark.parametrize("keywords", [{}, {"mask": ["live", 0, 0]}])
def test_keras_2_applies_a_mask_beside_an_initial_state(keywords, tmp_path):
    x, h = keras.Input((None, 4)), keras.Input((3,), name="h")
    live = keras.Input((None,), dtype="bool", name="live")
    y = layers.GRU(3, name="gru")(layers.Masking(name="masked")(x), initial_state=h, mask=live)
    model = randomise(keras.Model([x, h, live], y))

    def change(config):
        (gru,) = (layer for layer in config["layers"] if layer["name"] == "gru")
        gru["inbound_nodes"] = [[["masked", 0, 0, keywords], ["h", 0, 0, keywords]]]

    inputs = DENSE if keywords else X, DENSE[:, 0, :3].copy(), LIVE
    assert_close(as_saved_by("2.15.0", save(model, tmp_path / "model.h5"), change)(*inputs), predict(model, *inputs))


def test_the_spellings_of_keras_2(tmp_path):
    """Nodes are lists, a state is one more input, a backward layer is implied, and time may come first."""
    x, h = keras.Input((None, 4), name="x"), keras.Input((3,), name="h")
    first = layers.GRU(3, return_sequences=True, name="first")(x, initial_state=h)
    second = layers.Bidirectional(layers.LSTM(2, return_sequences=True), name="second")(first)
    model = randomise(keras.Model([x, h], second))

    def change(config):
        named = {layer["name"]: layer for layer in config["layers"]}
        named["first"]["inbound_nodes"] = [[["x", 0, 0, {}], ["h", 0, 0, {}]]]
        named["second"]["inbound_nodes"] = [[["first", 0, 0, {"constants": None}]]]
        del named["second"]["config"]["backward_layer"]
        named["first"]["config"]["time_major"] = named["second"]["config"]["layer"]["config"]["time_major"] = True
        for name in "xh":
            named[name]["config"]["batch_input_shape"] = named[name]["config"].pop("batch_shape")

    (found,) = as_saved_by("2.15.0", save(model, tmp_path / "model.h5"), change)(X.swapaxes(0, 1), DENSE[:, 0, :3])
    assert_close([found.swapaxes(0, 1)], predict(model, X, DENSE[:, 0, :3]))
