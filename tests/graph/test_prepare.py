"""After `prepare`, a call plans, packs and compiles nothing."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import nd
from nd.graph.planning import Planner
from tests.numba.children import run

rng = np.random.default_rng(0)


def new(*shape):
    return rng.normal(0, 0.3, shape).astype(np.float32)


Wx, Wr, W = new(5, 21), new(7, 21), new(7, 3)


def network(x, h):
    y, last = nd.ops.gruLayer(x, Wx, Wr, hI=h)
    return nd.ops.Relu(nd.ops.MatMul(y, W)), last


def traced(x=("T", "B", 5), h=("B", 7)):
    return nd.trace(network, nd.Spec("float32", x), nd.Spec("float32", h))


@pytest.fixture
def planned(monkeypatch):
    """The input shapes of each plan that is made."""
    made, make = [], Planner._make_plan

    def noting(planner, arrays):
        made.append([array.shape for array in arrays])
        return make(planner, arrays)

    monkeypatch.setattr(Planner, "_make_plan", noting)
    return made


def from_nodes(nodes, **inputs):
    typed = [helper.make_tensor_value_info(name, *each) for name, each in inputs.items()]
    graph = helper.make_graph(nodes, "g", typed, [helper.make_empty_tensor_value_info("y")])
    return nd.load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]))


def either(condition):
    branches = {
        f"{name}_branch": helper.make_graph(
            [helper.make_node(op, ["x"], [name])], name, [], [helper.make_empty_tensor_value_info(name)]
        )
        for name, op in (("then", "Tanh"), ("else", "Softmax"))
    }
    return helper.make_node("If", [condition], ["y"], **branches)


@pytest.mark.parametrize(
    "inputs", [None, dict(x=new(1, 1, 5), h=new(1, 7)), dict(x=new(9, 4, 5)), dict(h=nd.Spec("float32", ("rows", 7)))]
)
def test_any_number_of_rows_and_steps_is_ready(planned, inputs):
    model = traced()
    model.prepare(inputs)
    planned.clear()
    calls = [(new(T, B, 5), new(B, 7)) for T in (0, 1, 2, 37) for B in (0, 1, 2, 7, 131)]
    found = [model(*call) for call in calls]
    assert not planned
    for call, outputs in zip(calls, found, strict=True):
        with nd.use("generic"):
            np.testing.assert_allclose(outputs[0], network(*call)[0][0], atol=1e-5)


def test_unnamed_axes_that_must_agree_move_together(planned):
    model = traced(("a", "b", 5), ("c", 7))
    model.prepare(dict(x=new(1, 1, 5), h=new(1, 7)))
    planned.clear()
    for T, B in [(1, 6), (4, 1), (3, 2)]:
        model(new(T, B, 5), new(B, 7))
    assert not planned


def test_a_number_in_a_spec_is_the_only_size_prepared(planned):
    traced().prepare(dict(x=nd.Spec("float32", (3, "B", 5)), h=nd.Spec("float32", ("B", 7))))
    assert {shapes[0][0] for shapes in planned} == {3}


def test_strided_inputs_need_no_plan_of_their_own(planned):
    model, x, h = traced(), new(4, 5, 6).transpose(0, 2, 1), new(6, 20)[:, 3:10]
    model.prepare()
    planned.clear()
    assert np.array_equal(model(x, h)[0], model(x.copy(), h.copy())[0]) and not planned


def test_a_stream_of_a_prepared_model_is_prepared(planned):
    model = traced()
    model.prepare(dict(x=new(1, 1, 5)))
    planned.clear()
    stream = model.stream(state=dict(h="output1"))
    stream.run(dict(x=new(1, 1, 5)))
    stream.join(4)
    stream.run(dict(x=new(1, 5, 5)))
    assert not planned


def test_chosen_outputs_are_prepared(planned):
    model = traced()
    model.prepare(outputs=(wanted := list(model.outputs)[1:]))
    planned.clear()
    assert list(model.run(dict(x=new(2, 3, 5), h=new(3, 7)), wanted)) == wanted and not planned


def test_both_branches_of_a_choice_by_the_data_are_ready(planned):
    nodes = [helper.make_node("ReduceSum", ["x"], ["s"], keepdims=0), helper.make_node("Cast", ["s"], ["c"], to=9)]
    model = from_nodes([*nodes, either("c")], x=(TensorProto.FLOAT, ["B", 40]))
    model.prepare()
    planned.clear()
    x = new(5, 40)
    np.testing.assert_allclose(model(x)[0], np.tanh(x), atol=1e-6)
    np.testing.assert_allclose(model(x[:1] * 0)[0], 1 / 40, atol=1e-6)
    assert not planned


def test_a_number_that_picks_a_branch_is_tried_at_the_value_it_is_compared_with(planned):
    nodes = [helper.make_node("Constant", [], ["k"], value_int=44100), helper.make_node("Equal", ["rate", "k"], ["c"])]
    model = from_nodes([*nodes, either("c")], x=(TensorProto.FLOAT, ["B", 40]), rate=(TensorProto.INT64, []))
    model.prepare()
    planned.clear()
    assert not np.allclose(model(x := new(3, 40), 44100)[0], model(x, 8000)[0]) and not planned


def test_preparing_draws_none_of_the_callers_random_numbers():
    model, x = nd.trace(lambda x: nd.ops.RandomNormalLike(x), nd.Spec("float32", ("B", 3))), new(2, 3)
    with nd.seed(4):
        expected = model(x)[0]
    with nd.seed(4):
        model.prepare()
        assert np.array_equal(model(x)[0], expected)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (dict(z=new(1)), nd.ArgumentError, "no input named 'z'"),
        ([new(1, 1, 5)], nd.ArgumentError, "inputs is a list"),
        (dict(x=new(2, 3, 4)), nd.ShapeError, r"x has shape \(2, 3, 4\)"),
        (dict(x=nd.Spec("float64", ("T", "B", 5))), nd.DTypeError, "x is float64, expected float32"),
        (dict(x=new(2, 3, 5), h=new(4, 7)), nd.ShapeError, "B = 4, from axis 0 of h"),
    ],
)
def test_bad_inputs_are_refused(inputs, error, message):
    with pytest.raises(error, match=message):
        traced().prepare(inputs)


@pytest.mark.parametrize("python", ["sys.executable", "'/no/such/python'"])
def test_an_empty_cache_is_filled_by_children_or_else_here(tmp_path, python):
    code = f"""
        import sys, nd
        from nd._core import compilers
        from nd.platforms.numba.machine.running import check_range
        from nd.platforms.numba.runtime import loader, thread_pool
        compilers.cores_within_quota, sys.executable = lambda: 2, {python}
        with compilers.compiling_ahead():
            loader.compiled(check_range, thread_pool.ANY_DTYPE).check_kept()
        print("nd.platforms.numba.language.compiler" in sys.modules)
    """
    assert run(code, ND_CACHE_DIR=tmp_path) == f"{python != 'sys.executable'}\n"


def test_no_kernel_is_linked_after_preparing_even_on_several_threads():
    code = """
        import numpy as np, nd
        from nd.platforms.numba.runtime import loader
        W = np.ones((256, 768), "float32")
        model = nd.trace(lambda x: nd.ops.gruLayer(x, W, W).h, nd.Spec("float32", (1, "B", 256)))
        with nd.threads(1):
            model.prepare({"x": np.ones((1, 1, 256), "float32")})
        before = len(loader.linked())
        with nd.threads(2):
            for rows in (1, 2, 50, 300):
                model(np.ones((1, rows, 256), "float32"))
        print(loader.linked()[before:])
    """
    assert run(code) == "[]\n"
