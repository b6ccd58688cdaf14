"""The public models of the benchmark, but for the two speech synthesisers, which take hundreds of megabytes."""

import pytest

from examples.real_models import LOOPS, OTHERS, RECURRENT, encoder
from tests.onnx.files import assert_agrees

MODELS = {name: model for name, model in (RECURRENT | LOOPS | OTHERS).items() if name not in ("piper", "kokoro")}
del MODELS["ddddocr-int8"]  # test_quantized.py holds it to its rounding


def present(model):
    if not (path := model.path()).exists():
        pytest.skip(f"{path.name} is not in ../shared/zoo")
    return path


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_onnxruntime_and_leaves_nothing_to_numpy(name):
    feeds = MODELS[name].feeds()
    model = assert_agrees(present(MODELS[name]), feeds)
    assert [node.op for node in model.profile(feeds, repeats=1) if node.platform == "generic" and node.seconds] == []


def test_the_encoder_at_other_lengths():
    assert_agrees(present(encoder(1)), *(encoder(frames).feeds() for frames in (23, 2, 7, 61)))
