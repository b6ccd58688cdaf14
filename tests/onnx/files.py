"""Writing small ONNX files, and holding nd to onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import nd


def declare(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def graph(nodes, inputs=(), outputs=("y",), **weights):
    """`inputs` are declarations, or a dict of arrays to declare. An output may be just its name."""
    if isinstance(inputs, dict):
        inputs = [declare(name, array.dtype, array.shape) for name, array in inputs.items()]
    outputs = [onnx.ValueInfoProto(name=each) if isinstance(each, str) else each for each in outputs]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    return helper.make_graph(nodes, "test", inputs, outputs, stored)


def model(graph, opset=17):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def save(folder, graph, opset=17):
    path = folder / "model.onnx"
    path.write_bytes(model(graph, opset).SerializeToString())
    return path


def onnxruntime_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def assert_agrees(path, *calls, tolerance=1e-4):
    """Each call gives onnxruntime's outputs, to a tolerance relative to scale, in the shapes that are inferred."""
    ours, theirs = nd.load(path), onnxruntime_session(path)
    for inputs in calls:
        outputs = ours.run(inputs)
        assert list(outputs) == [output.name for output in theirs.get_outputs()]
        for actual, expected in zip(outputs.values(), theirs.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(), strict=True)
        specs = {name: nd.Spec(array.dtype, array.shape) for name, array in inputs.items()}
        assert ours.infer(specs) == {name: nd.Spec(array.dtype, array.shape) for name, array in outputs.items()}
    return ours
