"""Writes Deeplearning4j zips of random layers, each of which also computes its own output in float64 NumPy."""

import io
import json
import struct
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

random = np.random.default_rng(0)


def draw(*shape):
    return random.uniform(-0.7, 0.7, shape).astype("float32").astype("float64")


def typed(name, **fields):
    return {"@class": f"org.deeplearning4j.nn.conf.{name}", **fields}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _rational(y):
    return 1.7159 * np.sign(y) * (1 - 1 / (1 + abs(y) + y**2 + 1.41645 * y**4))


ACTIVATIONS = {
    "Identity": ({}, lambda x: x),
    "TanH": ({}, np.tanh),
    "Sigmoid": ({}, sigmoid),
    "Softmax": ({}, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    "ReLU": (dict(max=None, threshold=None, negativeSlope=None), lambda x: x * (x > 0)),
    "ReLU leaky": (dict(negativeSlope=0.25), lambda x: np.maximum(x, x / 4)),
    "ReLU keyed": (
        dict(max=0.8, threshold=0.3, negativeSlope=0.1),
        lambda x: np.minimum(np.where(x < 0.3, (x - 0.3) / 10, x), 0.8),
    ),
    "SoftPlus": ({}, lambda x: np.log1p(np.exp(x))),
    "SoftSign": ({}, lambda x: x / (1 + abs(x))),
    "Swish": ({}, lambda x: x * sigmoid(x)),
    "Mish": ({}, lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    "ReLU6": ({}, lambda x: x.clip(0, 6)),
    "SELU": ({}, lambda x: 1.05070098735548 * np.where(x > 0, x, 1.67326324235438 * np.expm1(x))),
    "HardSigmoid": ({}, lambda x: (x / 5 + 0.5).clip(0, 1)),
    "HardTanH": ({}, lambda x: x.clip(-1, 1)),
    "RectifiedTanh": ({}, lambda x: np.tanh(x).clip(0)),
    "Cube": ({}, lambda x: x**3),
    "LReLU": ({}, lambda x: np.maximum(x, x / 100)),
    "LReLU keyed": (dict(alpha=0.3), lambda x: np.maximum(x, 0.3 * x)),
    "ELU": (dict(alpha=0.6), lambda x: np.where(x > 0, x, 0.6 * np.expm1(x))),
    "ThresholdedReLU": (dict(theta=0.25), lambda x: x * (x > 0.25)),
    "GELU": (dict(precise=False), lambda x: x * sigmoid(1.702 * x)),
    "GELU precise": (
        dict(precise=True),
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + (0.044715 * x) ** 3))),
    ),
    "RationalTanh": ({}, lambda x: _rational(2 * x / 3)),
}


def activation(name):
    fields, function = ACTIVATIONS[name]
    return {"@class": f"org.nd4j.linalg.activations.impl.Activation{name.split()[0]}", **fields}, function


class Layer(NamedTuple):
    json: dict
    parameters: list
    run: Callable
    """Of an array [B, F] or [B, F, T], and for a recurrent layer also of a mask."""


def columns(*arrays):
    return [array.ravel("F") for array in arrays]


def dense(nin, nout, name="TanH", kind="DenseLayer", has_bias=True):
    W, b, (entry, a) = draw(nin, nout), draw(nout) * has_bias, activation(name)
    config = typed(kind, nin=nin, nout=nout, activationFn=entry, hasBias=has_bias)
    return Layer(config, columns(W, b)[: 1 + has_bias], lambda x: a(np.moveaxis(np.moveaxis(x, 1, -1) @ W + b, -1, 1)))


def embedding(nin, nout, kind="EmbeddingLayer", has_bias=True, **fields):
    W, b, (entry, a) = draw(nin, nout), draw(nout) * has_bias, activation("TanH")

    def run(x):
        return a(np.moveaxis(W[(x[:, 0] if kind == "EmbeddingLayer" else x).astype(int)] + b, -1, 1))

    return Layer(typed(kind, nin=nin, nout=nout, activationFn=entry, **fields), columns(W, b)[: 1 + has_bias], run)


def recurrent(kind, nin, H, name="TanH", gate="Sigmoid"):
    width = H if kind == "SimpleRnn" else 4 * H
    W, R, b = draw(nin, width), draw(H, width + 3 * (kind == "GravesLSTM")), draw(width)
    pf, po, pi = R[:, width:].T if kind == "GravesLSTM" else (0, 0, 0)
    (entry, a), (gate_entry, s) = activation(name), activation(gate)

    def run(x, mask=None):
        h = c = np.zeros((len(x), H))
        steps = []
        for t in range(x.shape[2]):
            z = x[:, :, t] @ W + h @ R[:, :width] + b
            if kind == "SimpleRnn":
                h = a(z)
            else:
                g, f, o, i = np.split(z, 4, 1)
                c = s(f + pf * c) * c + s(i + pi * c) * a(g)
                h = s(o + po * c) * a(c)
            if mask is not None:
                h, c = h * mask[:, t, None], c * mask[:, t, None]
            steps.append(h)
        return np.stack(steps, 2)

    gates = {} if kind == "SimpleRnn" else dict(gateActivationFn=gate_entry, forgetGateBiasInit=1.0)
    return Layer(typed(kind, nin=nin, nout=H, activationFn=entry, **gates), columns(W, R, b), run)


def bidirectional(forward, backward, mode):
    def run(x, mask=None):
        a, b = forward.run(x, mask), backward.run(x[..., ::-1], None if mask is None else mask[:, ::-1])
        b = b[..., ::-1] if b.ndim == 3 else b
        return dict(CONCAT=np.concatenate([a, b], 1), ADD=a + b, MUL=a * b, AVERAGE=(a + b) / 2)[mode]

    config = typed("Bidirectional", bwd=backward.json, fwd=forward.json, mode=mode)
    return Layer(config, forward.parameters + backward.parameters, run)


def graves_bidirectional(nin, H):
    forward, backward = (recurrent("GravesLSTM", nin, H, "SoftSign") for _ in range(2))
    return bidirectional(forward, backward, "ADD")._replace(json=forward.json | typed("GravesBidirectionalLSTM"))


def last_of(y, mask=None):
    return (
        y[:, :, -1]
        if mask is None
        else np.stack([row[:, np.flatnonzero(m)[-1]] for row, m in zip(y, mask, strict=True)])
    )


def last_step(inner):
    config = typed("LastTimeStep", underlying=inner.json)
    return Layer(config, inner.parameters, lambda x, mask=None: last_of(inner.run(x, mask), mask))


def frozen(inner, kind="FrozenLayer", key="layer"):
    return inner._replace(json=typed(kind, **{key: inner.json}))


POOLS = dict(
    MAX=lambda x: x.max(-1), AVG=lambda x: x.mean(-1), SUM=lambda x: x.sum(-1), PNORM=lambda x: np.linalg.norm(x, 3, -1)
)


def pooling(method, **fields):
    return Layer(typed("GlobalPoolingLayer", poolingType=method, pnorm=3, **fields), [], POOLS[method])


def plain(kind, name, is_applied=True):
    entry, a = activation(name)
    return Layer(typed(kind, activationFn=entry), [], a if is_applied else lambda x: x)


def convolution(nin, nout, k, mode, s=1, p=0, d=1, order="oik"):
    W, b, (entry, a) = draw(nout, nin, k), draw(nout), activation("TanH")

    def run(x):
        e, T = d * (k - 1) + 1, x.shape[2]
        same = max((-(-T // s) - 1) * s + e - T, 0)
        x = np.pad(x, [(0, 0), (0, 0), dict(Same=(same // 2, same - same // 2), Causal=(e - 1, 0)).get(mode, (p, p))])
        windows = [x[:, :, t : t + e : d] for t in range(0, x.shape[2] - e + 1, s)]
        return a(np.einsum("tbik,oik->bot", windows, W) + b[:, None])

    sizes = dict(nin=nin, nout=nout, kernelSize=[k, 1], stride=[s, 1], padding=[p, 0], dilation=[d, 1])
    config = typed("Convolution1DLayer", activationFn=entry, convolutionMode=mode, **sizes)
    return Layer(config, [b, np.einsum(f"oik->{order}", W).ravel()], run)


def nwc(layer):
    """The layer on [B, T, F]."""

    def marked(entry):
        inner = {key: marked(entry[key]) for key in ("fwd", "bwd", "underlying", "layer") if key in entry}
        return entry | (inner or dict(rnnDataFormat="NWC"))

    def run(x, *mask):
        return np.moveaxis(layer.run(x.swapaxes(1, 2), *mask), 1, -1)

    return Layer(marked(layer.json), layer.parameters, run)


def text(string):
    return struct.pack(">H", len(string)) + string.encode()


def array(values, dtype="FLOAT", mode="MIXED_DATA_TYPES", shape=None, strides=(1, 1)):
    whole, code = ("LONG", ">i8") if mode in ("LONG_SHAPE", "MIXED_DATA_TYPES") else ("INT", ">i4")
    shape = (1, len(values)) if shape is None else shape
    header = np.array([len(shape), *shape, *strides, 0, 1, ord("f")], code)
    data = np.asarray(values).astype(dict(DOUBLE=">f8", HALF=">f2").get(dtype, ">f4"))
    data = data.view(">u2")[::2] if dtype == "BFLOAT16" else data
    buffers = [(whole, header), (dtype, data)]
    return b"".join(text(mode) + np.array(len(x), code).tobytes() + text(name) + x.tobytes() for name, x in buffers)


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, contents in entries.items():
            archive.writestr(name, json.dumps(contents) if isinstance(contents, dict) else contents)
    return file.getvalue()


def flat(layers):
    return np.concatenate([[], *(each for layer in layers for each in layer.parameters)])


def entries_of(document, layers, **options):
    if len(values := flat(layers)):
        return {"configuration.json": document, "coefficients.bin": array(values, **options)}
    return {"configuration.json": document, "coefficients.bin": b"", "noParams.marker": b""}


def chain(*layers, preprocessors=None, **options):
    confs = [dict(layer=layer.json, l2=float("nan")) for layer in layers]
    return entries_of(dict(confs=confs, inputPreProcessors=preprocessors or {}), layers, **options)


def graph(inputs, outputs, vertices, order, stores_order=True):
    """Each vertex is a Layer or its JSON, and then its inputs. `order` is that of the parameters."""

    def entry(vertex):
        is_layer = isinstance(vertex, Layer)
        return typed("LayerVertex", layerConf=dict(layer=vertex.json), preProcessor=None) if is_layer else vertex

    document = dict(networkInputs=inputs, networkOutputs=outputs)
    document["vertices"] = {name: entry(vertex) for name, (vertex, *_) in vertices.items()}
    document["vertexInputs"] = {name: vertices[name][1:] for name in sorted(vertices)}
    if stores_order:
        document["topologicalOrderStr"] = [*inputs, *order]
    return entries_of(document, [vertices[name][0] for name in order if isinstance(vertices[name][0], Layer)])
