"""Random calls of every recurrent op, with a different size on every axis."""

import numpy as np

import nd
from nd._core.declaration import input_names

T, B, I, H, P = 5, 3, 4, 6, 2
LENGTHS = np.array([5, 0, 3])
LAYERS = {"lstmLayer": 4, "gruLayer": 3, "rnnLayer": 1}
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 5e-3, "bfloat16": 4e-2}
BOTH_WAYS = ("sum", "concat", "stack")
MODES = [(layout, way) for layout in ("tns", "nts", "nst") for way in ("forward", "backward", "sum", "concat")]
MODES.append(("tns", "stack"))
ACTIVATIONS = {
    "tanh": {},
    "relu": {},
    "sigmoid": {},
    "affine": dict(alpha=0.7, beta=0.1),
    "leaky_relu": dict(alpha=0.3),
    "thresholded_relu": dict(alpha=0.2),
    "scaled_tanh": dict(alpha=1.3, beta=0.6),
    "hard_sigmoid": {},
    "elu": dict(alpha=0.8),
    "softsign": {},
    "softplus": {},
}


def activation(role, name):
    return {f"{role}_activation": name} | {f"{role}_{key}": value for key, value in ACTIVATIONS[name].items()}


def draw(dtype="float64", seed=0, **shapes):
    random = np.random.default_rng(seed)
    return {name: random.uniform(-0.8, 0.8, shape).astype(nd.Spec(dtype, ()).dtype) for name, shape in shapes.items()}


def layer(op, dtype="float64", direction="forward", layout="tns", T=T, B=B, I=I, H=H, seed=0):
    """The keywords of a call of lstmLayer, gruLayer or rnnLayer with biases and initial states."""
    D, width = (2,) if direction in BOTH_WAYS else (), LAYERS[op] * H
    x = tuple(dict(t=T, n=B, s=I)[axis] for axis in layout)
    own = dict(cI=(*D, B, H)) if op == "lstmLayer" else dict(br=(*D, width))
    arrays = draw(dtype, seed, x=x, Wx=(*D, I, width), Wr=(*D, H, width), b=(*D, width), hI=(*D, B, H), **own)
    return arrays | dict(direction=direction, layout=layout)


def every_lstm_option(coupled=False):
    """A call of lstmLayer with all that it offers at once."""
    extras = draw(seed=1, Wr=(2, P, 4 * H), hI=(2, B, P), Wp=(2, 3 * H), Wproj=(2, H, P))
    norms = draw(seed=2, gateGain=(2, 4 * H), cellGain=(2, H), cellBias=(2, H))
    options = dict(cell_clip=0.5, gate_clip=1.2, projection_clip=0.3, forget_bias=0.4, coupled_gates=coupled)
    return layer("lstmLayer", direction="sum") | extras | norms | options | dict(seqLen=LENGTHS, keep_idle_state=True)


def forward_calls(dtype="float64"):
    """The keywords of one call of each forward op."""

    def arrays(**shapes):
        return draw(dtype, len(shapes), **shapes)

    state = (B, H)
    block = dict(cLast=state, yLast=state, W=(I + H, 4 * H), Wci=H, Wcf=H, Wco=H, b=4 * H)
    lstm = dict(h0=(B, P), c0=state, Wx=(I, 4 * H), Wh=(P, 4 * H), Wc=3 * H, Wp=(H, P), b=4 * H)
    fixed = dict(peephole=True, forget_bias=0.4, cell_clip=0.6)
    projected = fixed | dict(projection=True, projection_clip=0.2)
    rnn = arrays(Wx=(I, H), Wh=(H, H), b=2 * H, h0=state) | dict(lengths=LENGTHS)
    both = arrays(WxF=(I, H), WhF=(H, H), bF=2 * H, WxB=(I, P), WhB=(P, P), bB=2 * P, h0F=state, h0B=(B, P))
    both["lengths"] = LENGTHS
    return {
        "lstmLayer": layer("lstmLayer", dtype, "concat") | dict(seqLen=LENGTHS),
        "gruLayer": layer("gruLayer", dtype, "sum", "nts") | dict(seqLen=LENGTHS, gate_clip=0.9),
        "rnnLayer": layer("rnnLayer", dtype, "backward", "nst") | dict(seqLen=LENGTHS, gate_clip=0.9),
        "lstmLayerCell": arrays(x=(B, I), Wx=(I, 4 * H), Wr=(H, 4 * H), b=4 * H, hI=state, cI=state, Wp=3 * H),
        "lstmBlockCell": arrays(x=(B, I), **block) | fixed,
        "lstmBlock": dict(maxTSLength=3, stop_at_max_length=True) | arrays(x=(T, B, I), **block) | fixed,
        "lstmCell": arrays(x=(B, I), **lstm) | projected,
        "lstm": arrays(x=(T, B, I), **lstm) | projected,
        "gruCell": arrays(x=(B, I), h0=state, Wru=(I + H, 2 * H), Wc=(I + H, H), bru=2 * H, bc=H),
        "gru": arrays(x=(T, B, I), hI=state, Wx=(I, 3 * H), Wh=(H, 3 * H), b=3 * H),
        "static_rnn": arrays(x=(T, B, I)) | rnn,
        "dynamic_rnn": arrays(x=(B, T, I)) | rnn,
        "static_bidirectional_rnn": arrays(x=(T, B, I)) | both,
        "dynamic_bidirectional_rnn": arrays(x=(B, T, I)) | both,
        "sruCell": arrays(x=(B, I), c0=(B, I), W=(I, 3 * I), b=2 * I),
        "sru": arrays(x=(B, I, T), W=(3 * I, I), b=2 * I, c0=(B, I), mask=(B, I)),
        "sru_bi": arrays(x=(T, B, 2 * P), W=(2 * P, 6 * P), b=4 * P, c0=(B, 2 * P), mask=(B, 2 * P)),
        "LSTMUnit": arrays(h0=(1, B, H), c0=(1, B, H), gates=(1, B, 4 * H)) | dict(lengths=LENGTHS, t=3, forget_bias=1),
        "LstmUnitFunctor": arrays(gates=(B, 4 * H), prevState=state, checkI=H, checkF=H, checkO=H),
    }


def float_inputs(call):
    return [name for name, value in call.items() if isinstance(value, np.ndarray) and value.dtype.kind != "i"]


def changed(call, change):
    """The call with `change` applied to each of its float inputs."""
    return call | {name: change(call[name]) for name in float_inputs(call)}


def gradients_for(outputs):
    """A random gradient for each of a result's outputs."""
    return list(draw(outputs[0].dtype, 9, **{name: y.shape for name, y in outputs._asdict().items()}).values())


def pull_back(op, call, gradients, **keywords):
    """The gradient of each float input, by name."""
    names = [name for name in input_names(nd.registry[op]) if name in call]
    found = zip(names, nd.vjp(op, **call, **keywords)[1](gradients), strict=True)
    return {name: gradient for name, gradient in found if name in float_inputs(call)}


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def assert_close(got, expected, tolerance=1e-12):
    for mine, theirs in zip(got, expected, strict=True):
        assert mine.shape == np.shape(theirs)
        np.testing.assert_allclose(mine.astype(np.float64), theirs, atol=tolerance, rtol=tolerance, equal_nan=False)


def assert_same(got, expected):
    for mine, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)
