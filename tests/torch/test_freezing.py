"""A frozen module keeps its weights packed, follows them, and does not pretend to learn."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.func import functional_call, grad
from torch.nn.utils import parametrizations
from torch.optim.swa_utils import AveragedModel

from nd.interop import torch as ndt
from tests.torch.comparing import KINDS, Network, assert_close, leaf, networks


@pytest.fixture
def x():
    torch.manual_seed(0)
    return leaf(5, 3, 4)


def frozen(kind, x, **options):
    """A frozen Network that has packed its weights, and torch's."""
    ours, theirs = networks(kind, **options)
    with torch.no_grad():
        ndt.freeze(ours.eval())(x)
    return ours, theirs


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_reach_the_input_alone_until_it_is_unfrozen(kind, x, either_way):
    ours, theirs = frozen(kind, x)
    assert repr(ours.rnn) == repr(theirs.rnn)[:-1] + ", frozen=True)"
    ours(x).sum().backward()
    assert_close(x.grad, torch.autograd.grad(theirs(x).sum(), x))
    assert all(each.grad is None for each in ours.parameters())
    assert repr(ours.rnn.unfreeze()) == repr(theirs.rnn)
    assert_close(*(torch.autograd.grad(model(x).sum(), [*model.parameters()]) for model in (ours, theirs)))


def test_the_weights_are_packed_once(x, on_kernels, calls):
    ours, _ = frozen("LSTM", x)
    ours(x)
    first, last = calls[0]["inputs"][1], calls[-1]["inputs"][1]
    assert first is last and first.is_constant


@pytest.mark.parametrize("kind", ["LSTM", "GRUCell"])
def test_it_warns_in_training_mode_only(kind, x, either_way, recwarn):
    ours, _ = frozen(kind, x)
    ours(x)
    with torch.no_grad():
        ours.train()(x)
    copy.deepcopy(ours).requires_grad_(False)(x)
    assert not recwarn
    with pytest.warns(UserWarning, match=f"{kind} is frozen, so it learns nothing"):
        ours(x)


def fused_step(model):
    for each in model.parameters():
        each.grad = each.detach().cos()
    torch.optim.SGD(model.parameters(), lr=0.1, fused=True).step()


def last(model):
    return [*model.parameters()][1]


CHANGES = {
    "in place": lambda model: last(model).detach()[1, 2].add_(1),
    "through data": lambda model: last(model).data.mul_(0.5),
    "a row through data": lambda model: last(model).data[7].fill_(0.1),
    "a column through numpy": lambda model: last(model).detach().numpy()[:, 3].fill(0.3),
    "a bias through data": lambda model: [*model.parameters()][3].data[1:2].add_(1),
    "new data": lambda model: setattr(last(model), "data", last(model).data.flip(0)),
    "shared memory": lambda model: last(model).share_memory_().data.mul_(0.5),
    "a fused step": fused_step,
    "loading": lambda model: model.load_state_dict({k: v.flip(0) for k, v in model.state_dict().items()}),
    "assigning": lambda model: model.load_state_dict({k: -v for k, v in model.state_dict().items()}, assign=True),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind, units", [("LSTM", 6), ("GRUCell", 6), ("GRU", 150)])
def test_it_follows_a_change(kind, units, change, x, on_kernels):
    ours, theirs = frozen(kind, x, units=units)
    for model in (ours, theirs):
        CHANGES[change](model)
    assert_close(ours(x), theirs(x))


@pytest.mark.parametrize("kind", ["LSTM", "GRUCell"])
def test_it_uses_lent_weights_and_gives_them_back(kind, x, either_way):
    (ours, theirs), other = frozen(kind, x), Network(kind)
    for lent in (dict(other.named_parameters()), other.state_dict()):
        assert_close(functional_call(ours, lent, x), other(x))
        assert_close(ours(x), theirs(x))
    slopes = (grad(lambda lent, model=model: functional_call(model, lent, x).sum())(lent) for model in (ours, theirs))
    assert_close(*([*each.values()] for each in slopes))


def test_it_follows_an_average(x, on_kernels):
    averages = [AveragedModel(model) for model in frozen("LSTM", x)]
    for other in (Network("LSTM"), Network("LSTM")):
        for average in averages:
            average.update_parameters(other)
        assert_close(*(average(x) for average in averages))


def test_it_follows_a_parametrization(x, either_way):
    ours, theirs = frozen("GRU", x)
    for model in (ours, theirs):
        parametrizations.weight_norm(model.rnn, "weight_hh_l0")
        model(x)
        model.rnn.parametrizations.weight_hh_l0.original0.data.mul_(2)
    assert_close(ours(x), theirs(x))
    assert not ours(x.detach()).requires_grad


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("kind", ["LSTM", "GRUCell"])
def test_a_copy_is_frozen_and_has_its_own_weights(kind, duplicate, x, on_kernels):
    (ours, theirs), other = frozen(kind, x), Network(kind).double()
    twin = duplicate(ours).double()
    twin.load_state_dict(other.state_dict())
    assert "frozen=True" in repr(twin)
    with torch.inference_mode():
        assert_close(twin(x.double()), other(x.double()), 1e-12)
        assert_close(duplicate(ours)(x), theirs(x))
    assert_close(ours(x), theirs(x))


def test_models_pickled_by_the_first_release_load_and_run(either_way):
    """The file is a torch.save, under nd 0.1.0, of an input and of modules that had run on it, with their outputs.

    They are a swapped module of each kind, a frozen one of each kind, and an LSTM with all the added options.
    """
    saved = torch.load(Path(__file__).with_name("release_0_1.pt"), weights_only=False)
    assert len(saved["modules"]) == 2 * len(KINDS) + 1
    for name, module in saved["modules"].items():
        assert_close(module(saved["x"]), saved["outputs"][name])
        assert ("frozen=True" in repr(module)) is name.startswith("frozen")
        if name != "options":
            nn.init.normal_(last(module).data)
            assert_close(module(saved["x"]), ndt.swap(copy.deepcopy(module), back=True)(saved["x"]))
