"""The operators and reductions of NDArray against NumPy's, and beside the other kinds of array."""

import itertools
import operator
import pickle

import numpy as np
import pytest

import nd
from nd import NDArray

random = np.random.default_rng(0)
DTYPES = ["bool", "uint8", "int8", "int32", "int64", "uint64", "float16", "float32", ">f4", "float64", "complex64"]
NUMBERS = [True, 0, 2, 3, -1, 300, 2**63, 2**70, 0.5, -2.5, 1j, np.float64(1.5), np.int16(3), [1, 0, 2]]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
REDUCTIONS = ["sum", "prod", "mean", "var", "std", "cumsum", "max", "min", "argmax", "argmin", "any", "all"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def seeded():
    random.bit_generator.state = np.random.PCG64(0).state


def draw(dtype, *shape, extremes=False):
    """A reversed, transposed view with gaps."""
    dtype, stored = np.dtype(dtype), (*shape[::-1], 2)
    values = random.integers(-3 * (dtype.kind in "ifc"), 4, stored) * (0.75 if dtype.kind in "fc" else 1)
    values = np.asarray(values).astype(dtype)
    if extremes and dtype.kind in "iuf":
        rare = [np.nan, np.inf, -np.inf] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        values.flat[random.choice(values.size // 2, len(rare), replace=False) * 2] = np.array(rare, dtype)
    return np.flip(values[..., 0].T) if shape else values[0, ...]


def agree(function, *operands):
    """`function` gives, on NDArrays, what it does on NumPy's arrays, or raises an nd.Error of the same type."""
    handles = [NDArray(each) if type(each) is np.ndarray else each for each in operands]
    try:
        expected = np.asarray(function(*operands))
    except (TypeError, ValueError, OverflowError) as error:
        with pytest.raises(next(t for t in (TypeError, ValueError, OverflowError) if isinstance(error, t))) as raised:
            function(*handles)
        assert isinstance(raised.value, nd.Error)
        return
    got, case = function(*handles), f"{function} of {operands}"
    assert type(got) is NDArray and (got.dtype, got.shape) == (expected.dtype, expected.shape), case
    assert np.asarray(got).flags.writeable and not any(np.shares_memory(got, each) for each in operands), case
    if expected.dtype.kind in "fc":
        error = 8 * np.finfo(expected.dtype).eps
        assert np.allclose(got, expected, rtol=error, atol=error, equal_nan=True), case
    else:
        assert np.array_equal(got, expected), case


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_operators_on_every_pair_of_dtypes_and_on_numbers(name):
    function = getattr(operator, f"__{name}__")
    with nd.use("generic"):
        for first, second in itertools.product(DTYPES, repeat=2):
            agree(function, draw(first, 2, 1, 3, extremes=True), draw(second, 4, 3, extremes=True))
        for dtype, number in itertools.product(DTYPES, NUMBERS):
            agree(function, draw(dtype, 2, 3, extremes=True), number)
            if not isinstance(number, np.generic):
                agree(function, number, draw(dtype, 2, 3))


@pytest.mark.parametrize("name", ["add", "sub", "truediv", "pow", "lt", "ne"])
def test_operators_on_the_default_platform(name):
    function = getattr(operator, name)
    for dtype, shapes in itertools.product(["int64", "float32"], [((5, 1, 3), (4, 3)), ((), ()), ((0, 3), (3,))]):
        agree(function, *(draw(dtype, *shape) for shape in shapes))
    agree(function, draw("float32", 9, 7, extremes=True), draw("float32", 9, 7, extremes=True))
    agree(function, draw("float32", 2, 3), draw("float32", 4))


def test_unary_operators_and_products():
    shapes = [((2, 1, 3, 4), (5, 4, 2)), ((4,), (4,)), ((3, 4), (4,)), ((3, 0), (0, 2)), ((3, 4), (3, 4)), ((), (2,))]
    with nd.use("generic"):
        for dtype, function in itertools.product(DTYPES, [operator.neg, operator.pos, operator.invert, abs]):
            agree(function, draw(dtype, 2, 3, extremes=True))
        for first, second, (left, right) in itertools.product(DTYPES, ["bool", "int8", "float32"], shapes):
            agree(operator.matmul, draw(first, *left), draw(second, *right))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    options = [{}, dict(axis=-1), dict(axis=1, keepdims=True), dict(axis=(0, 2)), dict(axis=3), dict(dtype="float64")]
    options = options[:2] if name == "cumsum" else options[:3] if "arg" in name else options
    options += [dict(axis=0, ddof=1)] * (name in ("var", "std")) + [dict(initial=1)] * (name in ("sum", "max"))
    with nd.use("generic"):
        for dtype, keywords, shape in itertools.product(DTYPES, options, [(2, 3, 2), (3, 1, 1), (2, 0, 3), ()]):
            agree(operator.methodcaller(name, **keywords), draw(dtype, *shape))
    for axis in (None, 0, 1):
        agree(operator.methodcaller(name, axis), draw("float32", 5, 7, extremes=True))


@pytest.mark.parametrize("name", [*ARITHMETIC, "matmul"])
def test_operators_in_place_cast_and_refuse_as_numpy_does(name):
    def updated(target, other):
        own = target.dup() if isinstance(target, NDArray) else target.copy()
        try:
            assert getattr(operator, f"__i{name}__")(own, other) is own
        except nd.Error:
            assert np.array_equal(own, target)
            raise
        return own.astype(own.dtype.newbyteorder("="))

    with nd.use("generic"):
        for first, second in itertools.product(DTYPES, ["bool", "uint8", "int64", "float64"]):
            agree(updated, draw(first, 2, 3), draw(second, 3, 3)[0 if name != "matmul" else ...])
        for dtype, number in itertools.product(DTYPES, [2, -1, 300, 0.5] if name != "matmul" else []):
            agree(updated, draw(dtype, 2, 3), number)
        agree(updated, draw("int64", 3), abs(draw("int64", 2, 3)))


def test_an_operand_may_overlap_the_target():
    base = random.normal(size=(6, 6)).astype("float32")
    results = []
    for array in (base.copy(), NDArray(base)):
        array += array.T
        array[1:] -= array[:-1]
        array[::-1, ::2] *= array[0, :3]
        array[:, 1:] = array[:, :-1]
        array @= array
        results.append(array)
    assert np.allclose(base, results[0], rtol=1e-5, atol=1e-4) and np.shares_memory(results[1], base)


def test_item_assignment():
    base = np.arange(12).reshape(3, 4)
    expected, array = base.copy(), NDArray(base)
    for each in (expected, array):
        each[0, 1] = 7.9
        each[each > 9] = -1
        each[[2, 0], 2:] = [[20], [30]]
        each[each[:, 0].argmax(), ::3] += 5
        each[1] = nd.ops.Neg(each[0])
    assert base.tolist() == expected.tolist()
    with pytest.raises(nd.ShapeError, match="item assignment"):
        array[0] = [1, 2]
    with pytest.raises(IndexError):
        array[3] = 0


def test_conversions():
    array = NDArray(np.array([[1.5, -2.5], [0.0, 4.0]], "float32"))
    assert (float(array[0, 0]), int(array[0, 1]), bool(array[1, :1]), array.max().item()) == (1.5, -2, False, 4.0)
    assert (round(array[0, 0]), round(array[0, 0] / 4, 1)) == (2, 0.4)
    assert f"{array.sum():.2f}" == "3.00" and "abcd"[array.argmax()] == "d" and 4 in array and 5 not in array
    assert array.astype("int8").tolist() == [[1, -2], [0, 4]] and array.astype("float32", copy=False) is array
    assert [each.tolist() for each in (*divmod(array[0], 2), *divmod(2, array[0, 0]))] == [[0, -2], [1.5, 1.5], 1, 0.5]
    assert not np.shares_memory(array.astype("float32"), array)
    for misuse, error in [(bool, ValueError), (float, TypeError), (lambda a: a.astype(str), nd.DTypeError)]:
        with pytest.raises(error):
            misuse(array)
    with pytest.raises(TypeError):
        list(array.sum())


def test_operators_go_through_the_dispatcher(monkeypatch):
    from nd._core.sites import Site

    called, run = [], Site.run
    monkeypatch.setattr(Site, "run", lambda site, *given: called.append(site.binding.op.name) or run(site, *given))
    array = NDArray(np.ones((2, 2), "float32"))
    array -= 1
    assert not ((array @ array * 2).sum() > 0)
    assert called == ["Sub", "MatMul", "Mul", "ReduceSum", "Greater"]


def test_an_array_is_hashed_by_identity_and_equals_only_arrays():
    array, twin = NDArray([1, 2]), NDArray([1, 2])
    assert {array: "first", twin: "second"}[twin] == "second" and len({array, twin, array}) == 2
    assert (array == twin).all() and array in [None, "text", array] and array != None  # noqa: E711
    assert pickle.loads(pickle.dumps(array)).tolist() == [1, 2]


@pytest.mark.parametrize(
    "change",
    [
        lambda a: operator.iadd(a, 1),
        lambda a: operator.imul(a.T, 2),
        lambda a: operator.setitem(a, 0, 1),
        lambda a: operator.setitem(a[[1, 0]], ..., 1),
        lambda a: a.sum(0, out=a[0]),
        lambda a: np.add(a, 1, out=a),
        lambda a: np.add.at(a, 0, 1),
        lambda a: np.copyto(a, 1),
    ],
)
def test_nothing_changes_a_constant(change):
    fixed = nd.constant([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(ValueError, match="read-only"):
        change(fixed)
    for made in (+fixed, fixed**1, fixed.sum(()), fixed.astype(float)):
        made[...] = 0
    assert fixed.tolist() == [[1, 2], [3, 4]] and fixed.T.is_constant


def test_numpy_keeps_giving_its_own_arrays():
    x = random.normal(size=(3, 3))
    array, fixed = NDArray(x.copy()), nd.constant(x)
    for got in (
        x + array,
        array + x,
        array + nd.ops.Abs(x),
        x @ fixed,
        fixed @ x,
        np.tanh(array),
        np.sum(array, 0),
        np.stack([array, nd.ops.Neg(array)]),
    ):
        assert type(got) is np.ndarray
    assert type(np.mean(array)) is np.float64 and np.asarray(array) is np.asarray(array)
    assert type(array + np.ma.masked_less(x, 0)) is np.ma.MaskedArray
    for got in (array + fixed, fixed * 2, nd.ops.Abs(array) + 1):
        assert type(got) is NDArray
    assert np.exp(array, out=array) is array and np.array_equal(array, np.exp(x))
    with pytest.raises(nd.ArgumentError, match="pick one of"):
        array + nd.ops.Split(x, [1, 2])


def test_torch_tensors_are_arrays_unless_they_need_a_gradient():
    torch = pytest.importorskip("torch")
    array, tensor = NDArray(np.array([1.0, 2.0], "float32")), torch.tensor([3.0, 5.0])
    for got, expected in [(array - tensor, [-2, -3]), (tensor - array, [2, 3]), (tensor > array, [True, True])]:
        assert type(got) is NDArray and got.tolist() == expected
    with pytest.raises(nd.ArgumentError, match="requires grad"):
        array * tensor.requires_grad_()


def test_constants_beside_traced_values():
    W, x = random.normal(size=(4, 4)).astype("float32"), random.normal(size=(3, 4, 4)).astype("float32")

    def layer(W, h, ids):
        return np.tanh(W @ h + h @ W.T - (W / W.std())[0] * h) * (h > W.T) + W[ids] + W[: h.shape[0]] / h.shape[0]

    def step(W):
        return lambda h, given: (layer(W, h + given[0], given[1]), None)

    fixed, ids = nd.constant(W), random.integers(0, 4, (3, 4))
    with nd.use("generic"):
        model = nd.trace(lambda h, ids: layer(fixed, h, ids), nd.Spec("float32", (4, 4)), ids[0])
        assert np.allclose(model(x[0], ids[0]), layer(W, x[0], ids[0]), atol=1e-5)
        expected = x[0]
        for given in zip(x, ids, strict=True):
            expected, _ = step(W)(expected, given)
        for _ in range(2):
            assert np.allclose(nd.scan(step(fixed), x[0], (x, ids))[0], expected, atol=1e-4)
        sized = nd.trace(lambda h: h + fixed[: h.shape[0]] + fixed[0] / h.shape[0], nd.Spec("float32", ("B", 4)))
        assert np.allclose(sized(x[0, :2]), x[0, :2] + W[:2] + W[0] / 2, atol=1e-6)
    weights = [value.data for node in model._source.nodes for value in node.inputs if value and value.data is not None]
    assert any(each is np.asarray(fixed) for each in weights)
    with pytest.raises(nd.UnsupportedError, match="in place"):
        nd.trace(lambda h: operator.iadd(NDArray(W), h), W)
