"""A clone made without Git LFS has a few lines of text in place of each large file. Every reader says so."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import nd
from nd.interop.weights import from_state_dict

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d7a' * 16}\nsize 2327524\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("read", "suffix"),
    [(nd.load, suffix) for suffix in ("onnx", "keras", "h5")]
    + [(from_state_dict, suffix) for suffix in ("safetensors", "npz")],
)
def test_models_and_weights(read, suffix, newline, tmp_path):
    path = tmp_path / f"model.{suffix}"
    path.write_text(POINTER, newline=newline)
    with pytest.raises(nd.ArgumentError, match=f"model.{suffix}: it is a Git LFS pointer.*git lfs pull"):
        read(path)


@pytest.mark.parametrize("size", [3, 300], ids=["shorter than the pointer", "longer"])
def test_external_data(size, tmp_path):
    weight = numpy_helper.from_array(np.ones(size, np.float32), "w")
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "sum", [x], [y], [weight])
    path = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph), path, save_as_external_data=True, location="model.data", size_threshold=0)
    (tmp_path / "model.data").write_text(POINTER)
    with pytest.raises(nd.ArgumentError, match=r"external data 'model\.data' is a Git LFS pointer"):
        nd.load(path)
