"""ONNX's own node cases, for every op and dtype that nd supports."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import nd
from nd.interop.onnx.importer import TRANSLATED
from tests.saving.reloading import assert_survives_saving

RECURRENT = {"LSTM", "GRU", "RNN"}
OPS = {*nd.registry, *TRANSLATED} - {"Pack"}  # nd's op of that name is libnd4j's
DTYPES = {"BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"} | {f"{u}INT{n}" for u in ("", "U") for n in (8, 16, 32, 64)}
APART = re.compile(  # docs/onnx.md gives the reasons
    r"test_(training_dropout(_default)?(_mask)?"
    r"|bernoulli.*"
    r"|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|logsoftmax_small_log_probability_.*_expanded.*"
    r"|attention_4d_causal_fp16_expanded)"
)
DOCS = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def is_supported(graph):
    nodes = list(nodes_of(graph))
    types = [each.type for each in (*graph.input, *graph.output)]
    codes = [each.tensor_type.elem_type or each.sequence_type.elem_type.tensor_type.elem_type for each in types]
    codes += [each.i for node in nodes for each in node.attribute if each.name == "to"]
    return all(node.op_type in OPS and not node.domain for node in nodes) and all(
        TensorProto.DataType.Name(code) in DTYPES for code in codes
    )


def arrays(value):
    if isinstance(value, list | tuple):
        return list(map(arrays, value))
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def pairs(actual, expected):
    """Each array beside the expected one, those in sequences too."""
    if not isinstance(expected, list):
        return [(actual, expected)]
    return [pair for both in zip(actual, expected, strict=True) for pair in pairs(*both)]


def check(case, path):
    path.write_bytes(case.model.SerializeToString())
    model = nd.load(path)
    for inputs, outputs in case.data_sets:
        for actual, expected in pairs(model(*arrays(inputs)), arrays(outputs)):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected)
            else:
                rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol  # as ONNX's runner
                np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)
    if "_expanded" not in case.name:  # those are long graphs of the same ops
        assert_survives_saving(model, dict(zip(model.inputs, arrays(inputs), strict=True)))


def test_node_cases(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        supported = [case for case in load_model_tests(kind="node") if is_supported(case.model.graph)]
    cases = [case for case in supported if not APART.fullmatch(case.name)]
    recurrent = {case.name for case in cases if case.model.graph.node[0].op_type in RECURRENT}
    failures = []
    for case in cases:
        try:
            check(case, tmp_path / "case.onnx")
            if case.name in recurrent:
                with nd.use("generic"):
                    check(case, tmp_path / "case.onnx")
        except (nd.Error, AssertionError) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)

    version, *counts = re.search(r"onnx (\S+) has ([\d,]+) .*? ([\d,]+) pass, .*? all (\d+) ", DOCS, re.S).groups()
    if onnx.__version__ != version:
        pytest.skip(f"{len(cases)} cases pass, but the docs count those of onnx {version}")
    assert counts == [f"{len(each):,}" for each in (supported, cases, recurrent)]


def test_the_docs_list_the_ops_that_are_imported():
    listed = re.search(r"## Ops\n\n(.*?)\.\n", DOCS, re.S).group(1).replace(",", " ").split()
    assert sorted(listed) == sorted(filter(onnx.defs.has, OPS))


def test_onnx_s_pack_is_not_taken_for_libnd4j_s():
    opset = onnx.defs.onnx_opset_version()
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g (uint8[4] x) => (y) {{ y = Pack (x) }}'
    with pytest.raises(nd.UnsupportedError, match="the op Pack is not supported"):
        nd.load(onnx.parser.parse_model(text))
