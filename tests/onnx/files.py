"""Writing small ONNX files, and holding nd to onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import nd
from tests.saving import exporting
from tests.saving.reloading import assert_survives_saving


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


def parsed(text, opset=17, functions="", **weights):
    """The bytes of a model whose graph is in ONNX's text form."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>'
    proto = onnx.parser.parse_model(f"{header} {text} {functions}")
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    return proto.SerializeToString()


def onnxruntime_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def assert_runs_alike(content, *calls):
    """As `assert_agrees`, where the data may decide shapes: the sizes that inference does tell must be right."""
    ours, theirs = nd.load(content), onnxruntime_session(content)
    for inputs in calls:
        made = zip(ours.run(inputs).values(), theirs.run(None, inputs), ours.infer(inputs).values(), strict=True)
        for actual, expected, spec in made:
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
            if spec:
                assert spec.dtype == actual.dtype
                assert all(a == b or not isinstance(a, int) for a, b in zip(spec.shape, actual.shape, strict=True))
    assert_survives_saving(ours, *calls[:1])
    exporting.assert_exports(ours, *calls)
    return ours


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
    assert_survives_saving(ours, *calls[:1])
    return ours
