"""The layers among torch's other machinery: autograd's rules, optimisers, compiling, swapping and freezing."""

import copy
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import nd
from examples import digits
from nd.interop import torch as ndt
from nd.settings import thread_limit
from tests.torch.comparing import assert_close, leaf, results


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Linear(4, 5)
        self.stack = nn.ModuleList([nn.LSTM(5, 6, bidirectional=True), nn.GRU(12, 7), nn.RNN(7, 3)])
        self.cell = nn.LSTMCell(3, 2)

    def forward(self, x):
        x = self.front(x).tanh()
        for layer in self.stack:
            x = layer(x)[0]
        return self.cell(x[-1])[0] * 2


@pytest.fixture
def x():
    torch.manual_seed(0)
    return leaf(5, 3, 4)


@pytest.fixture
def models(x):
    theirs = Tagger()
    return ndt.swap(copy.deepcopy(theirs)), theirs


@pytest.fixture
def calls(monkeypatch):
    """The inputs, outputs and thread limit of each call that reaches nd.vjp."""
    seen = []

    def spy(op, inputs, **options):
        outputs, backward = nd.vjp(op, inputs, **options)
        seen.append(dict(inputs=inputs, outputs=outputs, threads=thread_limit(), backward=weakref.ref(backward)))
        return outputs, backward

    monkeypatch.setattr("nd.interop.torch.autograd.vjp", spy)
    return seen


def agree(ours, theirs, x):
    assert_close(results(ours, lambda model: model(x), x), results(theirs, lambda model: model(x), x))


def test_torch_is_imported_only_when_touched_and_named_when_absent():
    script = (
        "import sys, nd; nd.interop.weights; assert not {'torch', 'h5py'} & set(sys.modules)\n"
        "sys.modules['torch'] = None; nd.interop.torch"
    )
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install torch" in child.stderr


def test_swapping_there_and_back_keeps_parameters_hooks_and_results(x):
    model = Tagger()
    original, parameters, fired = copy.deepcopy(model), list(model.parameters()), []
    model.cell.register_forward_hook(lambda module, *_: fired.append(type(module)))
    for library in (ndt, nn):
        assert ndt.swap(model, back=library is nn) is model
        assert [type(layer) for layer in model.stack] == [library.LSTM, library.GRU, library.RNN]
        assert all(now is before for now, before in zip(model.parameters(), parameters, strict=True))
        agree(model, original, x)
    assert fired == [ndt.LSTMCell, nn.LSTMCell]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The tensor attributes")
def test_a_layer_made_here_swaps_back_and_exports(x):
    layer = ndt.GRU(4, 6)
    expected = layer(x)
    for export in (torch.jit.trace, torch.export.export):
        with pytest.raises(nd.UnsupportedError, match="back=True"):
            export(layer, (x,))
    assert_close(torch.export.export(ndt.swap(layer, back=True), (x,)).module()(x), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace])
@pytest.mark.parametrize("kind", [ndt.LSTM, ndt.GRUCell])
def test_scripting_and_symbolic_tracing_name_the_way_back(convert, kind):
    with pytest.raises(nd.UnsupportedError, match="back=True"):
        convert(nn.Sequential(kind(4, 6)))


def test_swapping_back_refuses_added_options_and_changes_nothing():
    model = nn.Sequential(ndt.GRU(2, 3), ndt.LSTM(3, 4, peepholes=True))
    with pytest.raises(nd.UnsupportedError, match=r"model\.1 has peepholes"):
        ndt.swap(model, back=True)
    assert type(model[0]) is ndt.GRU


def test_a_subclass_is_left_alone_with_a_warning():
    class Mine(nn.GRU):
        pass

    with pytest.warns(UserWarning, match="subclass Mine"):
        assert type(ndt.swap(Mine(2, 3))) is Mine


def test_compile(models, x):
    ours, theirs = models
    agree(torch.compile(ours, backend="aot_eager"), theirs, x)


def test_checkpointing(models, x):
    ours, theirs = models
    found = results(ours, lambda model: checkpoint(model, x, use_reentrant=False), x)
    assert_close(found, results(theirs, lambda model: model(x), x))


def test_autocast(models, x):
    ours, theirs = models
    with torch.autocast("cpu"):
        found = ours(x)
    assert_close(found, theirs(x), 3e-2)


def test_pruning_and_weight_norm(models, x):
    for model in models:
        prune.l1_unstructured(model.stack[0], "weight_hh_l0", 0.5)
        parametrizations.weight_norm(model.stack[1], "weight_ih_l0")
    agree(*models, x)


def test_a_fused_optimiser_is_followed(models, x):
    for model in models:
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1, fused=True)
        for _ in range(3):
            optimiser.zero_grad()
            model(x).sum().backward()
            optimiser.step()
    agree(*models, x)


def test_tensors_are_not_copied(calls, x):
    layer = ndt.GRU(4, 6, batch_first=True)
    output, _ = layer(x)
    (call,) = calls
    arrays = [*call["inputs"][:3], call["outputs"].h]
    for array, tensor in zip(arrays, [x, layer.weight_ih_l0, layer.weight_hh_l0, output], strict=True):
        assert np.shares_memory(array, tensor.detach().numpy())


def test_torchs_thread_count_is_followed(calls, x):
    for count in (1, 3):
        torch.set_num_threads(count)
        ndt.RNN(4, 6)(x)
    assert [call["threads"] for call in calls] == [1, 3]


def test_the_saved_work_is_freed_by_the_last_backward_pass(calls, x):
    loss = ndt.LSTM(4, 6)(x)[0].sum()
    first = torch.autograd.grad(loss, x, retain_graph=True)
    assert_close(torch.autograd.grad(loss, x), first, 0)
    assert calls[0]["backward"]() is None
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_changing_a_weight_before_backward_is_refused(x):
    layer = ndt.LSTM(4, 6)
    loss = layer(x)[0].sum()
    with torch.no_grad():
        layer.weight_hh_l0.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("platform", ["numba", "onednn", "generic"])
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_an_output_may_be_changed_in_place(kind, platform, x):
    theirs = getattr(nn, kind)(4, 6)
    ours = ndt.swap(copy.deepcopy(theirs))
    with nd.use(platform):
        found = results(ours, lambda layer: layer(x)[0].relu_(), x)
    assert_close(found, results(theirs, lambda layer: layer(x)[0].relu(), x))


def test_a_second_derivative_is_refused(x):
    ours = ndt.GRU(4, 6)
    output = ours(x)[0].sum()
    (slope,) = torch.autograd.grad(output, x, create_graph=True)
    assert_close(slope, torch.autograd.grad(ours(x)[0].sum(), x), 0)
    with pytest.raises(nd.UnsupportedError, match="no second derivative"):
        (output + slope.square().sum()).backward()


def test_frozen_layers_use_constants_and_pass_gradients_to_the_input(models, calls, x):
    ours, theirs = models
    assert ndt.freeze(ours) is ours
    for _ in range(2):
        assert_close(torch.autograd.grad(ours(x).sum(), x), torch.autograd.grad(theirs(x).sum(), x))
    first, second = calls[0]["inputs"][1], calls[len(calls) // 2]["inputs"][1]
    assert first is second and first.is_constant
    ours(x).sum().backward()
    assert ours.cell.weight_ih.grad is None
    ours.cell.unfreeze()
    ours(x).sum().backward()
    assert ours.cell.weight_ih.grad.any()


def test_frozen_layers_follow_loading_casting_and_pickling(models, x):
    ours, other = ndt.freeze(models[0]), Tagger()
    ours(x)
    ours.load_state_dict(other.state_dict())
    assert_close(ours(x), other(x))
    assert_close(pickle.loads(pickle.dumps(ours))(x), other(x))
    ours, other, x = ours.double(), other.double(), x.double()
    with torch.inference_mode():
        assert_close(ours(x), other(x), 1e-12)


def test_the_digits_example_follows_torch_and_learns():
    seen, unseen = digits.load()
    losses = {}
    for lstm in (nn.LSTM, ndt.LSTM):
        torch.manual_seed(0)
        model = digits.Reader(lstm)
        losses[lstm] = list(digits.train(model, seen, epochs=8))
    assert losses[ndt.LSTM] == pytest.approx(losses[nn.LSTM], abs=5e-3)
    assert losses[ndt.LSTM][0] == pytest.approx(losses[nn.LSTM][0], rel=1e-4)
    assert digits.accuracy(model, unseen) >= 0.95
