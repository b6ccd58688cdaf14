"""Trained models from their makers' packages, and networks from torch's two exporters."""

import pickle

import numpy as np
import pytest

import nd
from examples import exported, speech
from examples.models import DDDDOCR, OLD_SILERO, SILERO, model_path
from tests.onnx.files import assert_agrees, onnxruntime_session

FRAMES = speech.frames_of(speech.read_audio(speech.RECORDING))


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def frame_inputs(rows, rate=16000):
    return {"input": FRAMES[20 : 20 + rows, :: 16000 // rate], "state": noise(2, rows, 128), "sr": np.array(rate)}


def only(names, inputs):
    return {name: inputs[name] for name in names}


@pytest.mark.parametrize(
    ("package", "name", "rates"),
    [
        (SILERO, "silero_vad.onnx", [16000, 8000]),
        (SILERO, "silero_vad_16k_op15.onnx", [16000]),
        (OLD_SILERO, "silero_vad.onnx", [16000, 8000]),
        (OLD_SILERO, "silero_vad_op18_ifless.onnx", [16000, 8000]),
        (OLD_SILERO, "silero_vad_16k_op15.onnx", [16000]),
        (OLD_SILERO, "silero_vad_half.onnx", [16000]),
        (OLD_SILERO, "silero_vad_openvino_16k.onnx", [16000]),
    ],
)
def test_silero_a_frame_at_a_time(package, name, rates):
    path = model_path(package, name)
    names = [each.name for each in onnxruntime_session(path).get_inputs()]
    calls = [only(names, frame_inputs(rows, rate)) for rate in rates for rows in ([1] if "vino" in name else [1, 3, 8])]
    model = assert_agrees(path, *calls)
    for inputs in calls:
        ops = [node.op for node in model.nodes(inputs)]
        assert ops.count("lstmLayer") == 1
        assert not {"If", "Shape", "Gemm", "Tanh", "Expand"} & set(ops)


@pytest.mark.parametrize("package", [SILERO, OLD_SILERO])
@pytest.mark.parametrize("B", ["B", 1, 3])
def test_silero_infers_its_batch_from_the_audio_alone(package, B):
    inferred = nd.load(model_path(package, "silero_vad.onnx")).infer({"input": nd.Spec("float32", (B, 576))})
    assert inferred == {"output": nd.Spec("float32", (B, 1)), "stateN": nd.Spec("float32", (2, B, 128))}


@pytest.mark.parametrize("package", [SILERO, OLD_SILERO])
def test_an_undecided_branch_is_listed_as_it_would_run(package):
    model, inputs = nd.load(model_path(package, "silero_vad.onnx")), frame_inputs(1)
    listed = [node.op for node in model.nodes(only(["input", "state"], inputs)) if node.within == ("then",)]
    assert [op for op in listed if op in ("lstmLayer", "Gemm", "Tanh", "Relu", "Cast")] == ["lstmLayer"]


@pytest.mark.parametrize("package", [SILERO, OLD_SILERO])
def test_silero_many_frames_a_call(package):
    calls = [{"input": FRAMES[:count], "h": noise(1, 1, 128), "c": noise(1, 1, 128)} for count in (1, 7, 60)]
    assert_agrees(model_path(package, "silero_vad_16k_sequence.onnx"), *calls)


@pytest.mark.parametrize("package", [SILERO, OLD_SILERO])
def test_silero_streams_agree_with_a_whole_run(package):
    sequence, zeros = model_path(package, "silero_vad_16k_sequence.onnx"), np.zeros((1, 1, 128), np.float32)
    whole = onnxruntime_session(sequence).run(None, {"input": FRAMES[:40], "h": zeros, "c": zeros})[0]
    assert whole.min() < 0.1 < 0.9 < whole.max()

    chunked = nd.load(sequence).stream({"h": "hn", "c": "cn"})
    chunks = [chunked.run({"input": frames})["speech_probs"] for frames in np.split(FRAMES[:40], [1, 8])]
    np.testing.assert_allclose(np.concatenate(chunks), whole, atol=1e-4)

    sent = pickle.loads(pickle.dumps(nd.load(model_path(package, "silero_vad.onnx"))))
    stream = sent.stream({"state": "stateN"})
    singly = [stream.run({"input": frame[None], "sr": 16000})["output"].item() for frame in FRAMES[:40]]
    np.testing.assert_allclose(singly, whole, atol=1e-4)


def test_ddddocr():
    calls = [{"input1": noise(1, 1, 64, width)} for width in (33, 64, 150)]
    model = assert_agrees(model_path(DDDDOCR, "common.onnx"), *calls)
    assert model.outputs["387"].shape[1:] == (1, 8210)  # the file declares rank 2


@pytest.mark.parametrize("cell", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("packing", "exporter"), [*((packing, "torchscript") for packing in exported.PACKINGS), ("plain", "dynamo")]
)
def test_exported_taggers(tmp_path, cell, packing, exporter):
    calls = [exported.tagger_inputs(rows, steps, packing) for rows, steps in [(1, 1), (2, 7), (5, 30)]]
    model = assert_agrees(exported.export_tagger(tmp_path, cell, packing, exporter), *calls)
    assert model.outputs["scores"].shape == ("B", "T", exported.TAGS)


@pytest.mark.parametrize("exporter", exported.EXPORTERS)
def test_exported_crnn(tmp_path, exporter):
    calls = [exported.crnn_inputs(rows, width) for rows, width in [(1, 20), (3, 41), (2, 100)]]
    assert_agrees(exported.export_crnn(tmp_path, exporter), *calls)
