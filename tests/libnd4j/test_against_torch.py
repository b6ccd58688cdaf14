"""Each op that has a backward op, and that op, against torch's result and autograd."""

import itertools

import numpy as np
import pytest

from tests.libnd4j.calls import call, check, normal

torch = pytest.importorskip("torch")
F = torch.nn.functional


def autograd(function, inputs, gY=None):
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    y = function(*tensors)
    gY = normal(*y.shape) if gY is None else np.broadcast_to(gY, y.shape).copy()
    gradients = torch.autograd.grad(y, tensors, torch.tensor(gY), allow_unused=True, materialize_grads=True)
    return y.detach().numpy(), gY, [each.numpy() for each in gradients]


def both_ways(op, function, shapes, tolerance=1e-10, **lists):
    inputs = [normal(*shape) for shape in shapes]
    y, gY, gradients = autograd(function, inputs)
    check(call(op, inputs, **lists), y, tolerance=tolerance)
    check(call(f"{op}_bp", [*inputs, gY], **lists), *gradients, tolerance=tolerance)


PAIRWISE = dict(add="add", subtract="sub", multiply="mul", divide="div", maximum="maximum", minimum="minimum")


@pytest.mark.parametrize("op", PAIRWISE)
@pytest.mark.parametrize("shapes", [[(2, 1, 4), (3, 1)], [(3, 4), ()], [(), (2, 3)], [(0, 3), (1, 3)]], ids=str)
def test_arithmetic(op, shapes):
    both_ways(op, getattr(torch, PAIRWISE[op]), shapes)


def layer_norm(axes, channel):
    def function(x, gain, bias=0):
        y = (x - x.mean(axes, keepdim=True)) / x.std(axes, correction=0, keepdim=True)
        return (y.movedim(channel, -1) * gain + bias).movedim(-1, channel)

    return function


def clipped(limit, axes):
    return lambda x: x * (limit / torch.linalg.vector_norm(x, dim=axes, keepdim=True)).clamp(max=1)


ROWS = [
    ("sigmoid", torch.sigmoid, [(3, 4)], {}),
    ("tanh", torch.tanh, [()], {}),
    ("relu", torch.relu, [(3, 4)], dict(t=[0])),
    ("softmax", lambda x: x.softmax(-1), [(2, 3, 4)], {}),
    ("softmax", lambda x: x.softmax(0), [(2, 3, 4)], dict(i=[-3])),
    ("log_softmax", lambda x: x.log_softmax(1), [(2, 3, 4)], dict(i=[1])),
    ("matmul", torch.matmul, [(4,), (4,)], dict(i=[1, 1, 1])),
    ("matmul", lambda x, y: x @ y.T, [(4,), (5, 4)], dict(i=[0, 1])),
    ("matmul", lambda x, y: -1.5 * x.T @ y, [(4, 3), (4,)], dict(i=[1], t=[-1.5, 2.0])),
    ("matmul", lambda x, y: (x.mT @ y.mT).mT, [(2, 6, 4, 3), (2, 6, 5, 4)], dict(i=[1, 1, 1])),
    ("xw_plus_b", lambda x, w, b: x @ w + b, [(2, 3), (3, 4), (4,)], dict(i=[0, 0, 0])),
    ("xw_plus_b", F.linear, [(2, 3), (4, 3), (4,)], dict(i=[1])),
    ("biasadd", torch.add, [(2, 3, 4), (4,)], {}),
    ("biasadd", lambda x, b: x + b[:, None, None], [(2, 3, 4, 5), (3,)], dict(b=[True])),
    ("layer_norm", layer_norm((1,), 1), [(3, 5), (5,), (5,)], dict(i=[1])),
    ("layer_norm", layer_norm((2,), 1), [(2, 3, 4), (3,)], dict(i=[-1])),
    ("layer_norm", layer_norm((0, 1), -1), [(2, 3, 4), (4,), (4,)], dict(i=[1, 0], b=[False])),
    ("concat", lambda *x: torch.cat(x, 1), [(2, 3), (2, 0), (2, 4)], dict(i=[-1])),
    ("concat", lambda a, b: torch.cat([a[None], b]), [(), (3,)], dict(i=[0])),
    ("slice", lambda x: x[1:, 2:5], [(4, 6)], dict(i=[1, 2, -1, 3])),
    (
        "strided_slice",
        lambda x: x[None, -1, ..., 1::2],
        [(3, 4, 6)],
        dict(i=[0, 4, 8, 1, 2, 0, -1, 0, 1, *[0] * 4, 1, 1, 1, 2]),
    ),
    ("strided_slice", lambda x: x.flip(0)[::2], [(6, 2)], dict(i=[1, 0, 1, 0, 0, 0, 0, -2])),
    ("reduce_sum", torch.sum, [(2, 3)], {}),
    ("reduce_sum", lambda x: x.sum((0, 2), keepdim=True), [(2, 3, 4)], dict(i=[-1, 0], t=[1])),
    ("reduce_mean", lambda x: x.mean(1), [(2, 3, 4)], dict(i=[1], t=[1], b=[False])),
    ("reduce_mean", torch.mean, [(5,)], dict(b=[True])),
    ("reduce_mean", torch.mean, [()], {}),
    ("reduce_max", lambda x: x.amax((0, 2)), [(2, 3, 4)], dict(i=[2, 0])),
    ("reduce_max", lambda x: x.amax((0, 1), keepdim=True), [(2, 3)], dict(b=[True])),
    ("clipbynorm", clipped(1.0, (0, 1)), [(3, 4)], dict(t=[1.0])),
    ("clipbynorm", clipped(2.0, (1,)), [(9, 4)], dict(t=[2.0], i=[1])),
]


@pytest.mark.parametrize(("op", "function", "shapes", "lists"), ROWS, ids=[f"{r[0]}{r[2]}" for r in ROWS])
def test_forward_and_backward(op, function, shapes, lists):
    both_ways(op, function, shapes, 1e-9, **lists)


WINDOWS = [(3, 1, 2, 1, 9), (2, 2, 0, 3, 10), (4, 3, 1, 1, 8), (1, 5, 0, 1, 10), (2, 7, 0, 1, 13)]
LAYOUTS = itertools.cycle(itertools.product((0, 1), (0, 1, 2)))


@pytest.mark.parametrize(
    ("mode", "window", "layouts"), [(mode, window, next(LAYOUTS)) for mode in range(3) for window in WINDOWS], ids=str
)
def test_conv1d(mode, window, layouts):
    (k, s, p, d, W), (layout, weights) = window, layouts
    span = (k - 1) * d + 1
    n = (W + 2 * p - span) // s + 1 if mode == 0 else -(-W // s)
    left = [p, int(((n - 1) * s + span - W) / 2), span - 1][mode]

    def function(x, w, b=None):
        x, w = x.mT if layout else x, w.permute([(2, 1, 0), (0, 1, 2), (0, 2, 1)][weights])
        y = F.conv1d(F.pad(x, (left, span + s + p)), w, b if b is None else b.ravel(), s, 0, d)[..., :n]
        return y.mT if layout else y

    shapes = [(2, W, 5) if layout else (2, 5, W), [(k, 5, 6), (6, 5, k), (6, k, 5)][weights], *[(1, 6)] * (k % 2)]
    both_ways("conv1d", function, shapes, i=[k if weights else -1, s, p, d, mode, layout, weights])


def reduced(errors, weights, mode):
    weighted, weights = weights * errors, weights.expand(errors.shape)
    return weighted if mode == 0 else weighted.sum() / [1, weights.sum(), (weights != 0).sum()][mode - 1]


LOSSES = {
    "log_loss": ([0.01], lambda p, l: -l * (p + 0.01).log() - (1 - l) * (1.01 - p).log()),
    "mean_sqerr_loss": ([], lambda p, l: F.mse_loss(p, l, reduction="none")),
    "softmax_cross_entropy_loss": ([0.2], lambda p, l: -((0.8 * l + 0.2 / 3) * p.log_softmax(-1)).sum(-1)),
}


@pytest.mark.parametrize("op", LOSSES)
@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize("weights", [[[0.5], [0.0], [2.0], [1.0]], 1.5], ids=["rows", "scalar"])
def test_losses(op, mode, weights):
    targs, errors = LOSSES[op]
    shape = (4, 3, 5) if "softmax" in op else (4, 3)
    inputs = [1 / (1 + np.exp(normal(*shape))), np.array(weights), normal(*shape)]
    y, *_ = autograd(lambda p, w, l: reduced(errors(p, l), w, mode), inputs)
    check(call(op, inputs, [mode], targs), y)
    *_, gradients = autograd(lambda p, w, l: reduced(errors(p, l), w, mode or 1), inputs, 1.0)
    check(call(f"{op}_grad", inputs, [mode], targs), *gradients)


def test_cross_entropy_of_a_matrix_is_torchs_with_its_smoothing():
    logits, labels, weights = normal(4, 3), np.eye(3, dtype="int32")[[2, 0, 1, 2]], normal(4)
    each = F.cross_entropy(torch.tensor(logits), torch.tensor(labels.argmax(1)), reduction="none", label_smoothing=0.3)
    op, expected = "softmax_cross_entropy_loss", weights * each.numpy()
    check(call(op, [logits, weights[:, None], labels], [0], [0.3]), expected[:, None])
    for w in (weights, weights[:, None]):
        check(call(op, [logits, w, labels], [1], [0.3]), expected.sum())


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_sparse_cross_entropy(shape):
    op, logits = "sparse_softmax_cross_entropy_loss_with_logits", normal(*shape, 5)
    labels = logits.argmin(-1)
    logits[..., 0][labels != 0] = -np.inf  # a class that is masked out
    y, _, gradients = autograd(
        lambda x: F.cross_entropy(x.view(-1, 5), torch.tensor(labels).ravel(), reduction="none").view(shape),
        [logits],
        1.0,
    )
    check(call(op, [labels, logits]), y)
    check(call(f"{op}_grad", [labels.astype("int32"), logits]), *gradients)


@pytest.mark.parametrize("op", ["sgd_updater", "rms_prop_updater", "adam_updater"])
@pytest.mark.parametrize("as_inputs", [False, True])
def test_updaters_follow_torchs_optimizers(op, as_inputs):
    x = normal(3, 4)
    tensor = torch.tensor(x, requires_grad=True)
    optimizer, settings, count = {
        "sgd_updater": (torch.optim.SGD([tensor], 0.1), [0.1], 0),
        "rms_prop_updater": (torch.optim.RMSprop([tensor], 0.1, 0.8, 0.01), [0.1, 0.8, 0.01], 1),
        "adam_updater": (torch.optim.Adam([tensor], 0.1, (0.7, 0.9)), [0.1, 0.7, 0.9, 0.01], 2),
    }[op]
    state = [np.zeros_like(x)] * count
    scalars, targs = ([np.array([[each]]) for each in settings], [9.0] * 4) if as_inputs else ([], settings)
    for step in range(4):
        if op == "adam_updater":  # torch adds its epsilon after the correction
            optimizer.param_groups[0]["eps"] = 0.01 / (1 - 0.9 ** (step + 1)) ** 0.5
        tensor.grad = torch.tensor(g := normal(3, 4))
        optimizer.step()
        u, *state = call(op, [g, *state, *scalars], [step], targs)
        check([x := x - u], tensor.detach().numpy())
