"""Zips as people save and damage them, and what is refused."""

import io
import json
import zipfile

import numpy as np
import pytest

import nd
from tests.deeplearning4j import zips
from tests.deeplearning4j.zips import chain, dense, draw, graph, recurrent, typed, zipped

pytestmark = pytest.mark.usefixtures("on_generic")

LAYER, X = dense(3, 4), draw(2, 3)
ENTRIES = chain(LAYER)
VALUES, JSON = zips.flat([LAYER]), json.dumps(ENTRIES["configuration.json"], indent=2)


def with_coefficients(*arguments, **options):
    return ENTRIES | {"coefficients.bin": zips.array(*arguments, **options)}


def changed(layer=LAYER, **fields):
    return chain(layer._replace(json=layer.json | fields))


def with_graph(**fields):
    entries = graph(["in"], ["b"], dict(a=(LAYER, "in"), b=(typed("MergeVertex"), "a")), ["a", "b"])
    return entries | {"configuration.json": entries["configuration.json"] | fields}


SAME = {
    "stored": zipped(ENTRIES, zipfile.ZIP_STORED),
    "a folder on a Mac": zipped(
        {"my model/": b"", "__MACOSX/my model/._configuration.json": b"\0\5"}
        | {f"my model/{name}": each for name, each in reversed(ENTRIES.items())}
    ),
    "a folder on Windows": zipped({f"model\\{name}": each for name, each in ENTRIES.items()}),
    "edited in Notepad": zipped(ENTRIES | {"configuration.json": JSON.replace("\n", "\r\n").encode("utf-8-sig")}),
    "entries that are not read": zipped(ENTRIES | {"updaterState.bin": b"?", "preprocessor.bin": b"\xac\xed\0\5"}),
    "a vector": zipped(with_coefficients(VALUES, shape=[16], strides=[1], mode="LONG_SHAPE")),
    "strided": zipped(with_coefficients(VALUES.repeat(2), shape=[1, 16], strides=[32, 2], mode="DIRECT")),
}


@pytest.mark.parametrize("name", SAME)
def test_a_model_is_the_same_however_it_was_zipped(name):
    np.testing.assert_allclose(nd.load(SAME[name])(X.tolist())[0], LAYER.run(X), atol=1e-6)


@pytest.mark.parametrize("name", ["model.zip", "MODEL.ZIP", "model.bin"])
def test_paths_and_file_objects(tmp_path, name):
    (path := tmp_path / name).write_bytes(zipped(ENTRIES))
    for source in (path, str(path), io.BytesIO(path.read_bytes())):
        assert nd.load(source).outputs == {"output": nd.Spec("float32", ("B", 4))}


@pytest.mark.parametrize(
    ("stored", "dtype", "error"),
    [("DOUBLE", "float64", 1e-14), ("HALF", "float32", 2e-3), ("BFLOAT16", "float32", 2e-2)],
)
def test_types_of_parameters(stored, dtype, error):
    (y,) = nd.load(zipped(with_coefficients(VALUES, stored)))(X.astype(dtype))
    assert y.dtype == dtype
    np.testing.assert_allclose(y, LAYER.run(X), rtol=0, atol=error)


CELL = recurrent("LSTM", 3, 4)
REFUSED = {
    "no configuration.json.* it holds model.zip": {"model.zip": zipped(ENTRIES)},
    "2 models": {f"{folder}/{name}": each for folder in "ab" for name, each in ENTRIES.items()},
    "no coefficients.bin": {"configuration.json": JSON},
    "configuration.json is damaged": ENTRIES | {"configuration.json": JSON[:-9]},
    "expected a MultiLayerNetwork or a ComputationGraph": ENTRIES | {"configuration.json": "[]"},
    "configuration.json would take .* 16 MiB": ENTRIES | {"configuration.json": JSON + " " * 2**24},
    "2,001 layers": chain(*[zips.plain("ActivationLayer", "TanH")] * 2001),
    "coefficients.bin: it is cut short": ENTRIES | {"coefficients.bin": ENTRIES["coefficients.bin"][:-1]},
    "layer 0: DenseLayer: coefficients.bin has 15 parameters": with_coefficients(VALUES[:-1]),
    "has 17 parameters, expected 16": with_coefficients([*VALUES, 0]),
    "type is 'COMPRESSED'": with_coefficients(VALUES, "COMPRESSED"),
    "stride of 2 has only 16": with_coefficients(VALUES, strides=(1, 2)),
    "stride of 0": with_coefficients(VALUES, shape=(1, 2**40), strides=(0, 0)),
    r"shape \(4, 4\)": with_coefficients(VALUES, shape=(4, 4)),
    r"BatchNormalization \(2\), CnnToRnnPreProcessor \(1\)": chain(
        zips.frozen(unknown := LAYER._replace(json=typed("BatchNormalization"))),
        unknown,
        preprocessors={"1": typed("CnnToRnnPreProcessor")},
    ),
    r"com\.example\.DenseLayer": changed(**{"@class": "com.example.DenseLayer"}),
    r"activation is com\.example\.ActivationTanH": changed(activationFn={"@class": "com.example.ActivationTanH"}),
    "RReLU, whose slope": changed(activationFn={"RReLU": {}}),
    "hasLayerNorm is true": changed(hasLayerNorm=True),
    "Bidirectional: LSTM: hasLayerNorm": changed(
        zips.bidirectional(CELL, CELL, "ADD"), bwd=CELL.json | dict(hasLayerNorm=True)
    ),
    "nout is -4": changed(nout=-4),
    "nin is missing": changed(nin=None),
    "rnnDataFormat is 'TNC'": changed(CELL, rnnDataFormat="TNC"),
    "mode is 'MAX'": changed(zips.bidirectional(CELL, CELL, "MAX")),
    "holds 1 layers, expected 2": changed(zips.bidirectional(CELL, CELL, "ADD"), bwd=None),
    "layer 1: ActivationLayer: it applies Softmax to a sequence": chain(CELL, zips.plain("ActivationLayer", "Softmax")),
    r"layer 1: DenseLayer: its input has shape \(B, 4\), expected \(batch, 3\)": chain(LAYER, LAYER),
    r"its input has shape \(B, 4, T\), expected \(batch, 4\)": chain(CELL, dense(4, 2)),
    "would pad by less than 0": chain(zips.convolution(3, 4, 1, "Same", s=3)),
    "names the layer '1'": chain(LAYER, preprocessors={"1": typed("RnnToFeedForwardPreProcessor")}),
    "reads 'c', which is neither": with_graph(networkOutputs=["c"]),
    "does not put 'a' before 'b'": with_graph(topologicalOrderStr=["in", "b", "a"]),
    "does not list each": with_graph(topologicalOrderStr=["in", "a"]),
    "cycle": with_graph(topologicalOrderStr=None, vertexInputs=dict(a=["b"], b=["a"])),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause(tmp_path, message):
    (path := tmp_path / "m.zip").write_bytes(zipped(REFUSED[message]))
    with pytest.raises(nd.Error, match=message):
        nd.load(path)


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        (ENTRIES, dict(masks=True), "no input is a sequence"),
        (ENTRIES, dict(masks="input"), "expected True or False"),
        (ENTRIES, dict(conv1d_weights="new"), "expected one of oik, kio"),
        (ENTRIES, dict(normalise=True), "did you mean normalize"),
        (ENTRIES | {"preprocessor.bin": b""}, dict(normalize=True), "no normalizer.bin; its preprocessor.bin"),
        (
            ENTRIES | {"normalizer.bin": zips.text("NORMALIZER") + b"\0\0\0\1" + zips.text("CUSTOM")},
            dict(normalize=True),
            "'CUSTOM'",
        ),
        (chain(zips.convolution(3, 4, 2, "Same")), dict(masks=True), "Convolution1DLayer: its input is masked"),
        (chain(zips.nwc(CELL), zips.pooling("MAX")), dict(masks=True), "expected along time alone"),
    ],
)
def test_options_that_cannot_be_met(entries, options, message):
    with pytest.raises(nd.Error, match=message):
        nd.load(zipped(entries), **options)


def test_other_formats_refuse_these_options():
    with pytest.raises(nd.ArgumentError, match="masks is not an option"):
        nd.load(b"\x08\x09", masks=True)


def test_what_is_unpacked_is_bounded(monkeypatch):
    with pytest.raises(nd.UnsupportedError, match="compressed with bzip2"):
        nd.load(zipped(ENTRIES, zipfile.ZIP_BZIP2))
    monkeypatch.setattr("nd.interop.files.MOST_BYTES", 100)
    with pytest.raises(nd.UnsupportedError, match=r"coefficients\.bin would take 1.. bytes"):
        nd.load(zipped(ENTRIES))


def test_a_damaged_zip_is_refused_or_unchanged(tmp_path):
    whole, path, random = zipped(ENTRIES), tmp_path / "model.zip", np.random.default_rng(0)
    for at in random.integers(0, len(whole), 100):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                model = nd.load(path)
            except nd.Error:
                continue
            np.testing.assert_allclose(model(X.tolist())[0], LAYER.run(X), atol=1e-6)
