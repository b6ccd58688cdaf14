"""A result with one output stands for its array, and one with several is refused."""

import copy
import operator
import pickle

import numpy as np
import pytest

import nd
from nd import ops

rng = np.random.default_rng(0)
x, y = rng.uniform(0.5, 2, (2, 3, 4)).astype("float32")
W = rng.normal(size=(4, 5)).astype("float32")
SPEC = nd.Spec("float32", ("B", 4))
OPERATORS = ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.fixture(autouse=True)
def _without_compiling():
    with nd.use("generic"):
        yield


@pytest.fixture(params=["eager", "traced"])
def run(request):
    def traced(function, *arrays):
        return nd.trace(function, *arrays)(*arrays)[0]

    return traced if request.param == "traced" else lambda function, *arrays: np.asarray(function(*arrays))


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)


def test_an_op_takes_a_result(run):
    exp = np.exp(np.maximum(x - 1, 0))
    same(run(lambda x: ops.Softmax(ops.Relu(x - 1), axis=1), x), exp / exp.sum(1, keepdims=True))
    same(run(lambda x: ops.Sub(A=ops.Tanh(x), B=ops.Neg(y)), x), np.tanh(x) + y)
    same(run(lambda x: ops.Concat(ops.Neg(x), x, axis=0), x), np.vstack([-x, x]))
    same(run(lambda x: ops.Reshape(ops.Transpose(x), ops.Shape(x)), x), x.T.reshape(3, 4))


def test_a_list_holds_results(run):
    same(run(lambda x: ops.Identity([ops.Neg(x), y]), x), np.stack([-x, y]))
    same(run(lambda x: ops.Identity([[ops.Neg(x)], [ops.Abs(x)]]), x), np.stack([-x, x])[:, None])
    same(run(lambda x: ops.Reshape(x, [1, ops.Size(x)]), x), x.reshape(1, 12))


def test_an_op_that_tells_its_inputs_apart_by_rank_sees_the_array():
    steps, Wx, Wr, b = (rng.normal(size=shape) for shape in [(5, 3, 4), (4, 6), (6, 6), (12,)])
    h = rng.normal(size=(3, 6))
    same(ops.static_rnn(steps, Wx, Wr, b, ops.Neg(h))[0], ops.static_rnn(steps, Wx, Wr, b, -h)[0])


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("other", [y, 2, 1.5, np.float32(1.5), "result"], ids=type)
def test_operators_work_from_both_sides(run, name, other):
    apply, plain = getattr(operator, name), y if isinstance(other, str) else other
    operand = ops.Abs(y) if isinstance(other, str) else other
    same(run(lambda x: apply(ops.Abs(x), operand), x), apply(x, plain))
    same(run(lambda x: apply(operand, ops.Abs(x)), x), apply(plain, x))


def test_products_signs_and_a_traced_value_beside_a_result(run):
    same(run(lambda x: ops.Abs(x) @ W, x), x @ W)
    same(run(lambda x: W.T @ ops.Transpose(x), x), W.T @ x.T)
    same(run(lambda x: x * -ops.Tanh(x) + ops.Tanh(x) * x + x, x), x)


def test_numpy_sees_the_array():
    result = ops.Neg(x)
    assert np.asarray(result) is result.Y and not np.shares_memory(np.array(result), result.Y)
    same(np.exp(result), np.exp(-x))
    same(np.add.reduce(result, axis=1), -x.sum(1))
    same(np.concatenate([result, result], axis=1), -np.hstack([x, x]))
    same(np.where(ops.Greater(x, y), result, 0), np.where(x > y, -x, 0))
    same(np.from_dlpack(result), -x)
    same(result + (1, 2, 3, 4), (1, 2, 3, 4) - x)  # noqa: RUF005
    same(~ops.Less(x, y) & ops.Less(x, 1), (x >= y) & (x < 1))
    total = target = y.copy()
    total += result
    assert total is target
    same(total, y - x)
    np.multiply(x, y, out=result)
    same(result.Y, x * y)


def test_attributes_are_the_arrays_unless_a_field_has_the_name():
    result = ops.Neg(x)
    assert (result.shape, result.dtype, result.T.shape, result.max()) == ((3, 4), np.float32, (4, 3), -x.min())
    assert ops.Shape(x).shape.tolist() == [3, 4] and np.shape(ops.Shape(x)) == (2,)
    assert np.max(ops.Max(x, y)) == max(x.max(), y.max())
    with pytest.raises(AttributeError, match="Neg has the output Y, and no y"):
        _ = result.y


def test_a_single_number_converts():
    size = ops.Size(x)
    assert (int(size), float(size), f"{size:03d}", len(range(size))) == (12, 12.0, "012", 12)
    assert ops.Greater(size, 11) and not ops.Greater(size, 12) and ops.Neg(x)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(ops.Greater(x, y))


def test_the_rest_of_nd_takes_a_result():
    result, model = ops.Neg(x), nd.trace(lambda x: {"y": ops.Neg(x)}, nd.infer("Neg", [SPEC]))
    same(model(result)[0], x)
    same(model.run({"x": result})["y"], x)
    assert model.infer({"x": nd.infer("Neg", [x])})["y"].shape == (3, 4)
    assert isinstance(model(ops.Neg(nd.NDArray(x)))[0], nd.NDArray)
    assert nd.constant(result).shape == nd.NDArray(result).shape == (3, 4)
    assert ops.Transpose(x, perm=ops.Identity([1, 0])).shape == (4, 3)
    assert ops.Abs(y, out=[result]).Y is result.Y
    same(result.Y, y)


def test_a_result_of_ndarrays_stays_one():
    result = ops.Neg(nd.NDArray(x))
    assert isinstance(ops.Neg(result).Y, nd.NDArray) and ops.Abs(x, out=[result]).Y is result.Y
    same(2 * result, 2 * x)


def test_vjp_takes_results_as_inputs_and_as_gradients():
    steps, Wx, Wr, seed = (rng.normal(size=shape) for shape in [(5, 3, 4), (4, 6), (6, 6), (5, 3, 6)])
    found = nd.vjp("rnnLayer", [ops.Neg(steps), Wx, Wr], outputs=["h"])[1]([ops.Neg(seed)])
    for got, expected in zip(found, nd.vjp("rnnLayer", [-steps, Wx, Wr], outputs=["h"])[1]([-seed]), strict=True):
        same(got, expected)


def test_inferred_results_nest_compare_and_hash():
    inferred = nd.infer("MatMul", [nd.infer("Relu", [SPEC]), ops.Neg(W)])
    expected = nd.Spec("float32", ("B", 5))
    assert inferred.shape == ("B", 5) and nd.explain("Relu", [inferred]).chosen == "generic"
    assert inferred == (expected,) and inferred == expected and inferred == nd.infer("Neg", [expected])
    assert inferred != nd.infer("Neg", [SPEC]) and inferred != nd.infer("TopK", [SPEC, [1]]) and inferred
    assert {(expected,): 1}[inferred] == 1 and len({nd.infer("TopK", [SPEC, [1]]) for _ in range(2)}) == 1


@pytest.mark.parametrize("make", [lambda: ops.Neg(x), lambda: ops.TopK(x, [2])])
def test_a_result_is_still_a_named_tuple(make):
    result = make()
    first, *rest = result
    assert isinstance(result, tuple) and result[0] is first is result._asdict()[result._fields[0]]
    assert len(result) == 1 + len(rest) and result == tuple(result) and result not in (None, "text")
    for again in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), result._replace()):
        assert type(again) is type(result)
        same(again[0], first)
    listed = []
    listed += result
    assert listed[0] is first and ((y,) + result)[1] is first is (result + (y,))[0]  # noqa: RUF005


def test_several_outputs_are_still_a_sequence_of_arrays():
    for count in (1, 2):
        parts = ops.Split(x, axis=1, num_outputs=count)
        same(np.concatenate(parts, axis=1), x)
        same(nd.execute("Concat", parts, axis=1)[0], x)


@pytest.mark.parametrize(
    "use",
    [
        ops.Relu,
        lambda r: ops.Relu([r]),
        lambda r: r + r,
        lambda r: 2 * r,
        lambda r: y[:, :2] - r,
        lambda r: r == 0,
        lambda r: r < r,
        lambda r: -r,
        np.asarray,
        np.tanh,
        np.sum,
        nd.constant,
        lambda r: nd.infer("Relu", [r]),
        lambda r: ops.Relu(y, out=[r]),
    ],
)
def test_several_outputs_are_refused_by_name(run, use):
    W = np.ones((x.shape[1], x.shape[1]), x.dtype)
    with pytest.raises(nd.ArgumentError, match="whole result of rnnLayer, which has 2 outputs; pick one of h, hL"):
        run(lambda x: use(ops.rnnLayer(x[None], W, W)), x)


def test_numpy_stacks_outputs_of_one_shape():
    halves = ops.Split(np.arange(6.0), num_outputs=2)
    assert np.array(halves).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert np.sum(halves) == 15 and np.negative(halves).shape == (2, 3)


def test_a_traced_function_returns_results():
    assert list(nd.trace(ops.Neg, x).outputs) == ["Y"]
    first, second = nd.trace(lambda x: [ops.Neg(x), ops.Tanh(x)], SPEC)(x)
    same(first, -x)
    same(second, np.tanh(x))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint16"])
def test_a_python_number_takes_the_dtype_beside_it(run, dtype):
    a = (4 * x).astype(dtype)
    same(run(lambda a: ops.Add(a, 1), a), a + 1)
    same(run(lambda a: ops.Sub(9, a), a), 9 - a)
    same(run(lambda a: ops.Mul(a, True), a), a)
    same(run(lambda a: ops.Clip(a, 3, max=6), a), np.clip(a, 3, 6))
    same(run(lambda a: ops.Where(x > 1, a, 0), a), np.where(x > 1, a, 0))
    same(run(lambda a: ops.Max(a, *range(6), *range(6)), a), np.maximum(a, 5))
    same(run(lambda a: ops.Pad(a, [0, 1, 0, 2], 7), a), np.pad(a, [(0, 0), (1, 2)], constant_values=7))
    assert nd.infer("Add", [nd.Spec(dtype, ("B",)), 1]).dtype == dtype


def test_floats_and_integers_mix_as_in_numpy(run):
    same(run(lambda x: ops.Add(x, 0.1), x), x + 0.1)
    same(run(lambda x: ops.Add(x, 10**30), x), x + 1e30)
    same(run(lambda x: ops.Clip(x, 1, 1.5), x), np.clip(x, 1, 1.5))
    same(run(lambda x: ops.Where(x > 1, 1.0, 0), x), np.where(x > 1, 1.0, 0))
    same(run(lambda x: ops.Pow(2, x), x), 2**x)
    same(run(lambda x: ops.Pow(x, 2), x), x**2)
    same(ops.Range(0, np.float32(2), 0.5)[0], np.arange(0, 2, 0.5, "float32"))


def test_indices_axes_and_counts_stay_integers(run):
    same(run(lambda x: ops.Gather(x, 1), x), x[1])
    same(run(lambda x: ops.CumSum(x, 1), x), x.cumsum(1))
    same(run(lambda x: ops.Trilu(x, 1), x), np.triu(x, 1))
    same(run(lambda x: ops.TopK(x, 1).Values, x), x.max(1, keepdims=True))
    assert ops.Gather(np.arange(300).astype("int8"), 299) == 43


def test_a_symbolic_size_serves_as_a_python_integer():
    same(nd.trace(lambda x: x / x.shape[0], SPEC)(x)[0], x / 3)
    assert nd.trace(lambda x: ops.Size(x) == x.shape[0], nd.Spec("float32", ("B",)))(x[0])[0]
    same(nd.trace(lambda x: ops.ConstantOfShape([x.shape[0], 2]), SPEC)(x)[0], np.zeros((3, 2), "float32"))


def test_a_number_fills_the_gradient_of_a_layer():
    inputs = [rng.normal(size=shape).astype("float32") for shape in [(5, 3, 4), (4, 24), (6, 24)]]
    same(ops.lstmLayer_bp(*inputs, gh=1.0).dx, ops.lstmLayer_bp(*inputs, gh=np.ones((5, 3, 6), "float32")).dx)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.Add(ops.Cast(x, to="uint8"), 300), "Add: B is 300, which does not fit uint8"),
        (lambda x: ops.Add(ops.Cast(x, to="int32"), 0.5), "Add: B is float64, expected int32"),
        (lambda x: ops.Add(x, np.float64(1)), "Add: B is float64, expected float32"),
        (lambda x: ops.Gather(x, 1.0), "Gather: indices is float64, expected int32 or int64"),
        (lambda x: ops.Clip(x, 0, np.float64(1)), "Clip: max is float64, expected float32"),
        (lambda x: ops.MatMul(x, 2), r"MatMul: B has shape \(\)"),
    ],
)
def test_a_number_that_cannot_serve_is_named(run, call, message):
    with pytest.raises(nd.Error, match=message):
        run(call, x)
