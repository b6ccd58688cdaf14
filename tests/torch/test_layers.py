"""The drop-in layers and cells against their namesakes in torch.nn."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import nd
from nd.interop import torch as ndt
from tests.torch.comparing import assert_close, leaf, results, tensors

pytestmark = [pytest.mark.filterwarnings("ignore:LSTM with projections"), pytest.mark.usefixtures("on_kernels")]

T, B, I, H = 5, 3, 4, 7
KINDS = ["LSTM", "GRU", "RNN"]


def pair(kind, *arguments, **options):
    made = []
    for library in (ndt, nn):
        torch.manual_seed(0)
        made.append(getattr(library, kind)(*arguments, **options))
    return made


def initial_state(layer, *rows, dtype=torch.float32):
    depth = layer.num_layers * (1 + layer.bidirectional)
    h = leaf(depth, *rows, layer.proj_size or layer.hidden_size, dtype=dtype)
    return (h, leaf(depth, *rows, layer.hidden_size, dtype=dtype)) if isinstance(layer, nn.LSTM) else h


@pytest.mark.parametrize("form", ["padded", "unbatched", "packed", "unsorted"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_outputs_and_gradients_match_torch(seed, kind, form):
    choose = random.Random(f"{seed} {kind} {form}").choice
    options = {name: choose([False, True]) for name in ("bias", "batch_first", "bidirectional")}
    options |= dict(num_layers=choose([1, 2, 3]), dtype=choose([torch.float32, torch.float32, torch.float64]))
    options |= dict(dropout=choose([0, 0.3]) if options["num_layers"] > 1 else 0)
    own = dict(LSTM=dict(proj_size=choose([0, 2])), RNN=dict(nonlinearity=choose(["tanh", "relu"])))
    ours, theirs = pair(kind, I, choose([H, 17, 33]), **options, **own.get(kind, {}))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_close(list(ours.parameters()), list(theirs.parameters()), 0)
    assert repr(ours) == repr(theirs)

    rows = () if form == "unbatched" else (B,)
    x = leaf(*((*rows, T) if ours.batch_first else (T, *rows)), I, dtype=options["dtype"])
    state = choose([None, initial_state(ours, *rows, dtype=options["dtype"])])
    lengths = {"packed": [5, 3, 1], "unsorted": [2, 1, 4]}.get(form)

    def run(layer):
        return layer(pack_padded_sequence(x, lengths, ours.batch_first, form == "packed") if lengths else x, state)

    assert_close(results(ours, run, [x, state]), results(theirs, run, [x, state]))


@pytest.mark.parametrize("rows", [(), (B,)])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("kind, more", [("LSTMCell", ()), ("GRUCell", ()), ("RNNCell", ()), ("RNNCell", ("relu",))])
def test_cells_match_torch(kind, more, bias, rows):
    ours, theirs = pair(kind, I, H, bias, *more)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    x = leaf(T, *rows, I)

    def run(cell):
        state = None
        for step in x:
            state = cell(step, state)
        return state

    assert_close(results(ours, run, x), results(theirs, run, x))


@pytest.mark.parametrize("lengths", [[2, 5, 3], torch.tensor([2, 5, 3])])
@pytest.mark.parametrize("kind", KINDS)
def test_lengths_give_what_packing_does_and_padding_is_never_read(kind, lengths):
    ours, theirs = pair(kind, I, H, 2, batch_first=True, bidirectional=True)
    x, state = leaf(B, T, I), initial_state(ours, B)
    x.data[torch.arange(T) >= torch.as_tensor(lengths)[:, None]] = torch.nan

    def packed(layer):
        output, final = layer(pack_padded_sequence(x, lengths, True, False), state)
        return pad_packed_sequence(output, True)[0], final

    found = results(ours, lambda layer: layer(x, state, lengths=lengths), [x, state])
    assert_close(found, results(theirs, packed, [x, state]))


@pytest.mark.parametrize("platform", ["numba", "onednn", "generic"])
@pytest.mark.parametrize("kind", KINDS)
def test_what_lies_between_unpacked_rows_is_never_read(kind, platform, monkeypatch):
    spoiled = SimpleNamespace(**vars(np) | {"empty": lambda shape, dtype: np.full(shape, np.nan, dtype)})
    monkeypatch.setattr("nd.interop.torch.packing.np", spoiled)
    ours, theirs = pair(kind, I, H, bidirectional=True)
    x = leaf(T, B, I)

    def run(layer):
        return layer(pack_padded_sequence(x, [2, 5, 3], enforce_sorted=False))

    with nd.use(platform):
        assert_close(results(ours, run, x), results(theirs, run, x))


def test_a_packed_output_keeps_the_order_of_its_rows():
    ours, theirs = pair("GRU", I, H)
    packed = pack_padded_sequence(leaf(T, B, I), [2, 5, 3], enforce_sorted=False)
    assert_close(pad_packed_sequence(ours(packed)[0]), pad_packed_sequence(theirs(packed)[0]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_of_length_zero_keeps_its_state(kind):
    layer = getattr(ndt, kind)(I, H, bidirectional=True)
    state = initial_state(layer, B)
    output, final = layer(leaf(T, B, I), state, lengths=[5, 0, 3])
    assert not output[:, 1].any()
    assert_close([each[:, 1] for each in tensors(final)], [each[:, 1] for each in tensors(state)], 0)


def test_an_empty_batch():
    ours, theirs = pair("GRU", I, H)
    assert_close(ours(leaf(T, 0, I)), theirs(leaf(T, 0, I)))


ADDED = dict(peepholes=True, layer_norm=True, gate_clip=1.5, cell_clip=0.7, projection_clip=0.1, proj_size=2)


@pytest.mark.parametrize(
    "kind, units, options",
    [("LSTM", 2, {}), ("GRU", 2, {}), ("RNN", 2, {}), ("LSTM", 3, ADDED), ("GRU", 2, dict(gate_clip=0.5))],
)
def test_gradcheck(kind, units, options):
    torch.manual_seed(0)
    layer = getattr(ndt, kind)(2, units, 1 if options else 3, bidirectional=True, dtype=torch.float64, **options)
    names = [name for name, _ in layer.named_parameters()]
    state = tensors(initial_state(layer, 2, dtype=torch.float64))

    def run(x, *rest):
        hx = rest[:2] if kind == "LSTM" else rest[0]
        parameters = dict(zip(names, rest[len(state) :], strict=True))
        return tuple(tensors(functional_call(layer, parameters, (x, hx), dict(lengths=[3, 2]))))

    assert torch.autograd.gradcheck(run, (leaf(3, 2, 2, dtype=torch.float64), *state, *layer.parameters()))


def written_out(layer, x):
    """An LSTM with all the added options, in torch's own operations."""
    norm = nn.functional.layer_norm
    h, c, outputs = x.new_zeros(B, 2), x.new_zeros(B, H), []
    peep_i, peep_f, peep_o = layer.weight_peephole_l0.chunk(3)
    gains, biases = layer.gate_gain_l0.chunk(4), (layer.bias_ih_l0 + layer.bias_hh_l0).chunk(4)
    for step in x:
        sums = (step @ layer.weight_ih_l0.T + h @ layer.weight_hh_l0.T).chunk(4, 1)

        def gate(at, peep, sums=sums):
            return norm(sums[at] + peep, [H], gains[at], biases[at]).clamp(-1.5, 1.5)

        c = (gate(1, peep_f * c).sigmoid() * c + gate(0, peep_i * c).sigmoid() * gate(2, 0).tanh()).clamp(-0.7, 0.7)
        h = gate(3, peep_o * c).sigmoid() * norm(c, [H], layer.cell_gain_l0, layer.cell_bias_l0).tanh()
        h = (h @ layer.weight_hr_l0.T).clamp(-0.1, 0.1)
        outputs.append(h)
    return torch.stack(outputs), (h[None], c[None])


def test_the_added_options_follow_their_equations():
    torch.manual_seed(0)
    layer, x = ndt.LSTM(I, H, dtype=torch.float64, **ADDED), leaf(T, B, I, dtype=torch.float64)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.6)
    assert_close(results(layer, lambda each: each(x), x), results(layer, lambda each: written_out(each, x), x), 1e-10)


def test_a_cell_with_added_options_is_one_step_of_the_layer():
    torch.manual_seed(0)
    options = dict(peepholes=True, layer_norm=True, gate_clip=1.0, cell_clip=0.5)
    layer, cell, x = ndt.LSTM(I, H, **options), ndt.LSTMCell(I, H, **options), leaf(2, B, I)
    nn.init.normal_(layer.weight_peephole_l0)
    cell.load_state_dict({name.removesuffix("_l0"): value for name, value in layer.state_dict().items()})
    assert_close(cell(x[1], cell(x[0])), [each[0] for each in layer(x)[1]])


def test_added_parameters_start_and_reset_as_neutral():
    layer = ndt.LSTM(I, H, peepholes=True, layer_norm=True)
    for _ in range(2):
        assert not layer.weight_peephole_l0.any() and not layer.cell_bias_l0.any()
        assert (layer.gate_gain_l0 == 1).all() and (layer.cell_gain_l0 == 1).all()
        layer.reset_parameters()


@pytest.mark.parametrize("dtype, tolerance", [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
def test_half_precision(dtype, tolerance):
    ours, theirs = pair("LSTM", I, H)
    x = leaf(T, B, I)
    found, expected = ours.to(dtype)(x.to(dtype))[0], theirs(x)[0]
    assert found.dtype == dtype
    assert_close(found.float(), expected, tolerance)
    assert_close(torch.autograd.grad(found.sum(), x), torch.autograd.grad(expected.sum(), x), tolerance)


def stepwise(layer, x, state, resets):
    """torch's one-way layer, called on a step at a time with the state of each row that is reset put to zero."""
    outputs = []
    for step, keeps in zip(x.split(1), ~resets[..., None], strict=True):
        output, state = layer(step, tuple(part * keeps for part in state) if type(state) is tuple else state * keeps)
        outputs.append(output)
    return torch.cat(outputs), state


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_resets_zero_the_state_of_every_layer(kind, batch_first):
    ours, theirs = pair(kind, I, H, num_layers=2)
    ours.batch_first, turn = batch_first, lambda each: each.transpose(0, 1) if batch_first else each
    x, state, resets = leaf(T, B, I), initial_state(ours, B), torch.arange(T * B).view(T, B) % 4 == 0

    def run(layer):
        output, final = layer(turn(x), state, resets=turn(resets))
        return turn(output), final

    expected = results(theirs, lambda layer: stepwise(layer, x, state, resets), [x, state])
    assert_close(results(ours, run, [x, state]), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_resets_in_both_directions_are_the_same_in_torchs_operations(kind):
    layer, x, resets = pair(kind, I, H, bidirectional=True)[0], leaf(T, B, I), torch.arange(T * B).view(T, B) % 4 == 1
    loss = layer(x, lengths=[5, 2, 4], resets=resets)[0].square().sum()
    leaves = [x, *layer.parameters()]
    assert_close(torch.autograd.grad(loss, leaves, create_graph=True), torch.autograd.grad(loss, leaves))


@pytest.mark.parametrize("kind", KINDS)
def test_recurrent_dropout_drops_the_same_columns_of_weight_hh_at_every_step(kind):
    ours, theirs = getattr(ndt, kind)(I, H, recurrent_dropout=0.4), getattr(nn, kind)(I, H)
    theirs.load_state_dict(ours.state_dict())
    x = leaf(T, B, I)

    def by_rows(layer):
        masks = nn.functional.dropout(torch.ones(B, H), 0.4)
        weights = [{"weight_hh_l0": layer.weight_hh_l0 * mask} for mask in masks]
        return torch.stack([functional_call(layer, each, x[:, row])[0] for row, each in enumerate(weights)], 1)

    assert_close(results(ours, lambda layer: layer(x)[0], x), results(theirs, by_rows, x))
    assert_close(torch.func.grad(lambda x: ours.eval()(x)[0].sum())(x), torch.autograd.grad(theirs(x)[0].sum(), x)[0])


def test_gradients_that_nobody_needs_are_not_asked_for(calls):
    ours, theirs = pair("LSTM", I, H, num_layers=2)
    x = torch.randn(T, B, I)
    for layer in (ours, theirs):
        layer.weight_hh_l1.requires_grad_(False)
        layer.bias_ih_l1.requires_grad_(False)
        layer(x)[0].sum().backward()
    assert [call["wrt"] for call in calls] == [("Wx", "Wr", "b"), ("x", "Wx", "b")]
    assert_close(*[[each.grad for each in layer.parameters() if each.requires_grad] for layer in (ours, theirs)])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: ndt.GRU(I, H, recurrent_dropout=1.5), "GRU: recurrent_dropout is 1.5, expected a number from 0"),
        (lambda x: ndt.GRU(I, H)(x, resets=torch.zeros(T, B)), "resets is torch.float32, expected torch.bool"),
        (lambda x: ndt.GRU(I, H)(x, resets=x[..., 0].T > 0), r"resets has shape \(3, 5\), expected \(5, 3\)"),
        (lambda x: ndt.GRU(I, H)(pack_padded_sequence(x, [5, 2, 1]), resets=x[..., 0] > 0), "PackedSequence"),
    ],
)
def test_bad_resets_and_rates(call, words):
    with pytest.raises(nd.Error, match=words):
        call(torch.randn(T, B, I))
