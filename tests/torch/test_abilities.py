"""What torch can do with its own layers, it can do with swapped ones. Only options that torch lacks may refuse."""

import contextlib
import io

import onnxruntime
import pytest
import torch
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import nd
from nd.interop import torch as ndt
from tests.torch.comparing import KINDS, LAYERS, assert_close, leaf, networks, tensors

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("on_kernels")]


def second_derivative(model, x):
    leaves = [x, *model.parameters()]
    slopes = torch.autograd.grad(model(x).square().sum(), leaves, create_graph=True)
    return slopes, torch.autograd.grad(sum(each.square().sum() for each in slopes), leaves)


def func_grad(model, x):
    found = func.grad(lambda weights: func.functional_call(model, weights, x).square().sum())
    return [*found(dict(model.named_parameters())).values()]


def forward_mode(model, x):
    with forward_ad.dual_level():
        return [*forward_ad.unpack_dual(model(forward_ad.make_dual(x.detach(), x.detach().cos())))]


def vmap_of_backward(model, x):
    output = model(x)
    return func.vmap(lambda each: torch.autograd.grad(output, x, each))(torch.stack([output, output.cos()]).detach())


def onnx(model, x, dynamo):
    if dynamo:
        file = torch.onnx.export(
            model.eval(), (x.detach(),), dynamo=True, verbose=False
        ).model_proto.SerializeToString()
    else:
        torch.onnx.export(model.eval(), (x.detach(),), buffer := io.BytesIO(), dynamo=False)
        file = buffer.getvalue()
    session = onnxruntime.InferenceSession(file)
    return torch.from_numpy(session.run(None, {session.get_inputs()[0].name: x.detach().cos().numpy()})[0])


def fake(model, x):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        shape = model(mode.from_tensor(x)).shape
    return torch.tensor(shape)


DERIVATIVES = {
    "second derivative": second_derivative,
    "vectorized jacobian": lambda model, x: torch.autograd.functional.jacobian(model, x, vectorize=True),
    "vmap of backward": vmap_of_backward,
    "forward mode": forward_mode,
    "grad": func_grad,
    "jvp": lambda model, x: func.jvp(model, (x,), (x.cos(),)),
    "jacrev": lambda model, x: func.jacrev(model)(x),
}
# Each graph is run on another input than it was made with.
GRAPHS = {
    "export": lambda model, x: torch.export.export(model, (x,), strict=False).module()(x.cos()),
    "make_fx": lambda model, x: make_fx(model)(x)(x.cos()),
    "jit.trace": lambda model, x: torch.jit.trace(model, x)(x.cos()),
    "onnx by torchscript": lambda model, x: onnx(model, x, False),
    "meta": lambda model, x: torch.tensor(model.to("meta")(x.to("meta")).shape),
    "fake": fake,
}
SLOW_GRAPHS = {
    "strict export": lambda model, x: torch.export.export(model, (x,), strict=True).module()(x.cos()),
    "onnx by dynamo": lambda model, x: onnx(model, x, True),
}
ABILITIES = DERIVATIVES | GRAPHS | SLOW_GRAPHS


@pytest.fixture
def x():
    torch.manual_seed(0)
    return leaf(5, 3, 4)


def without_onednn(ability):
    """torch's fused LSTM has no forward mode."""
    return torch.backends.mkldnn.flags(False) if ability in ("forward mode", "jvp") else contextlib.nullcontext()


@pytest.mark.parametrize(
    "ability, kind",
    [(ability, kind) for ability in DERIVATIVES | GRAPHS for kind in KINDS]
    + [(ability, kind) for ability in SLOW_GRAPHS for kind in ("LSTM", "GRUCell")],
)
def test_a_swapped_module_does_what_torchs_does(ability, kind, x):
    ours, theirs = networks(kind)
    with without_onednn(ability):
        expected = ABILITIES[ability](theirs, x)
        assert_close(ABILITIES[ability](ours, x), expected)


@pytest.mark.parametrize("kind", ["GRUCell", "RNNCell"])
def test_vmap(kind, x):
    ours, theirs = networks(kind)
    stack = torch.stack([x, x.cos()])
    assert_close(func.vmap(ours)(stack), torch.stack([*map(theirs, stack)]))


@pytest.mark.parametrize("ability", ["export", "strict export", "jit.trace", "onnx by torchscript", "jacrev"])
@pytest.mark.parametrize("kind", ["LSTM", "LSTMCell"])
def test_a_frozen_module_does_so_too(ability, kind, x):
    ours, theirs = networks(kind)
    assert_close(ABILITIES[ability](ndt.freeze(ours).eval(), x), ABILITIES[ability](theirs, x))


class Ragged(nn.Module):
    """Rows of unequal length, given by `lengths=`, by packing, or, as the reference, one at a time."""

    def __init__(self, kind, way, lengths, **options):
        super().__init__()
        torch.manual_seed(0)
        library = nn if way == "apart" else ndt
        self.rnn = getattr(library, kind)(4, 6, num_layers=2, bidirectional=True, **options)
        self.way, self.lengths = way, lengths

    def forward(self, x):
        h = x[:4, :, :1].cos().expand(4, 3, self.rnn.proj_size or 6).contiguous()
        state = [h, x[1:, :, 1:2].expand(4, 3, 6).contiguous()] if isinstance(self.rnn, nn.LSTM) else [h]
        if self.way == "lengths":
            output, final = self.rnn(x, self.hx(state), lengths=self.lengths)
        elif self.way == "packed":
            output, final = self.rnn(pack_padded_sequence(x, self.lengths, enforce_sorted=False), self.hx(state))
            output = pad_packed_sequence(output, total_length=5)[0]
        else:
            outputs, finals = [], []
            for row, length in enumerate(self.lengths):
                own = self.hx([part[:, row : row + 1] for part in state])
                output, own = (
                    self.rnn(x[:length, row : row + 1], own) if length else (h.new_zeros(0, 1, 2 * h.shape[2]), own)
                )
                outputs.append(nn.functional.pad(output, (0, 0, 0, 0, 0, 5 - length)))
                finals.append(tensors(own))
            output, final = torch.cat(outputs, 1), [torch.cat(parts, 1) for parts in zip(*finals, strict=True)]
        return output + sum(part.sum((0, 2))[:, None] for part in tensors(final))

    @staticmethod
    def hx(state):
        return tuple(state) if len(state) > 1 else state[0]


@pytest.mark.parametrize(
    "ability, kind", [*((ability, "GRU") for ability in DERIVATIVES | GRAPHS), ("grad", "LSTM"), ("export", "LSTM")]
)
def test_lengths_lose_no_ability(ability, kind, x):
    ours, theirs = (Ragged(kind, way, [2, 0, 4]) for way in ("lengths", "apart"))
    expected = theirs(x.cos()) if ability == "onnx by torchscript" else ABILITIES[ability](theirs, x)
    assert_close(ABILITIES[ability](ours, x), expected)


@pytest.mark.parametrize("way", ["lengths", "packed"])
@pytest.mark.parametrize("kind, options", [*((kind, {}) for kind in LAYERS), ("LSTM", dict(proj_size=2, bias=False))])
def test_second_derivatives_of_ragged_rows(kind, options, way, x):
    assert_close(*(second_derivative(Ragged(kind, each, [2, 5, 4], **options), x) for each in (way, "apart")))


@pytest.mark.parametrize("export", [torch.jit.trace, lambda *call: torch.export.export(*call, strict=False).module()])
def test_lengths_stay_an_input_of_an_exported_graph(export, x):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = ndt.GRU(4, 6, bidirectional=True)

        def forward(self, x, lengths):
            return self.rnn(x, lengths=lengths)

    model, other = Model(), torch.tensor([5, 0, 2])
    assert_close(export(model, (x, torch.tensor([1, 3, 4])))(x, other), model(x, other))


@pytest.mark.parametrize("kind", ["LSTM", "GRUCell"])
def test_script_and_fx(kind, x):
    class Model(nn.Module):
        def __init__(self, library):
            super().__init__()
            torch.manual_seed(0)
            self.rnn = getattr(library, kind)(4, 6)

        def forward(self, x):
            return self.rnn(x[0])[0]

    ours, expected = Model(ndt), Model(nn)(x)
    assert_close(torch.fx.symbolic_trace(ours)(x), expected)
    with pytest.warns(UserWarning, match="swap the model again"):
        assert_close(torch.jit.script(ours)(x), expected)
    assert type(ndt.swap(ours).rnn) is getattr(ndt, kind)


@pytest.mark.parametrize("ability", [*DERIVATIVES, *GRAPHS, "script"])
@pytest.mark.parametrize("kind", ["GRU", "LSTMCell"])
def test_an_option_that_torch_lacks_is_refused_by_name(ability, kind, x):
    ours, _ = networks(kind)
    ours.rnn.gate_clip = 0.5
    with pytest.raises(nd.UnsupportedError, match=f"{kind} has gate_clip, which torch's own layer lacks, so it"):
        ABILITIES.get(ability, lambda model, _: torch.jit.script(model))(ours, x)
