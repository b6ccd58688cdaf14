"""Each gradient rule against torch. `check_op` also holds drawn calls of each to finite differences."""

import numpy as np
import pytest
import torch
from torch.nn import functional as tf

import nd
from nd import ops
from tests.gradients.comparing import arrays, assert_like_torch, rng, traced

KINKS = np.array([-3.5, -3, -1, -0.4, 0, 0.3, 1, 3, 4.5])
UNIT = np.array([-0.8, 0, 0.3])
POSITIVE = np.array([1.2, 2, 7.5])
SAME_NAMES = {
    **dict.fromkeys(["Abs", "Neg", "Relu", "Sign", "Ceil", "Floor", "Round", "Sigmoid", "Exp", "Erf"], KINKS),
    **dict.fromkeys(["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Atan", "Asinh"], KINKS),
    **dict.fromkeys(["Asin", "Acos", "Atanh"], UNIT),
    **dict.fromkeys(["Acosh", "Log", "Sqrt", "Reciprocal"], POSITIVE),
}
TIES = [np.array([[1.0, 2, -3], [0, 2, 5]]), np.array([1.0, -2, 5])]
ELEMENTWISE = [
    *[(name, {}, getattr(torch, name.lower()), [x]) for name, x in SAME_NAMES.items()],
    *[(name, {}, getattr(tf, name.lower()), [KINKS]) for name in ("Softplus", "Softsign", "Mish", "HardSwish", "Gelu")],
    ("Gelu", dict(approximate="tanh"), lambda x: tf.gelu(x, approximate="tanh"), [KINKS]),
    ("Elu", dict(alpha=0.5), lambda x: tf.elu(x, 0.5), [KINKS]),
    ("Elu", dict(alpha=-0.5), lambda x: tf.elu(x, -0.5), [KINKS]),
    ("Celu", dict(alpha=2.0), lambda x: tf.celu(x, 2.0), [KINKS]),
    ("Selu", dict(alpha=1.5, gamma=1.25), lambda x: 1.25 * tf.elu(x, 1.5), [KINKS]),
    ("LeakyRelu", dict(alpha=0.25), lambda x: tf.leaky_relu(x, 0.25), [KINKS]),
    ("LeakyRelu", dict(alpha=-0.25), lambda x: tf.leaky_relu(x, -0.25), [KINKS]),
    ("ThresholdedRelu", {}, lambda x: tf.threshold(x, 1.0, 0.0), [KINKS]),
    ("HardSigmoid", dict(alpha=0.5), lambda x: tf.hardtanh(x / 2 + 0.5, 0.0, 1.0), [KINKS]),
    ("Swish", dict(alpha=1.5), lambda x: x * torch.sigmoid(1.5 * x), [KINKS]),
    ("PRelu", {}, tf.prelu, TIES),
    ("Clip", {}, torch.clamp, [KINKS[[0, 3, 4, 8]], np.array(-1.0), np.array(3.0)]),
    ("Add", {}, torch.add, TIES),
    ("Sub", {}, torch.sub, TIES),
    ("Mul", {}, torch.mul, TIES),
    ("Div", {}, torch.div, TIES),
    ("Mod", {}, torch.remainder, [TIES[0] + 0.3, TIES[1]]),
    ("Mod", dict(fmod=True), torch.fmod, [TIES[0] + 0.3, TIES[1]]),
    ("Pow", {}, torch.pow, [np.array([[0.0], [1.5]]), np.array([0.0, 1, 2.5])]),
    ("Pow", {}, torch.pow, [KINKS[:3], np.array([0, 2, -3])]),
    ("Max", {}, torch.maximum, TIES),
    ("Min", {}, lambda a, b, c: a.minimum(b).minimum(c), [*TIES, np.array(1.0)]),
    ("Sum", {}, lambda a, b, c: a + b + c, [*TIES, np.array(1.0)]),
    ("Mean", {}, lambda a, b: (a + b) / 2, TIES),
    ("Where", {}, torch.where, [np.array([[True], [False]]), *TIES]),
    ("ReduceMax", dict(keepdims=False), torch.amax, [TIES[0].clip(max=2)]),
    ("ReduceProd", dict(axes=[1]), lambda x: x.prod(1, True), [np.array([[2.0, 0, 3], [0, 0, 4], [1, 2, 3]])]),
    ("ReduceL2", dict(axes=[1]), lambda x: x.norm(dim=1, keepdim=True), [np.array([[0.0, 0], [3, 4]])]),
]


@pytest.mark.parametrize(("name", "keywords", "function", "inputs"), ELEMENTWISE, ids=[row[0] for row in ELEMENTWISE])
def test_values_at_kinks_and_ties(name, keywords, function, inputs):
    model = nd.trace(lambda *xs: nd.execute(name, xs, **keywords), *inputs)
    with nd.use("generic"):
        assert_like_torch(model, function, inputs)


def test_clip_passes_the_gradient_at_its_bounds():
    _, backward = nd.vjp("Clip", [KINKS, -1.0, 3.0], wrt="input")
    np.testing.assert_array_equal(backward([np.ones(9)])[0], [0, 0, 1, 1, 1, 1, 1, 1, 0])


IDS = np.array([[2, 0, 2], [-1, 1, 2]])
SEQUENCE, IMAGE = ("B", "T", 6), ("B", 6, "T", 9)


def same_padding(x, span, stride):
    total = max((-(-x.shape[-1] // stride) - 1) * stride + span - x.shape[-1], 0)
    return tf.pad(x, (total // 2, total - total // 2))


RULES = {
    "broadcast": (lambda a, b: a * b, None, [("B", 1, 6), ("T", 1)]),
    "MatMul": (lambda a, b: a @ b, None, [SEQUENCE, (6, 19)]),
    "MatMul of stacks": (lambda a, b: a @ b, None, [("B", 1, "T", 6), (2, 6, 5)]),
    "MatMul of vectors": (lambda v, a, w: v @ a @ w, None, [("T",), SEQUENCE, (6,)]),
    "Gemm": (
        lambda a, b, c: ops.Gemm(a, b, c, alpha=0.5, beta=2.0, trans_a=True, trans_b=True),
        lambda a, b, c: 0.5 * a.T @ b.T + 2 * c,
        [("T", "B"), (4, "T"), (4,)],
    ),
    "Einsum": (
        lambda a, b: ops.Einsum(a, b, equation="...tc,iic->...i"),
        lambda a, b: torch.einsum("...tc,iic->...i", a, b),
        [SEQUENCE, (4, 4, 6)],
    ),
    "reductions": (
        lambda x: (x.sum(1), x.mean((0, 1)), ops.ReduceLogSumExp(x, [1]), ops.ReduceL1(x, [0]), x.min(2)),
        lambda x: (x.sum(1), x.mean((0, 1)), x.logsumexp(1, True), x.abs().sum(0, True), x.amin(2)),
        [SEQUENCE],
    ),
    "layout": (
        lambda x: ops.Tile(x.transpose(2, 0, 1).reshape(3, -1), [2, 3]),
        lambda x: x.permute(2, 0, 1).reshape(3, -1).tile(2, 3),
        [SEQUENCE],
    ),
    "slices": (
        lambda x: (x[:, 1:-1], x[1::2, -3:, ::4], x[:, ::-3], x[:, 4:1:-1, 5], x[:, 9:], x[1 :: 2**40]),
        lambda x: (x[:, 1:-1], x[1::2, -3:, ::4], x.flip(1)[:, ::3], x[:, 2:5, 5].flip(1), x[:, 9:], x[1:2]),
        [SEQUENCE],
    ),
    "Split and Concat": (
        lambda x, y: np.concatenate([ops.Split(x, [1, 2, 3], axis=2)[1], y], 1),
        lambda x, y: torch.cat([x[..., 1:3], y], 1),
        [SEQUENCE, ("B", 4, 2)],
    ),
    "Pad": (
        lambda x: (ops.Pad(x, [2, -1, 1, 3], 0.5, [1, 2]), ops.Pad(x, [0, 2, 1, 0, 3, 0], mode="reflect")),
        lambda x: (tf.pad(x, (-1, 3, 2, 1), value=0.5), tf.pad(x, (1, 0, 2, 3), "reflect")),
        [SEQUENCE],
    ),
    "Gather": (
        lambda x, w: (ops.Gather(x, IDS, axis=1), ops.Embedding(w, abs(IDS)), ops.GatherND(x, [[0, 1], [0, 1]])),
        lambda x, w: (x[:, IDS], w[abs(IDS)], x[[0, 0], [1, 1]]),
        [SEQUENCE, (4, 21)],
    ),
    "CumSum and TopK": (
        lambda x: (ops.CumSum(x, 1), ops.TopK(x, [2])[0], ops.Trilu(x)),
        lambda x: (x.cumsum(1), x.topk(2)[0], x.triu()),
        [SEQUENCE],
    ),
    "softmax": (
        lambda x: (ops.Softmax(x, axis=1), ops.LogSoftmax(x)),
        lambda x: (x.softmax(1), x.log_softmax(-1)),
        [SEQUENCE],
    ),
    "row norms": (
        lambda x, w, b: (ops.LayerNormalization(x, w, b), ops.RMSNormalization(x, w), ops.LpNormalization(x)),
        lambda x, w, b: (tf.layer_norm(x, [6], w, b), tf.rms_norm(x, [6], w, 1e-5), tf.normalize(x, dim=-1)),
        [SEQUENCE, (6,), (6,)],
    ),
    "channel norms": (
        lambda x, w, b: (
            ops.GroupNormalization(x, w, b, num_groups=2),
            ops.InstanceNormalization(x, w, b),
            ops.BatchNormalization(x, w, b, w, b, training_mode=True),
        ),
        lambda x, w, b: (
            tf.group_norm(x, 2, w, b),
            tf.instance_norm(x, None, None, w, b),
            tf.batch_norm(x, None, None, w, b, True),
        ),
        [IMAGE, (6,), (6,)],
    ),
    "Conv": (
        lambda x, w, b: ops.Conv(x, w, b, group=2, strides=(2, 3), dilations=(1, 2), pads=(1, 2, 1, 2)),
        lambda x, w, b: tf.conv2d(x, w, b, (2, 3), (1, 2), (1, 2), 2),
        [IMAGE, (38, 3, 3, 2), (38,)],
    ),
    "depthwise Conv": (
        lambda x, w: ops.Conv(x, w, group=21, strides=(1, 2), pads=(1, 2, 1, 2)),
        lambda x, w: tf.conv2d(x, w, None, (1, 2), (1, 2), 1, 21),
        [("B", 21, "T", 9), (21, 1, 3, 4)],
    ),
    "wide Conv with same padding": (
        lambda x, w: ops.Conv(x, w, strides=(3,), auto_pad="same_upper"),
        lambda x, w: tf.conv1d(same_padding(x, 5, 3), w, stride=3),
        [("B", 100, "T"), (4, 100, 5)],
    ),
    "Conv over three axes": (lambda x, w: ops.Conv(x, w), tf.conv3d, [("B", 2, "T", 3, 4), (5, 2, 2, 1, 3)]),
    "ConvTranspose": (
        lambda x, w, b: ops.ConvTranspose(x, w, b, group=3, strides=(2, 3), pads=(1, 0, 1, 0), output_padding=(1, 2)),
        lambda x, w, b: tf.conv_transpose2d(x, w, b, (2, 3), (1, 0), (1, 2), 3),
        [IMAGE, (6, 4, 3, 2), (12,)],
    ),
    "pools": (
        lambda x: (
            ops.MaxPool(x, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1), ceil_mode=True),
            ops.AveragePool(x, kernel_shape=(3, 2), strides=(2, 1), pads=(1, 1, 1, 1)),
            ops.GlobalAveragePool(x),
        ),
        lambda x: (
            tf.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            tf.avg_pool2d(x, (3, 2), (2, 1), 1, count_include_pad=False),
            x.mean((2, 3), True),
        ),
        [("B", 19, "T", 9)],
    ),
    "Resize": (
        lambda x: ops.Resize(x, None, np.float32([1, 1, 2, 3]), mode="linear"),
        lambda x: tf.interpolate(x, scale_factor=(2, 3), mode="bilinear"),
        [IMAGE],
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_rule_on_symbolic_sizes(name):
    ours, theirs, shapes = RULES[name]
    model = traced(ours, shapes)
    for sizes in (dict(B=3, T=7), dict(B=4, T=11)):
        assert_like_torch(model, theirs or ours, arrays(shapes, **sizes))


@pytest.mark.parametrize("platform", ["numba", "generic"])
def test_the_first_maximum_of_a_window_gets_its_gradient(platform):
    x = rng.integers(0, 2, (2, 3, 6, 7)).astype(np.float32)
    keywords = dict(kernel_shape=(3, 2), pads=(1, 1, 1, 1), platform=platform)
    assert_like_torch("MaxPool", lambda x: tf.max_pool2d(x, (3, 2), 1, 1), [x], **keywords)


def test_only_a_call_tells_which_sizes_broadcast():
    model = traced(lambda a, b: ops.Mul(a, b), [("A", "B"), ("C", "D")])
    for shapes in ([(3, 4), (3, 4)], [(1, 4), (3, 1)], [(3, 4), (1, 1)], [(0, 4), (1, 4)]):
        assert_like_torch(model, torch.mul, arrays(shapes))


def test_the_statistics_of_a_norm_have_gradients():
    def theirs(x, w):
        return tf.layer_norm(x, [6], w), x.mean(-1, True), (x.var(-1, False, True) + 1e-5) ** -0.5

    for without in ((), (0,)):
        outputs = ("Y", "Mean", "InvStdDev")
        assert_like_torch("LayerNormalization", theirs, arrays([(3, 6), (6,)]), without, outputs=outputs)
