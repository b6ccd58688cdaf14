"""Models that cannot be run and files that cannot be trusted are refused at load, with the cause."""

import json
import random
import subprocess
import sys

import h5py
import numpy as np
import pytest

import nd
from tests.keras.saving import keras, layers, randomise, rewrite, save, sequential

KERNEL = "model_weights/head/tiny/head/kernel"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    model = randomise(
        keras.Sequential([keras.Input((None, 4)), layers.GRU(3), layers.Dense(2, name="head")], name="tiny")
    )
    folder = tmp_path_factory.mktemp("originals")
    return {suffix: save(model, folder / f"model.{suffix}").read_bytes() for suffix in ("keras", "h5")}


@pytest.fixture
def h5(originals, tmp_path):
    (tmp_path / "model.h5").write_bytes(originals["h5"])
    return tmp_path / "model.h5"


@pytest.fixture
def archive(originals, tmp_path):
    (tmp_path / "model.keras").write_bytes(originals["keras"])
    return tmp_path / "model.keras"


def reconfigure(path, change):
    def changed(text):
        config = json.loads(text)
        change(config["config"]["layers"])
        return json.dumps(config)

    rewrite(path, "config.json", changed)


def refused(path, message, error=nd.Error):
    with pytest.raises(error, match=message):
        nd.load(path)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_all_unknown_layers_are_named_in_one_error(suffix, tmp_path):
    stack = [layers.Lambda(lambda x: x), layers.TimeDistributed(layers.Lambda(lambda x: x))]
    x = keras.Input((5, 4, 3))
    model = keras.Model(x, keras.ops.sort(keras.Sequential([*stack, layers.ConvLSTM1D(2, 2)])(x)))
    message = r"supported: Lambda \(2\), ConvLSTM1D \(1\), keras.ops.Sort \(1\)\. Rebuild .* export the model to ONNX"
    refused(save(model, tmp_path / f"model.{suffix}"), message, nd.UnsupportedError)


class Attention(layers.Layer):
    def call(self, x):
        return x[:, -1]


def test_a_class_of_the_users_with_the_name_of_one_of_kerass(tmp_path):
    refused(save(sequential((5, 4), Attention()), tmp_path / "model.h5"), "custom Attention", nd.UnsupportedError)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: keras.ops.max(x, 1, initial=0.0), "keras.ops.Max .*'initial'"),
        (lambda x: keras.ops.average(x, 1, weights=x), "'weights'"),
        (lambda x: keras.ops.norm(x, 3, axis=1), "ord is 3"),
        (lambda x: keras.ops.pad(x, [[0, 0], [1, 1], [0, 0], [0, 0]], "symmetric"), "mode is 'symmetric'"),
        (lambda x: layers.UpSampling2D(interpolation="bicubic")(x), "interpolation is 'bicubic'"),
        (lambda x: layers.Conv2DTranspose(2, 3, 2, output_padding=1)(x), "'output_padding' of Conv2DTranspose"),
        (lambda x: layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True), "a mask and the attention_axes"),
    ],
)
def test_unsupported_arguments(function, message, tmp_path):
    x = keras.Input((5, 4, 3))
    refused(save(keras.Model(x, function(x)), tmp_path / "model.keras"), message, nd.UnsupportedError)


class Dense(layers.Dense):
    pass


def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    "layer, message",
    [
        (lambda: Dense(2), "custom Dense"),
        (lambda: layers.LSTM(2, activation="gelu", name="cell"), "LSTM 'cell': the activation is 'gelu'"),
        (lambda: layers.Dense(2, activation=layers.Dropout(0.1)), "custom object 'Dropout'"),
        (lambda: layers.Dense(2, activation=doubled), "doubled"),
        (lambda: layers.Dense(2, lora_rank=1), "'lora_rank' of Dense"),
        (lambda: layers.Dense(2, dtype="bfloat16"), "the dtype 'bfloat16' of Dense"),
    ],
)
def test_unsupported_options(layer, message, tmp_path):
    refused(save(sequential((5, 4), layer()), tmp_path / "model.keras"), message, nd.UnsupportedError)


def test_dropout_that_stays_on(tmp_path):
    x = keras.Input((4,))
    refused(save(keras.Model(x, layers.Dropout(0.5)(x, training=True)), tmp_path / "model.keras"), "training=True")


@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize(
    "dtype, wrong",
    [("int32", -1), ("int64", -9), ("int64", 9), ("int8", -1), ("uint8", 255), ("uint64", 2**64 - 1)]
    + [("float32", wrong) for wrong in (-1, 9, 1e30, np.nan, -np.inf)],
)
def test_an_id_outside_the_embedding(dtype, wrong, count, tmp_path):
    model = sequential((None,), layers.Embedding(9, 2, name="words"), dtype="float32" if "u" in dtype else dtype)
    path = save(model, tmp_path / "model.keras")
    reconfigure(path, lambda found: found[0]["config"].update(dtype=dtype))
    loaded, ids = nd.load(path), np.resize(np.array([0, 8, 2.75]).astype(dtype), (2, count))
    for _ in range(4):  # a model that is called again takes a quicker way
        np.testing.assert_array_equal(loaded(ids)[0], model.get_weights()[0][np.resize([0, 8, 2], ids.shape)])
    ids[1, 2] = wrong
    with pytest.raises(nd.ArgumentError, match=r"ids\[1, 2\] is .*, expected 0 to 8, as the layer 'words' has 9 rows"):
        loaded(ids)


def test_a_cycle(tmp_path):
    x = keras.Input((4,))
    path = save(keras.Model(x, layers.Dense(4, name="b")(layers.Dense(4)(x))), tmp_path / "model.keras")
    reconfigure(path, lambda found: found[1]["inbound_nodes"][0]["args"][0]["config"].update(keras_history=["b", 0, 0]))
    refused(path, "cycle")


def nest(found):
    for _ in range(20):
        found[:] = [dict(class_name="Sequential", config=dict(layers=found[:]))]


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda found: found[1]["config"].update(units=5), r"GRU .* kernel .* \(4, 9\), expected .* \(4, 15\)"),
        (lambda found: found[1]["config"].update(reset_after=False), r"bias .* \(2, 9\), expected .* \(9,\)"),
        (lambda found: found[1]["config"].update(units="many"), "GRU"),
        (lambda found: found[1]["config"].update(a_later_option=2), "'a_later_option' of GRU"),
        (lambda found: found[2]["config"].update(use_bias=False), "Dense 'head' has 2 weights in the file, expected 1"),
        (lambda found: found[2].pop("config"), "damaged"),
        (lambda found: found.extend([dict(class_name="Dropout", config={})] * 2000), "limit of 2,000 layers"),
        (nest, "nested past the limit of 16"),
    ],
)
def test_a_wrong_configuration(archive, change, message):
    reconfigure(archive, change)
    refused(archive, message)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "[" * 100_000, "damaged"),
        ("config.json", " " * (2**24 + 1), "past the limit of 16 MiB"),
        ("model.weights.h5", "not HDF5", "damaged"),
        ("metadata.json", '{"keras_version": "4.0"}', "expected Keras 2 or 3"),
    ],
    ids=["absent", "deep", "large", "weights", "version"],
)
def test_a_wrong_member(archive, name, content, message):
    rewrite(archive, name, lambda _: content)
    refused(archive, message)


def virtual(file, other):
    layout = h5py.VirtualLayout((3, 2), "f4")
    layout[:] = h5py.VirtualSource(other, KERNEL, (3, 2))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    "replace, message",
    [
        (lambda file, other: file.update({KERNEL: h5py.ExternalLink(other, KERNEL)}), "ExternalLink"),
        (lambda file, other: file.update({KERNEL: h5py.SoftLink("/" + KERNEL)}), "SoftLink"),
        (lambda file, other: file.create_dataset(KERNEL, (3, 2), "f4", external=[(other, 0, 24)]), "external"),
        (virtual, "virtual"),
        (lambda file, other: file.create_dataset(KERNEL, (2**20, 2**20), "f4", chunks=True), "limit of 2,048 MiB"),
        (lambda file, other: file.create_dataset(KERNEL, (3, 2), "f4"), "never written"),
        (lambda file, other: file.create_dataset(KERNEL, data="text"), "expected real numbers"),
        (lambda file, other: None, "is missing"),
    ],
)
def test_a_weight_that_is_not_plainly_in_the_file(h5, replace, message):
    other = h5.with_name("other.h5")
    other.write_bytes(h5.read_bytes())
    with h5py.File(h5, "r+") as file:
        del file[KERNEL]
        replace(file, str(other))
    refused(h5, message)


def test_a_link_on_the_way_to_the_weights(h5):
    other = h5.with_name("other.h5")
    other.write_bytes(h5.read_bytes())
    with h5py.File(h5, "r+") as file:
        del file["model_weights"]
        file["model_weights"] = h5py.ExternalLink(str(other), "model_weights")
    refused(h5, "ExternalLink")


def test_an_attribute_of_a_damaged_type(h5):
    variable_length_text = b"\x19\x01\x01\x00\x10\x00\x00\x00"
    h5.write_bytes(h5.read_bytes().replace(variable_length_text, b"\x19\xff" + variable_length_text[2:]))
    refused(h5, "attribute .* is damaged")


def test_a_heap_that_would_never_end(h5):
    content = bytearray(h5.read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 16] = bytes(16)
    h5.write_bytes(content)
    refused(h5, "heap at byte .* is damaged")


def test_weights_alone(tmp_path):
    sequential((4,), layers.Dense(2)).save_weights(tmp_path / "only.weights.h5")
    refused(tmp_path / "only.weights.h5", "write it with model.save")


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_file_cut_short(originals, suffix, tmp_path):
    path = tmp_path / f"cut.{suffix}"
    for size in [0, 1, *random.Random(0).sample(range(len(originals[suffix])), 20)]:
        path.write_bytes(originals[suffix][:size])
        refused(path, "damaged")


def test_h5py_is_all_that_is_needed(archive):
    script = "import sys, nd; sys.modules.update(keras=None, torch=None, onnx=None{}); print(nd.load(sys.argv[1]))"
    present, absent = (
        subprocess.run([sys.executable, "-c", script.format(more), archive], capture_output=True, text=True)
        for more in ("", ", h5py=None")
    )
    assert "(head: float32[B, 2])" in present.stdout
    assert "pip install h5py" in absent.stderr


def test_hdf5_under_the_newer_suffix(h5, archive):
    x = np.ones((1, 2, 4), np.float32)
    np.testing.assert_equal(nd.load(h5.rename(h5.with_name("old.keras")))(x), nd.load(archive)(x))
