"""The layers among torch's other machinery: autograd's rules, optimisers, checkpoints, compiling and swapping."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.utils.checkpoint import checkpoint

import nd
from examples import digits
from nd.interop import torch as ndt
from tests.torch.comparing import KINDS, agree, assert_close, leaf, networks, results

pytestmark = pytest.mark.usefixtures("on_kernels")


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


def test_swap_warns_when_it_finds_nothing(recwarn):
    ndt.swap(ndt.swap(nn.GRU(2, 3)))
    assert not recwarn
    with pytest.warns(UserWarning, match="Linear holds no LSTM, GRU or RNN"):
        ndt.swap(nn.Linear(2, 3))


@pytest.mark.filterwarnings("ignore::FutureWarning", "error::UserWarning")
@pytest.mark.parametrize("norm", [parametrizations.weight_norm, nn.utils.weight_norm])
@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_with_weight_norm_swaps_both_ways(kind, norm, calls, x):
    ours, theirs = networks(kind)
    name = "weight_hh" if ours.is_cell else "weight_hh_l0"
    for model in (ndt.swap(ours, back=True), theirs):
        norm(model.rnn, name)
    for back in (False, True, False):
        calls.clear()
        agree(ndt.swap(ours, back=back), theirs, x)
        assert bool(calls) is not back
    if parametrize.is_parametrized(ours.rnn):
        assert type(parametrize.remove_parametrizations(ours.rnn, name)) is getattr(ndt, kind)
        assert_close(ours(x), theirs(x))


def test_swapping_a_parametrized_layer_leaves_its_copies_alone():
    layer = parametrizations.weight_norm(nn.GRU(2, 3), "weight_hh_l0")
    assert isinstance(ndt.swap(copy.deepcopy(layer)), ndt.GRU) and not isinstance(layer, ndt.GRU)


def test_compile(models, calls, x):
    ours, theirs = models
    agree(torch.compile(ours, backend="aot_eager"), theirs, x)
    assert len(calls) == 4  # the layers' directions; the cell is compiled


def test_a_cell_compiles_without_a_break(x):
    ours, theirs = networks("LSTMCell")
    agree(torch.compile(ours, backend="aot_eager", fullgraph=True), theirs, x)


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_frees_the_saved_work_and_redoes_it_once(kind, calls, x):
    ours, theirs = networks(kind)

    def run(model):
        output = checkpoint(model, x, use_reentrant=False)
        assert [call["backward"]() for call in calls] == [None, None]
        return output

    assert_close(results(ours, run, x), results(theirs, lambda model: model(x), x))
    assert len(calls) == 4


@pytest.mark.parametrize("kind", ["LSTM", "GRUCell"])
def test_a_hook_that_moves_saved_tensors_frees_the_saved_work(kind, calls, x):
    ours, theirs = networks(kind)

    def run(model):
        with torch.autograd.graph.saved_tensors_hooks(lambda each: each.tolist(), torch.tensor):
            output = model(x)
        assert [call["backward"]() for call in calls] == [None, None]
        return output

    assert_close(results(ours, run, x), results(theirs, lambda model: model(x), x))


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_contiguous_and_can_be_clipped_in_place(kind, rows):
    x, clipped = leaf(*(() if "Cell" in kind else (5,)), rows, 4), []
    for model in networks(kind, **({} if "Cell" in kind else dict(num_layers=2, bidirectional=True))):
        gradients = torch.autograd.grad(model.rnn(x)[0].square().sum(), [x, *model.parameters()])
        assert len({each.untyped_storage().data_ptr() for each in gradients}) == len(gradients)
        for each in gradients:
            each.mul_(0.1)
        clipped.append(nn.utils.parameters_to_vector(gradients))
    assert_close(*clipped)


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
