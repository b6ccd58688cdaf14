"""Tensor ops beyond ONNX's own cases, with a different size on every axis, against onnxruntime."""

import numpy as np
import pytest
from onnx.helper import make_node as node

import nd
from tests.graph.networks import floats
from tests.onnx.files import assert_agrees, declare, graph, onnxruntime_session, save


def einsum(equation, *shapes):
    return "Einsum", [floats(*shape) for shape in shapes], dict(equation=equation)


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        einsum("btc, c -> bt", (2, 3, 4), (4,)),
        einsum("bB,Bc->cb", (2, 3), (3, 4)),
        einsum("...ij,...jk", (2, 1, 3, 4), (1, 6, 4, 5)),
        einsum("bij,bjk,kl->lb", (2, 3, 4), (1, 4, 5), (5, 6)),
        einsum("bii->ib", (2, 3, 3)),
        einsum("ji", (2, 3)),
        ("ReverseSequence", [floats(5, 3, 2), np.array([5, 0, 2])], {}),
        ("ReverseSequence", [floats(3, 5, 2), np.array([4, 1, 2])], dict(batch_axis=0, time_axis=1)),
        ("GroupNormalization", [floats(2, 6, 5), floats(6), floats(6)], dict(num_groups=3)),
        ("RMSNormalization", [floats(2, 3, 5), floats(3, 5)], dict(axis=1)),
        ("LpNormalization", [floats(2, 3, 5) * np.float32([0, 1, 1, 1, 1])], dict(axis=1, p=1)),
        ("Celu", [floats(2, 3)], dict(alpha=0.3)),
    ],
)
def test_an_op_agrees_with_onnxruntime(tmp_path, kind, inputs, attributes):
    fed = {f"x{at}": array for at, array in enumerate(inputs)}
    assert_agrees(save(tmp_path, graph([node(kind, fed, ["y"], **attributes)], fed), 23), *[fed] * 4)


def test_one_hot_marks_nothing_out_of_range(tmp_path):
    fed, hot = {"x": np.array([[3, -1, 4], [-5, 0, -4]])}, node("OneHot", ["x", "depth", "values"], ["y"], axis=1)
    assert_agrees(save(tmp_path, graph([hot], fed, depth=4, values=np.float32([-2, 7]))), fed)


def test_a_size_that_only_the_data_tells_follows_every_call(tmp_path):
    nodes = [
        node("Relu", ["x"], ["positive"]),
        node("NonZero", ["positive"], ["columns"]),
        node("Transpose", ["columns"], ["rows"]),
        node("GatherND", ["x", "rows"], ["chosen"]),
        node("Tanh", ["chosen"], ["y"]),
    ]
    path = save(tmp_path, graph(nodes, [declare("x", shape=[3, 4])]))
    ours, theirs = nd.load(path), onnxruntime_session(path)
    for x in [*floats(6, 3, 4), np.zeros((3, 4), np.float32)]:
        np.testing.assert_allclose(ours(x)[0], theirs.run(None, {"x": x})[0], atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk->ik", r"inputs\[1\] has shape \(4, 5\), expected 3 or 1 on axis 0"),
        ("ii,jk", r"inputs\[0\] has shape \(2, 3\), which does not fit"),
        ("ijk...,jk", r"inputs\[0\] has shape \(2, 3\), which does not fit"),
        ("ij", "there are 2 inputs, expected 1"),
        ("ij,kl->ii", "different letters"),
        ("ij,kl->m", "different letters"),
        ("...j,kl->j", "in its output too"),
        ("i1,kl", "expected letters"),
    ],
)
def test_einsum_refuses_what_does_not_fit_its_equation(equation, message):
    with pytest.raises(nd.Error, match=message):
        nd.ops.Einsum(floats(2, 3), floats(4, 5), equation=equation)
