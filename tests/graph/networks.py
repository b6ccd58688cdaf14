"""A small recurrent network that the tests of models and of streams share."""

import numpy as np

import nd

_random = np.random.default_rng(0)


def floats(*shape):
    return _random.standard_normal(shape, np.float32)


WEIGHTS = floats(4, 24), floats(6, 24), floats(24), floats(6, 2)
_STATE = nd.Spec("float32", ("B", 6))
TAGGER_SPECS = nd.Spec("float32", ("T", "B", 4)), nd.Spec("int32", ("B",)), _STATE, _STATE


def tagger(x, lengths, h, c):
    layer = nd.ops.lstmLayer(x, *WEIGHTS[:3], lengths, h, c)
    return {"scores": nd.ops.Softmax(layer.h @ WEIGHTS[3])[0], "hN": layer.hL, "cN": layer.cL}


def tagger_inputs(T, B):
    return {"x": floats(T, B, 4), "lengths": np.full(B, T, np.int32), "h": floats(B, 6), "c": floats(B, 6)}
