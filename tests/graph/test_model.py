import gc
import operator
import pickle
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nd
from nd import ops
from tests.graph.networks import TAGGER_SPECS, WEIGHTS, floats, tagger, tagger_inputs

ROWS = nd.Spec("float32", ("B", 3))


@pytest.fixture(scope="module")
def model():
    return nd.trace(tagger, *TAGGER_SPECS)


@pytest.mark.parametrize(("T", "B"), [(5, 3), (1, 1), (0, 2), (4, 0)])
def test_a_traced_model_gives_what_its_function_gives(model, T, B):
    inputs = tagger_inputs(T, B)
    expected, by_name, by_position = tagger(**inputs), model.run(inputs), model(*inputs.values())
    assert list(by_name) == ["scores", "hN", "cN"]
    for (name, array), other in zip(by_name.items(), by_position, strict=True):
        np.testing.assert_allclose(array, expected[name], atol=1e-6)
        np.testing.assert_array_equal(array, other)
        assert model.infer(inputs)[name] == nd.Spec(array.dtype, array.shape)


def test_inference_is_symbolic_and_takes_any_of_the_inputs(model):
    assert model.outputs["scores"] == nd.Spec("float32", ("T", "B", 2))
    inferred = model.infer({"x": nd.Spec("float32", ("frames", 7, 4))})
    assert (inferred["scores"].shape, inferred["hN"].shape) == (("frames", 7, 2), (7, 6))


def test_tracing_and_inferring_import_no_compiler():
    code = """if True:
        import sys, numpy as np, nd
        W = np.ones((3, 3), np.float32)
        nd.trace(lambda x: x @ nd.ops.MatMul(x * 2, W)[0], nd.Spec("float32", (3, 3))).infer()
        assert not {"numba", "onnx"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_inputs_and_outputs_are_named_by_the_function():
    assert list(nd.trace(lambda a, *more: a, ROWS, ROWS).inputs) == ["a", "input1"]
    assert list(nd.trace(lambda **named: named["in put"], **{"in put": ROWS}).inputs) == ["in put"]
    assert list(nd.trace(lambda a: a, ROWS).outputs) == ["output"]
    assert list(nd.trace(lambda a: (a, -a), ROWS).outputs) == ["output0", "output1"]


def test_operators_and_symbolic_sizes_are_traced():
    W = floats(3, 4)

    def function(x):
        y = (2 - x * 3) / (1.5 + x * x) @ W
        return ops.Reshape(W[0] + -y, [2, x.shape[0], 2])[0]

    x = floats(5, 3)
    np.testing.assert_allclose(nd.trace(function, ROWS)(x)[0], function(x), atol=1e-5)


def test_weights_are_copied_as_they_are_at_each_use():
    weights = np.ones(3, np.float32)

    def function(x):
        first = x + weights
        weights[:] = 10
        return first + weights

    model = nd.trace(function, ROWS)
    weights[:] = 100
    assert model([[0, 0, 0]])[0].tolist() == [[11, 11, 11]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.sum(np.asarray(x)), "no data"),
        (lambda x: x if x else -x, "no data"),
        (lambda x: None, "returns nothing"),
        (lambda x: ({"h": x}, x), "the output output0 is a dict"),
        (lambda x, y: x, "cannot be called"),
        (lambda x: {"y": ops.TopK(x, [1])}, "the output y is the whole result of TopK"),
        (lambda x: x @ floats(4, 2), "MatMul"),
        (lambda x: nd.trace(lambda y: x + y, ROWS), "another trace"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, message):
    with pytest.raises(nd.Error, match=message):
        nd.trace(function, ROWS)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"hh": 0}, nd.ArgumentError, "no input named 'hh'; did you mean h"),
        ({"x": np.zeros((5, 3, 4))}, nd.DTypeError, "x is float64, expected float32; cast it"),
        ({"x": floats(5, 3)}, nd.ShapeError, "x has shape .* of rank 2"),
        ({"h": floats(2, 6)}, nd.ShapeError, r"h has shape \(2, 6\).*\n  B = 3, from axis"),
        ({"x": "text"}, nd.DTypeError, "x is a str"),
        ({"lengths": [5, 9, 1]}, nd.ArgumentError, r"node 'lstmLayer_0': lstmLayer: seqLen\[1\] is 9"),
    ],
)
def test_bad_inputs_are_refused_by_name(model, change, error, message):
    with pytest.raises(error, match=message):
        model.run(tagger_inputs(5, 3) | change)


def test_missing_inputs_are_refused(model):
    with pytest.raises(nd.ArgumentError, match="the input x is missing"):
        model.run({})
    with pytest.raises(nd.ArgumentError, match="1 inputs are given, expected 4"):
        model(floats(1))


def test_a_shape_error_within_the_graph_names_the_node():
    model = nd.trace(lambda a, b: ops.Relu(a)[0] @ b, nd.Spec("float32", ("M", "K")), nd.Spec("float32", ("L", 2)))
    for call in (model.infer, model.run):
        with pytest.raises(nd.ShapeError, match="node 'MatMul_1': MatMul"):
            call({"a": floats(2, 3), "b": floats(4, 2)})


def test_the_form_of_an_array_does_not_matter(model):
    inputs = tagger_inputs(5, 3)
    odd = inputs | {"x": inputs["x"].astype(">f4"), "h": np.asfortranarray(inputs["h"]), "c": nd.NDArray(inputs["c"])}
    scores = model.run(odd)["scores"]
    assert isinstance(scores, nd.NDArray)
    np.testing.assert_array_equal(scores, model.run(inputs)["scores"])


@pytest.mark.parametrize("size", [2, 10_000])
def test_outputs_share_memory_with_nothing(size):
    weights = floats(size)

    def function(x):
        y = ops.Relu(x)[0]
        return x, ops.Reshape(x, [2, -1])[0], y, y, ops.Reshape(y, [2, -1])[0], weights

    x = floats(size)
    arrays = [x, *nd.trace(function, x)(x)]
    assert all(array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])


def test_shapes_that_depend_on_data_work():
    def function(x, count):
        return ops.Relu(ops.Reshape(ops.Slice(x, [0], count)[0], [-1])[0])

    model = nd.trace(function, ROWS, nd.Spec("int64", (1,)))
    x = floats(4, 3)
    for count in (1, 3, 1, 0):
        np.testing.assert_array_equal(model(x, [count])[0], np.maximum(x[:count], 0).ravel())


def test_intermediates_are_freed_after_their_last_use():
    def chain(x):
        for _ in range(20):
            x = ops.Softmax(x)[0]
        return x

    x = floats(100_000)
    model = nd.trace(chain, x)
    model(x)
    tracemalloc.start()
    model(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * x.nbytes


def test_dropping_a_model_frees_its_weights_at_once():
    weights = nd.constant(floats(3, 3))
    model = nd.trace(lambda x, weights=weights: x @ weights, ROWS)
    model(floats(2, 3))
    alive = weakref.ref(weights._array)
    gc.collect()
    del model, weights
    assert alive() is None


def test_threads_share_a_model():
    model = nd.trace(tagger, *TAGGER_SPECS)
    calls = [tagger_inputs(1 + at % 7, 1 + at % 3) for at in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.run, calls))
    for inputs, result in zip(calls, results, strict=True):
        np.testing.assert_array_equal(result["scores"], model.run(inputs)["scores"])


def test_nodes_and_profiles_follow_the_platform_in_use(model):
    inputs = tagger_inputs(5, 3)
    layer = model.nodes()[0]
    assert (layer.op, layer.platform, layer.outputs[0].shape) == ("lstmLayer", "numba", ("T", "B", 6))
    assert model.profile(inputs, repeats=1)[0].platform == "numba"
    with nd.use("generic"):
        profile = model.profile(inputs, repeats=2)
    assert [node.name for node in profile] == [node.name for node in model.nodes(inputs)]
    assert all(node.seconds > 0 and node.platform == "generic" for node in profile)


def test_a_platform_named_while_tracing_is_kept():
    model = nd.trace(lambda x: ops.lstmLayer(x, *WEIGHTS[:2], platform="generic").h, TAGGER_SPECS[0])
    assert pickle.loads(pickle.dumps(model)).nodes()[0].platform == "generic"


def test_a_model_pickles_without_its_plans():
    model, inputs = nd.trace(tagger, *TAGGER_SPECS), tagger_inputs(5, 3)
    before = pickle.dumps(model)
    expected = model.run(inputs)
    assert len(pickle.dumps(model)) == len(before)
    copy = pickle.loads(before)
    assert (copy.inputs, copy.outputs) == (model.inputs, model.outputs)
    assert nd.constants.is_constant(copy._graph.nodes[0].inputs[1].data)
    np.testing.assert_array_equal(copy.run(inputs)["scores"], expected["scores"])


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge])
def test_traced_comparisons_and_powers_are_numpys(compare):
    x, row = np.float32([[0, 1, 2], [2, np.nan, 0]]), np.float32([2, 1, 1])

    def function(x):
        return compare(x, 1), compare(row, x), x**3, 2**x

    for got, expected in zip(nd.trace(function, ROWS)(x), function(x), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_a_dict_given_by_position_is_pointed_to_run(model):
    with pytest.raises(nd.ArgumentError, match=r"model\.run"):
        model(tagger_inputs(2, 3))
