"""Which calls go to nd's kernels, and that the others give torch's results."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import nd
from nd.interop import torch as ndt
from tests.torch.comparing import KINDS, agree, assert_close, leaf, networks, results, tensors


@pytest.mark.parametrize("kind", KINDS)
def test_training_on_a_step_or_two_is_left_to_torch(kind, calls):
    ours, theirs = networks(kind)
    x = leaf(2, 3, 4)
    assert_close(results(ours, lambda model: model(x), x), results(theirs, lambda model: model(x), x), 0)
    assert not calls


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize(
    "kind, options",
    [
        ("LSTM", {}),
        ("LSTM", dict(bias=False)),
        ("LSTM", dict(num_layers=2, bidirectional=True, dropout=0.5)),
        ("GRU", dict(num_layers=2)),
        ("RNN", dict(nonlinearity="relu")),
    ],
)
def test_a_loop_of_short_calls(kind, options, steps, batch_first):
    x = leaf(4, *((3, steps) if batch_first else (steps, 3)), 4)

    def run(model):
        state, outputs = None, []
        for chunk in x:
            output, state = model.rnn(chunk, state)
            outputs.append(output)
        with torch.no_grad():
            output, last = model.rnn(x[0], state)
        output.zero_()
        return outputs, state, [part.detach_() for part in tensors(last)]

    assert_close(*(results(model, run, x) for model in networks(kind, batch_first=batch_first, **options)))


@pytest.mark.parametrize("kind", ["GRU", "RNN"])
def test_a_long_sequence_goes_to_the_kernels(kind, calls):
    agree(*networks(kind), leaf(90, 3, 4))
    assert len(calls) == 2


def test_a_platform_or_an_option_that_torch_lacks_asks_for_the_kernels(calls):
    x = leaf(3, 4)
    with nd.use("generic"):
        ndt.GRUCell(4, 6)(x)
    ndt.GRUCell(4, 6, gate_clip=1.0)(x)
    ndt.GRU(4, 6)(x, lengths=[2])
    assert len(calls) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_autocast_computes_in_the_dtype_of_the_parameters(kind, either_way):
    ours, theirs = networks(kind)
    x = leaf(2, 3, 4).bfloat16()
    with torch.autocast("cpu"):
        found = ours(x)
    assert_close(found, theirs(x.float()))


def test_a_mode_sees_the_work_of_a_plain_layer_and_does_not_stop_another(on_kernels):
    x, counts = leaf(5, 3, 4), []
    for model in networks("GRU"):
        with FlopCounterMode(display=False) as counter:
            model(x)
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0
    clipped = ndt.GRU(4, 6, gate_clip=0.5)
    with FlopCounterMode(display=False):
        found = clipped(x)
    assert_close(found, clipped(x), 0)


def test_a_tensor_subclass_is_passed_on(either_way):
    class Tagged(torch.Tensor):
        pass

    ours, theirs = networks("GRU")
    x = torch.randn(5, 3, 4)
    found = ours(x.as_subclass(Tagged))
    assert type(found) is Tagged
    assert_close(found.as_subclass(torch.Tensor), theirs(x))
