"""A function of traced values gives what it gives on NumPy's arrays: the same dtypes, shapes and numbers."""

import inspect
import traceback

import numpy as np
import pytest

import nd

RANDOM = np.random.default_rng(0)
W, V = RANDOM.standard_normal((6, 4), np.float32), RANDOM.standard_normal(6, np.float32)
STACK = RANDOM.standard_normal((2, 6, 7), np.float32)

# Each gets x of float32 [T, B, 6], n of int32 [B, 6] and m of bool [B, 6].
CASES = [
    # Operators and dtypes
    lambda x, n, m: (x + n, x * 2, 1.5 - x, x / np.float64(3), x * np.float32(2), V - x, [1.0] * x, +x, abs(n)),
    lambda x, n, m: (n / 2, n // 2, -n % 3, n + 0.5, n**2, n * np.int8(2), 7 // (abs(n) + 1), x // 0.7, x % -0.7),
    lambda x, n, m: (m + m, m * m, m + 1, m * x, m * 0.5, ~m, m & (n > 0), m | True, m ^ (n == 1), m > (n < 0), m != m),
    lambda x, n, m: (x**2, abs(x) ** 0.5, x**-1, abs(x) ** -0.5, x**3, abs(x) ** 1.7, 2**x, x ** abs(n), x**1),
    lambda x, n, m: (x < n, x >= 0, n > 0.5, x != V, n == 1, x.astype("float16") + n.astype("int8"), x.astype(int)),
    lambda x, n, m: (
        x * x.shape[0],
        x.shape[1] * x,
        x.shape[0] - n,
        x / x.size,
        x + (x.shape[0] * x.shape[1] + 1) // 2,
    ),
    lambda x, n, m: [f(x) for f in (np.exp, np.sin, np.cos, np.tanh, np.arctan, np.arcsinh, np.square, np.sign)],
    lambda x, n, m: [f(x) for f in (np.floor, np.ceil, np.rint, np.trunc, np.exp2, np.reciprocal, np.fabs, np.deg2rad)],
    lambda x, n, m: [f(abs(x) + 1) for f in (np.log, np.log2, np.log10, np.sqrt, np.arccosh)],
    lambda x, n, m: [f(abs(x) * s) / s for f in (np.log1p, np.expm1) for s in (1e-12, 1e-4, 1)],
    lambda x, n, m: [f(x, V) for f in (np.maximum, np.minimum, np.logaddexp, np.fmod, np.heaviside, np.logical_or)],
    lambda x, n, m: [f(np.log(x)) for f in (np.isnan, np.isfinite, np.nan_to_num, lambda y: np.fmax(y, V))],
    lambda x, n, m: (np.exp(n), np.floor(n), np.isinf(1 / n), np.isnan(n), np.logical_not(n), np.maximum(m, n > 0)),
    lambda x, n, m: (np.where(m, x, 0), np.where(n, 1, 2.5), np.where(V > 0, n, x), np.where(m, V, W[:, 0])),
    lambda x, n, m: (np.clip(x, -0.5, 0.5), x.clip(max=V), np.clip(n, 0, None), n.clip(-0.5, 1), np.clip(V, x, 1)),
    lambda x, n, m: (x.round(), np.round(x, 1), np.round(n * 7, -1), x.copy(), np.astype(m, "uint8")),
    # Indexing
    lambda x, n, m: (x[0], x[-1, 1], x[..., 2], x[:, None], x[None, ..., None, 1:4], x[()], x[0, 1, 2], x[:, -1]),
    lambda x, n, m: (
        x[1:],
        x[:-1],
        x[::2],
        x[::-1],
        x[-2::-2],
        x[3:0:-1],
        x[-9::-1],
        x[4:2],
        x[..., 9:],
        x[:99, :, ::-4],
    ),
    lambda x, n, m: (x[: x.shape[0] - 1], x[x.shape[0] - 1], x[:, x.shape[1] // 2 :], x[np.int8(1) :, np.array(0)]),
    lambda x, n, m: (x[[1, 0]], x[..., [[5], [0]]], x[..., V > 0], x[..., n], x[:, :, []], x[0, :, [1, 2, 2, 3]]),
    lambda x, n, m: (
        x[[0, 1], :, [2, 3]],
        x[:, [[0], [1]], [2, 3, 4]],
        x[:, 0, n],
        x[:, [0], ..., [1, 2]],
        x[0, None, [1]],
    ),
    lambda x, n, m: (np.take(x, n, -1), x.take([7, 0]), np.take_along_axis(x, np.argmax(x, 1, keepdims=True), 1)),
    # Layout
    lambda x, n, m: (x.T, x.mT, x.transpose(1, 0, 2), x.transpose((2, 0, 1)), np.moveaxis(x, 0, -1), x.swapaxes(0, 1)),
    lambda x, n, m: (
        x.reshape(-1, 6),
        x.reshape((*x.shape[:2], 2, -1)),
        x.ravel(),
        x.reshape(x.shape[0] * x.shape[1], 3, 2),
    ),
    lambda x, n, m: (
        np.squeeze(x[None], 0),
        np.expand_dims(x, (0, -1)),
        np.atleast_2d(x[0, 0]),
        x[0, 0, :1].reshape(()),
    ),
    lambda x, n, m: (np.broadcast_to(n, x.shape), *np.broadcast_arrays(x, m, 1.0), np.flip(x), np.flip(x, 1)),
    lambda x, n, m: (np.concatenate([x[0], n, m], -1), np.concatenate((n, W.T)), np.concatenate([n, x], None)),
    lambda x, n, m: (np.stack([x, -x], 1), np.stack(arrays=[V, x[0, 0]]), np.hstack([n, n]), np.vstack([V, x[0]])),
    lambda x, n, m: (*np.split(x, 3, -1), *np.split(x, [1, 4], axis=2), *np.split(x, [4, 2, 9], 2), *np.split(x, [1])),
    lambda x, n, m: (*np.array_split(x, 4, 2), *np.array_split(x, 2), *np.hsplit(n, 2), *np.unstack(n, axis=1), *n.T),
    lambda x, n, m: (np.roll(x, 2, -1), np.roll(x, -1, 0), np.roll(n, 7), np.tile(n, 2), np.tile(n, (2, 1, 3))),
    lambda x, n, m: (x.repeat(2, 1), np.repeat(n, 3), np.repeat(n, [1, 0, 2, 1, 1, 3], 1), np.triu(n, 1), np.tril(x)),
    lambda x, n, m: (np.pad(n, 1), np.pad(x, ((0, 1), (0, 0), (2, 0)), constant_values=3), np.pad(n, (1, 0), "edge")),
    lambda x, n, m: (np.diff(x), np.diff(x, 2, 0), np.diff(m), np.column_stack([n, n[:, 0]])),
    lambda x, n, m: (
        np.zeros_like(x),
        np.ones_like(m),
        np.full_like(n, 2.5),
        np.full_like(x, V),
        np.ones_like(n, float),
    ),
    lambda x, n, m: (
        np.zeros_like(x, shape=(x.shape[1], 2)),
        np.ones_like(x, shape=3),
        np.zeros_like(x, shape=n.shape),
    ),
    # Reductions and products
    lambda x, n, m: [getattr(a, f)() for f in ("sum", "mean", "var", "max", "min", "argmax", "any") for a in (x, n, m)],
    lambda x, n, m: [
        f(x, axis) for f in (np.sum, np.prod, np.mean, np.std, np.max, np.ptp) for axis in (1, (0, -1), ())
    ],
    lambda x, n, m: (
        x.var(0, ddof=1),
        x.std(-1, keepdims=True, ddof=1),
        n.sum(0, "float32"),
        m.all(1),
        np.argmin(x, -1),
    ),
    lambda x, n, m: (x.cumsum(0), np.cumsum(m), np.count_nonzero(n, 1), np.add.reduce(x), np.maximum.reduce(x, axis=2)),
    lambda x, n, m: [np.linalg.norm(x, p, -1, True) for p in (None, 0, 1, 2, 3, np.inf, -np.inf)] + [np.linalg.norm(n)],
    lambda x, n, m: (
        x @ W,
        W.T @ x.mT,
        n @ W,
        x @ V,
        x.dot(W),
        np.dot(x, STACK),
        np.dot(2, x),
        np.inner(x, W.T),
        m @ m.T,
    ),
    lambda x, n, m: (np.outer(V, n), np.vecdot(x, V), np.tensordot(x, n), np.tensordot(STACK, x, ([1], [2]))),
    lambda x, n, m: [np.einsum(e, x, W) for e in ("tbi,ij->tbj", "...i,ij->...j", "tbi,ij->jt", "tbi,ij")],
    lambda x, n, m: (np.einsum("tbi,ji->tbj", x, W.T), np.einsum("tbi,bi->tb", x, n), np.einsum("tbi->", x)),
    # Results of ops, and nd.math
    lambda x, n, m: (np.tanh(y := nd.ops.Relu(x)), y.T, V * y, x - y, np.stack([y, x]), y.mean(0), nd.math.silu(y)),
    lambda x, n, m: [getattr(nd.math, name)(x) for name in nd.math.__all__],
]


def inputs(T, B):
    random = np.random.default_rng(T)
    n = random.integers(-3, 4, (B, 6), np.int32)
    return random.standard_normal((T, B, 6), np.float32), n, random.random((B, 6)) < 0.5


def assert_same(found, expected):
    assert len(found) == len(expected)
    for at, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_allclose(ours, np.asarray(theirs), 2e-5, 2e-6, err_msg=f"result {at}", strict=True)


def line_of(function):
    return f"line{function.__code__.co_firstlineno}"


@pytest.mark.parametrize("function", CASES, ids=line_of)
def test_a_model_with_named_sizes_gives_what_numpy_gives(function):
    specs = nd.Spec("float32", ("T", "B", 6)), nd.Spec("int32", ("B", 6)), nd.Spec(bool, ("B", 6))
    with nd.use("generic"), np.errstate(all="ignore"):
        model = nd.trace(function, *specs)
        for sizes in (5, 3), (4, 7):
            assert_same(model(*inputs(*sizes)), function(*inputs(*sizes)))


@pytest.mark.parametrize("function", CASES, ids=line_of)
def test_a_step_on_arrays_gives_what_numpy_gives(function):
    with nd.use("generic"), np.errstate(all="ignore"):
        for sizes in (5, 3), (4, 7):
            given = inputs(*sizes)
            _, ys = nd.scan(lambda _, x: (None, function(*x)), None, [each[None] for each in given])
            assert_same([y[0, ...] for y in ys], function(*given))


def test_an_operator_in_place_keeps_the_dtype():
    def function(x):
        y = x * 1
        y += V.astype("float64")
        y *= 2
        return [y]

    with nd.use("generic"):
        assert_same(nd.trace(function, V)(V), function(V))


def assign(x):
    x[0] = 1


def accumulate(x):
    total = np.zeros((3, 6), np.float32)
    total += x


REFUSALS = [
    (lambda x: np.sort(x), "np.sort cannot be traced"),
    (lambda x: np.linalg.svd(x), "np.linalg.svd cannot be traced"),
    (lambda x: np.arctan2(x, x), "np.arctan2 cannot be traced"),
    (lambda x: np.add.outer(x, x), "np.add.outer cannot be traced"),
    (lambda x: np.exp(x, where=True), "np.exp cannot be traced with where="),
    (lambda x: x.sum(initial=1), "np.sum cannot be traced with these arguments.*initial"),
    (lambda x: x.reshape(-1, order="F"), "np.reshape cannot be traced with these arguments.*order"),
    (lambda x: np.where(x > 0), "np.where cannot be traced with these arguments"),
    (lambda x: x.tolist(), "ndarray.tolist cannot be traced"),
    (lambda x: np.array([x, x]), "no data for np.asarray"),
    (lambda x: W[x.argmax()], "nd.ops.Gather"),
    (lambda x: float(x.sum()), "no data for float"),
    (lambda x: max(x.sum(), 0), "no data for if.*np.where"),
    (lambda x: x[x > 0], "would decide the shape"),
    (lambda x: x[: x.argmax()], "bounds a slice"),
    (lambda x: x[:, 6], "index 6 is out of range"),
    (lambda x: x[0, 0, 0], "for 3 axes"),
    (lambda x: x[0.5], "index is float64"),
    (lambda x: x[::0], "step of a slice is 0"),
    (lambda x: x.sum(2), "np.sum: axes has 2, expected -2 to 1"),
    (lambda x: np.split(x, 4, 1), "multiple of 4 on axis 1"),
    (lambda x: x.reshape(4, 5), "holds the 18 elements"),
    (lambda x: x.astype(int) << 1, "<< and >> cannot"),
    (lambda x: x & x, "bitwise_and is traced only for bool"),
    (lambda x: -(x > 0), "np.negative"),
    (lambda x: x.astype("uint8") + 300, "not fit"),
    (lambda x: nd.math.softmax(x, axis=2), "nd.math.softmax"),
    (assign, "assigning to elements"),
    (accumulate, r"write a = a \+ x"),
]


@pytest.mark.parametrize("how", ["trace", "scan"])
@pytest.mark.parametrize(("function", "message"), REFUSALS, ids=[line_of(function) for function, _ in REFUSALS])
def test_what_cannot_be_traced_is_refused_by_name_at_its_line(function, message, how):
    x = inputs(2, 3)[0]
    with pytest.raises(nd.Error, match=message) as caught:
        nd.trace(function, x[0]) if how == "trace" else nd.scan(lambda _, x: (None, function(x)), None, x)
    if "not fit" not in message:
        assert function.__code__ in [frame.f_code for frame, _ in traceback.walk_tb(caught.tb)]


@pytest.mark.parametrize("name", nd.math.__all__)
def test_math_agrees_with_torch(name):
    torch = pytest.importorskip("torch")
    x = np.concatenate([RANDOM.standard_normal((3, 5)) * 3, [[-800, 800, 0, 1e-9, -30]]])
    theirs = {"log_sigmoid": "logsigmoid", "hard_sigmoid": "hardsigmoid"}.get(name, name)
    function = getattr(torch.nn.functional, theirs, None) or getattr(torch, theirs)
    parameters = inspect.signature(getattr(nd.math, name)).parameters
    if "gain" in parameters:
        gain = RANDOM.standard_normal(5)
        found, expected = getattr(nd.math, name)(x, gain), function(torch.tensor(x), [5], torch.tensor(gain), eps=1e-5)
    else:
        axis = [0] * ("axis" in parameters)
        found, expected = getattr(nd.math, name)(x, *axis), function(torch.tensor(x), *axis)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, expected.numpy(), 1e-7, 1e-12, strict=True)
