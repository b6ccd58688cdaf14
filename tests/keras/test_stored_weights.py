"""Every layer gets its own weights, whatever was frozen, shared or renamed, and however the file names them."""

import io
import json
import re

import h5py
import numpy as np
import pytest

import nd
from tests.keras.saving import assert_close, assert_loads, keras, layers, predict, randomise, rewrite, save
from tests.upstream import SHARED

X = np.random.default_rng(0).standard_normal((3, 5, 4), np.float32)


def chain(*stack, **options):
    x = y = keras.Input(X.shape[1:])
    for layer in stack:
        y = layer(y)
    return keras.Model(x, y, **options)


def dense(name=None, **options):
    """All have one shape, so that only the values can show a mix-up."""
    return layers.Dense(4, "tanh", name=name, **options)


def both(name=None):
    return layers.Bidirectional(layers.LSTM(2, return_sequences=True, name="lstm"), name=name)


def frozen(layer):
    layer.trainable = False
    return layer


def keras_2_file(name):
    path = SHARED / "keras2" / name
    if not path.exists():
        pytest.skip(f"../shared/keras2/{name} is absent")
    return path, np.load(path.with_suffix(".npz"))


@pytest.mark.parametrize("name", ["frozen_bidirectional.h5", "keras_2_13.keras"])
def test_files_of_keras_2(name):
    path, figures = keras_2_file(name)
    assert_close(nd.load(path)(figures["x0"]), [figures["y0"]])


@pytest.mark.parametrize("seed", range(4))
def test_any_weights_may_be_frozen(seed, tmp_path):
    """The configuration does not show a single frozen weight, but the order in a .h5 file follows it."""
    inner = chain(dense(), layers.BatchNormalization(), both(), layers.TimeDistributed(dense()), both())
    norms = layers.Normalization(), layers.RMSNormalization(), layers.LayerNormalization(), layers.BatchNormalization()
    base = chain(dense(), inner, layers.TimeDistributed(dense()), *norms)
    generator = np.random.default_rng(seed)
    for weight in base.trainable_weights:
        weight.trainable = bool(generator.integers(2))
    model = randomise(chain(base, dense()))
    norms[0].finalize_state()
    assert_close(nd.load(save(model, tmp_path / "model.h5"))(X), predict(model, X))


def test_a_frozen_base_with_a_thawed_top(tmp_path):
    base = frozen(chain(dense(), layers.BatchNormalization(), both(), dense(), layers.BatchNormalization()))
    base.layers[-2].trainable = True
    assert_loads(chain(base, dense()), tmp_path, X)


def test_layers_shared_within_a_nested_model(tmp_path):
    a, b, c = dense(), dense(), both()
    left, right = chain(a, frozen(dense()), c), chain(c, both(), a, dense())
    assert_loads(chain(chain(left, layers.TimeDistributed(b), right, layers.TimeDistributed(b))), tmp_path, X)


def test_layers_of_one_name_in_two_nested_models(tmp_path):
    first, second = (keras.Sequential([dense("same")], name=name) for name in "ab")
    model = chain(chain(first, second))
    first.layers[0].kernel.trainable = False
    assert_loads(model, tmp_path, X)


def test_a_shared_layer_that_could_be_either_of_two_is_refused(tmp_path):
    shared = dense("same")
    path = save(chain(chain(dense("same")), chain(shared), chain(shared)), tmp_path / "model.keras")
    with pytest.raises(nd.UnsupportedError, match="Dense 'same' is shared with one of 2"):
        nd.load(path)


def relist(path, spell, order):
    """Make it a file of Keras 2, with the weights of `base` in this order and under other names."""
    with h5py.File(path, "r+") as file:
        group = file["model_weights/base"]
        arrays = {name: group[name][()] for name in sorted(group.attrs["weight_names"], key=order)}
        group.clear()
        names = [spell(name).format(at=at) for at, name in enumerate(arrays)]
        group.update(zip(names, arrays.values(), strict=True))
        group.attrs["weight_names"] = names
        file.attrs["keras_version"] = "2.15.0"
    return path


SPELLINGS = {
    "plain": lambda name: f"{name}:0",
    "numbered cells": lambda name: name.replace("_cell", "_cell_7") + ":0",
    "numbered weights": lambda name: f"{name}_1:0",
    "built twice in a graph": lambda name: name.replace("/", "_1/", 1) + ":0",
    "built within its models": lambda name: f"top/base/{name}:0",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_names_decide_in_any_order(spelling, tmp_path):
    wrapped = [layers.TimeDistributed(dense("inner"), name=name) for name in ("each", "each_1")]
    stack = dense("dense"), dense("dense_1"), both("both"), chain(both("both_1"), *wrapped), dense("dense_1_1")
    model = randomise(chain(chain(*stack, name="base")))
    generator = np.random.default_rng(0)

    def spell(name):  # Keras 2 gives no scope to what a TimeDistributed wraps
        return SPELLINGS[spelling](name.replace("inner/", ""))

    path = relist(save(model, tmp_path / "model.h5"), spell, lambda _: generator.random())
    assert_close(nd.load(path)(X), predict(model, X))


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: f"old_{name}:0",
        lambda name: re.sub(r"\d", lambda digit: str(int(digit[0]) + 1), name) + ":0",
        lambda name: "param_{at}",
    ],
    ids=["renamed", "renumbered", "nameless"],
)
def test_order_decides_where_names_cannot(spell, tmp_path):
    stack = layers.TimeDistributed(dense(), name="each", trainable=False), dense("dense_1"), dense("dense_2")
    model = randomise(chain(chain(*stack, name="base")))
    kept = [weight.path for layer in (*stack[1:], stack[0]) for weight in layer.weights]  # as Keras 2 lists them
    path = relist(save(model, tmp_path / "model.h5"), spell, kept.index)
    assert_close(nd.load(path)(X), predict(model, X))


def move_weights(path, version, move):
    def moved(content):
        made = io.BytesIO()
        with h5py.File(io.BytesIO(content)) as old, h5py.File(made, "w") as new:
            names = []
            old.visit(names.append)
            for name in names:
                if name.endswith("/vars"):
                    old.copy(name, new.require_group(move(name.removesuffix("/vars"))), "vars")
        return made.getvalue()

    rewrite(path, "model.weights.h5", moved)
    rewrite(path, "metadata.json", lambda _: json.dumps(dict(keras_version=version)))
    return path


@pytest.mark.parametrize("separator", ["/", "\\"], ids=["posix", "windows"])
@pytest.mark.parametrize(
    "version, listed, numbers",
    [  # The numbers that each version gives to the second and third Dense of a model, when the first is shared.
        ("2.13.1", "_layer_checkpoint_dependencies", ["_2", "_4"]),
        ("2.14.0", "_layer_checkpoint_dependencies", ["", "_1"]),
        ("2.15.0", "layers", ["", "_1"]),
    ],
)
def test_the_archives_of_keras_2(version, listed, numbers, separator, tmp_path):
    shared = dense()
    inner = [layers.TimeDistributed(shared), both(), keras.Sequential([shared, dense(), dense()])]
    model = randomise(keras.Sequential([keras.Input(X.shape[1:]), *inner]))

    def move(path):
        path = re.sub(r"dense_(\d)", lambda found: "dense" + numbers[int(found[1]) - 1], path)
        return path.replace("layers/", f"{listed}/").replace("/", separator)

    path = move_weights(save(model, tmp_path / "model.keras"), version, move)
    assert_close(nd.load(path)(X), predict(model, X))
