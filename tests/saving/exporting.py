"""Exporting a model, and running the file in onnxruntime."""

import io

import numpy as np
import onnx

from nd.interop.onnx.export import write
from tests.onnx import files


def exported(model):
    """The bytes of its ONNX file."""
    write(model, file := io.BytesIO())
    return file.getvalue()


def kinds_of(graph):
    """The op of each node, those of subgraphs too."""
    inner = [kind for node in graph.node for each in node.attribute for kind in kinds_of(each.g)]
    return [node.op_type for node in graph.node] + inner


def assert_exports(model, *calls, tolerance=1e-4):
    """onnxruntime gives the model's outputs for each dict of inputs, to a tolerance relative to scale."""
    onnx.checker.check_model(contents := exported(model), full_check=True)
    session = files.onnxruntime_session(contents)
    assert [each.name for each in session.get_inputs()] == list(model.inputs)
    assert [each.name for each in session.get_outputs()] == list(model.outputs)
    for inputs in calls:
        for actual, (name, expected) in zip(session.run(None, inputs), model.run(inputs).items(), strict=True):
            for theirs, ours in (
                zip(actual, expected, strict=True) if isinstance(actual, list) else [(actual, expected)]
            ):
                scale = np.abs(ours[np.isfinite(ours)].astype(float)).max(initial=1)
                np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance * scale, strict=True, err_msg=name)
    return onnx.load_model_from_string(contents)
