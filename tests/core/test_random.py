"""An op that draws random numbers runs on every call of a model."""

import itertools

import numpy as np
import pytest

import nd

pytestmark = pytest.mark.usefixtures("own_declarations")
zeros = np.zeros(3)


def declare_counter(name, **members):
    """An op that adds 0, 1, 2 and so on to its input, so that every draw can be told from the others."""

    def infer(self, x=None):
        return dict(y=nd.Spec("float64", (3,)) if x is None else nd.Spec(x.dtype, x.shape))

    nd.op(name)(type(name, (), dict(infer=infer, **members)))
    draws = itertools.count()
    nd.kernel(name, platform="generic")(lambda op, x: (zeros if x is None else x) + next(draws))
    return getattr(nd.ops, name)


@pytest.mark.parametrize("inputs", [(), (zeros,), (nd.constant(zeros),), ([0.0] * 3,)], ids=str)
def test_it_is_neither_folded_nor_frozen_into_a_weight(inputs):
    draw = declare_counter("draw", random=True)
    assert [draw(*inputs).y[0] for _ in range(3)] == [0, 1, 2]  # which also opens the fast path
    model = nd.trace(lambda x: x + nd.ops.Neg(draw(*inputs)), nd.Spec("float64", ("N",)))
    with nd.use("generic"):
        assert [model(zeros)[0][0] for _ in range(6)] == [-3, -4, -5, -6, -7, -8]
    assert isinstance(draw(*inputs).y, np.ndarray)


def test_two_draws_in_one_model_differ():
    draw = declare_counter("draw", random=True)
    first, second = nd.trace(lambda: [draw(), draw()])()
    assert sorted([first[0], second[0]]) == [0, 1]


@pytest.mark.parametrize(
    "members",
    [dict(random=True, __annotations__=dict(random=bool)), dict(random=lambda self: 4), {}],
    ids=["field", "method", "neither"],
)
def test_a_field_or_a_method_called_random_says_nothing(members):
    plain = declare_counter("plain", **members)
    model = nd.trace(lambda x: x + np.asarray(plain(zeros)), zeros)
    with nd.use("generic"):
        assert [model(zeros)[0][0] for _ in range(2)] == [0, 0]


def test_check_op_checks_all_but_the_values():
    @nd.op("jitter")
    class Jitter:
        random = True

        def signature(self, B, N):
            return dict(x=nd.Float[B, N]), dict(y=nd.Float[B, N])

    rng = np.random.default_rng(0)

    @nd.gradient("jitter", platform="generic")
    def gradient(op, x):
        gain = rng.normal(size=x.shape).astype(x.dtype)
        return x * gain, lambda dy: nd.ops.Mul(dy, gain, platform="generic")

    nd.kernel("jitter", platform="generic")(lambda op, x: gradient(op, x)[0])
    report = nd.testing.check_op("jitter", platforms=["generic"], calls=12)
    assert report.differentiated["generic"] >= 12 and report.slopes == 0

    nd.kernel("jitter", platform="onednn")(lambda op, x: np.add(x, 1, out=x))
    with pytest.raises(AssertionError, match="onednn changes an input"):
        nd.testing.check_op("jitter", calls=12)
