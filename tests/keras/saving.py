"""Real Keras, on its torch backend, as the maker of files and the judge of results."""

import os
import warnings
import zipfile

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np

import nd
from tests.saving.reloading import assert_survives_saving

layers = keras.layers


def randomise(model, seed=0):
    """Keras starts biases at zero and gains at one, which would hide a slip."""
    generator = np.random.default_rng(seed)
    for weight in model.weights:
        if "int" not in str(weight.dtype):
            values = generator.uniform(-0.6, 0.6, weight.shape)
            weight.assign((np.abs(values) + 0.3 if "variance" in weight.name else values).astype("float32"))
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    return model


def save(model, path):
    with warnings.catch_warnings(action="ignore"):
        model.save(path)
    return path


def predict(model, *inputs):
    with warnings.catch_warnings(action="ignore"):
        made = model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)
        return [np.asarray(each.detach() if hasattr(each, "detach") else each) for each in flattened(made)]


def flattened(tree):
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    return [leaf for each in tree for leaf in flattened(each)] if isinstance(tree, list | tuple) else [tree]


def assert_close(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-5 * max(1, np.abs(theirs).max()), strict=True)


def assert_loads(model, folder, *inputs):
    """Both formats give Keras's outputs, in the shapes that were inferred."""
    expected = predict(randomise(model), *inputs)
    for name in ("model.keras", "model.h5"):
        loaded = nd.load(save(model, folder / name))
        assert_close(loaded(*inputs), expected)
        inferred = loaded.infer(dict(zip(loaded.inputs, inputs, strict=True)))
        assert [spec.shape for spec in inferred.values()] == [each.shape for each in expected]
    assert_survives_saving(loaded, dict(zip(loaded.inputs, inputs, strict=True)))
    return loaded


def sequential(shape, *stack, dtype="float32"):
    with warnings.catch_warnings(action="ignore"):
        return keras.Sequential([keras.Input(shape, dtype=dtype), *stack])


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as old:
        members = {each: old.read(each) for each in old.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for each, content in members.items():
            if content is not None:
                new.writestr(each, content)
