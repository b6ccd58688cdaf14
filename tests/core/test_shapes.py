import operator
import random

import numpy as np
import pytest

import nd
from nd.shapes import Float, Spec, provably_differ, solve, substitute, symbol

B, H, I, T = map(symbol, "BHIT")


def expression(rng, values, depth=3):
    """A random size, and its value by Python's own arithmetic."""
    if depth == 0:
        leaf = rng.choice([*values, rng.randint(-4, 9)])
        return (symbol(leaf), values[leaf]) if leaf in values else (leaf, leaf)
    (a, x), (b, y) = expression(rng, values, depth - 1), expression(rng, values, rng.randrange(depth))
    combine = rng.choice([operator.add, operator.sub, operator.mul, *([operator.floordiv, operator.mod] if y else [])])
    return combine(a, b), combine(x, y)


def test_sizes_follow_integer_arithmetic():
    rng = random.Random(0)
    for _ in range(1500):
        values = {name: rng.randrange(12) for name in "BHT"}
        size, value = expression(rng, values)
        assert substitute(size, values) == value, (size, values)
        assert not provably_differ(size, value), (size, values)


def test_sizes_have_one_form():
    assert (H + 1) * (H - 1) == H * H - 1
    assert [str(size) for size in (H + H, T * B // B, T // 2 // 3, H - H)] == ["2*H", "T", "T//6", "0"]
    assert provably_differ(4 * H, 21) and provably_differ(H + 5, 3) and not provably_differ(H, T)


PATTERNS = dict(W=Float[I + H, 4 * H], x=Float[T, B, I], h=Float[B, H], flat=Float[B * H * 2])


def shapes_for(T, B, I, H):
    return dict(W=(I + H, 4 * H), x=(T, B, I), h=(B, H), flat=(B * H * 2,))


def test_the_solver_finds_sizes_in_any_order_and_refuses_a_changed_one():
    rng = random.Random(0)
    for _ in range(200):
        sizes = {name: rng.randint(1, 9) for name in "TBIH"}
        shapes = dict(rng.sample(list(shapes_for(**sizes).items()), 4))
        assert solve(PATTERNS, {name: Spec("float32", shape) for name, shape in shapes.items()}).sizes == sizes
        name = rng.choice(list(shapes))
        shapes[name] = (*shapes[name][:-1], shapes[name][-1] + 1)
        with pytest.raises(nd.ShapeError):
            solve(PATTERNS, {name: Spec("float32", shape) for name, shape in shapes.items()})


def test_a_product_gives_its_one_open_size():
    assert solve(dict(a=Float[B], b=Float[B * H]), dict(a=Spec("f4", (3,)), b=Spec("f4", (15,)))).sizes["H"] == 5


def test_the_callers_names_are_not_the_declared_ones():
    shapes = shapes_for(T=H, B=I, I=B, H=T)
    assert solve(PATTERNS, {n: Spec("f4", s) for n, s in shapes.items()}).sizes == dict(T=H, B=I, I=B, H=T)


def test_the_odd_dtype_is_blamed():
    specs = {n: Spec("f8" if n == "x" else "f4", s) for n, s in shapes_for(5, 3, 4, 6).items()}
    with pytest.raises(nd.DTypeError, match=r"x is float64, expected float32 like W; cast it with x\.astype"):
        solve(PATTERNS, specs)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            [(5, 3, 7), (4, 24), (6, 24)],
            "x has shape (5, 3, 7), expected (T, B, I) = (5, 3, 4)\n  I = 4, from axis 0 of Wx",
        ),
        (
            [(5, 3, 4), (4, 21), (6, 24)],
            "Wx has shape (4, 21), expected (I, 4*H) = (4, 24)\n  H = 6, from axis 0 of Wr",
        ),
        ([(4,), (4, 24), (6, 24)], "x has shape (4,) of rank 1, expected (T, B, I) = (T, B, 4) of rank 3"),
    ],
)
def test_a_shape_error_shows_every_known_size(shapes, message):
    with pytest.raises(nd.ShapeError) as raised:
        nd.infer("lstmLayer", [Spec("float32", shape) for shape in shapes])
    assert str(raised.value) == f"lstmLayer: {message}"


def test_a_fraction_is_not_rounded_into_a_size():
    with pytest.raises(TypeError):
        H * 0.5


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("junk", (3,)), nd.DTypeError, "dtype is 'junk'"),
        (("f4,(", (3,)), nd.DTypeError, "expected a NumPy dtype"),
        ((None, (3,)), nd.DTypeError, "dtype is None"),
        (("float32", 3), nd.ShapeError, "shape is 3"),
        (("float32", "TB"), nd.ShapeError, "the text 'TB'"),
        (("float32", (None, 3)), nd.ShapeError, "a name such as 'B'"),
        (("float32", (-1, 3)), nd.ShapeError, "a name such as 'B'"),
        (("int64", (), 3), nd.ShapeError, "values is 3"),
        (("int64", (2,), [3]), nd.ShapeError, "do not fill"),
    ],
)
def test_a_bad_spec_is_an_nd_error(arguments, error, message):
    with pytest.raises(error, match=message):
        Spec(*arguments)


@pytest.mark.parametrize("item", [..., None, "T", 2.0, slice(None), [T, B], (T, B), Float, int], ids=repr)
def test_a_pattern_refuses_what_is_no_size(item):
    with pytest.raises(nd.ShapeError, match=r"axis 1 of a pattern is .*, expected an integer, a parameter of"):
        Float[B, item]


def test_a_pattern_refuses_a_wrong_bound_or_alternative():
    with pytest.raises(nd.ShapeError, match=r"axis 0 of a pattern is Ellipsis, .* define `infer`"):
        Float[...]
    with pytest.raises(nd.ShapeError, match=r"a bound of a pattern is 0\.5"):
        Float[B].within(0, 0.5)
    with pytest.raises(nd.ShapeError, match="expected another pattern or None"):
        Float[B] | Float


def test_a_numpy_integer_is_a_size():
    pattern = Float[B, np.int64(3)]
    assert solve(dict(x=pattern), dict(x=Spec("float32", (2, 3)))).spec(pattern).shape == (2, 3)
