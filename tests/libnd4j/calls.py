"""Calling an op in libnd4j's convention, and comparing its outputs."""

import numpy as np

import nd

random = np.random.default_rng(17)


def normal(*shape, dtype="float64"):
    return np.asarray(random.normal(size=shape), dtype)


def call(op, inputs, i=(), t=(), b=(), d=(), **keywords):
    """The outputs, once their dtypes and shapes are seen to be the inferred ones."""
    lists = dict(iargs=list(i), targs=list(t), bargs=list(b), dargs=list(d))
    made = nd.execute(op, inputs, **lists, **keywords)
    assert [nd.Spec(y.dtype, y.shape) for y in made] == list(nd.infer(op, inputs, **lists, **keywords))
    return made


def check(made, *expected, tolerance=1e-10):
    for found, wanted in zip(made, map(np.asarray, expected), strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
