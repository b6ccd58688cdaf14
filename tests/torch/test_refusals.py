"""A bad call gets nd's error, whether nd's kernels or torch's code were to run it."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import nd
from nd.interop import torch as ndt

T, B, I, H = 5, 3, 4, 7
X, STATE = torch.ones(T, B, I), torch.ones(1, B, H)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        (dict(input=X[..., :3]), nd.ShapeError, r"LSTM: input has shape \(5, 3, 3\), expected \(T, B, 4\) or \(T, 4\)"),
        (dict(input=X[None]), nd.ShapeError, "input has shape"),
        (dict(input=X.double()), nd.DTypeError, "input is torch.float64, expected torch.float32"),
        (
            dict(input=X.to("meta"), lengths=[1] * B),
            nd.UnsupportedError,
            "input is on the device meta, expected the CPU",
        ),
        (dict(input=X.to_sparse()), nd.UnsupportedError, "sparse"),
        (dict(input=X.numpy()), nd.ArgumentError, "input is a ndarray, expected a tensor"),
        (dict(hx=STATE), nd.ArgumentError, r"expected the pair \(h_0, c_0\)"),
        (dict(hx=(STATE, STATE[:, :1])), nd.ShapeError, r"c_0 has shape \(1, 1, 7\), expected \(1, 3, 7\)"),
        (dict(hx=(STATE.to("meta"), STATE)), nd.UnsupportedError, "h_0 is on the device meta"),
        (dict(hx=(STATE, STATE.double())), nd.DTypeError, "c_0 is torch.float64"),
        (dict(input=X[:1], hx=(STATE, STATE.double())), nd.DTypeError, "c_0 is torch.float64"),
        (dict(input=X[:1], hx=(STATE, STATE[0])), nd.ShapeError, "c_0 has shape"),
        (dict(lengths=[5, 7, 3]), nd.ArgumentError, "7"),
        (dict(lengths=[5, -1, 3]), nd.ArgumentError, "-1"),
        (dict(lengths=[5, 1.5, 3]), nd.ArgumentError, "1.5"),
        (dict(lengths=torch.ones(B, dtype=bool)), nd.DTypeError, "lengths is bool"),
        (dict(lengths=[5, 3]), nd.ShapeError, r"\(2,\)"),
        (dict(input=pack_padded_sequence(X, [3, 2, 1]), lengths=[1, 1, 1]), nd.ArgumentError, "has its own"),
        (dict(input=nn.utils.rnn.PackedSequence(X[0], torch.tensor([1, 2]))), nd.ShapeError, "never rise"),
    ],
)
def test_bad_input_is_refused(arguments, error, message, either_way):
    with pytest.raises(error, match=message):
        ndt.LSTM(I, H)(**dict(input=X) | arguments)


def test_parameters_on_another_device_are_refused(either_way):
    with pytest.raises(nd.UnsupportedError, match="weight_ih_l0 is on the device meta"):
        ndt.GRU(I, H, device="meta")(X)


@pytest.mark.parametrize("options", [dict(cell_clip=-1), dict(projection_clip=1)])
def test_bad_options_are_refused(options):
    with pytest.raises(nd.ArgumentError, match=next(iter(options))):
        ndt.LSTM(I, H, **options)


@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell", "RNNCell"])
@pytest.mark.parametrize(
    "x, h, error, message",
    [
        (X, STATE[0], nd.ShapeError, "input has shape"),
        (X[0], STATE, nd.ShapeError, r"h_0 has shape \(1, 3, 7\), expected \(3, 7\)"),
        (X[0], STATE[0, :1], nd.ShapeError, "h_0 has shape"),
        (X[0], STATE[0].double(), nd.DTypeError, "h_0 is torch.float64"),
        (X[0], 0.0, nd.ArgumentError, "h_0 is a float"),
    ],
)
def test_a_cell_refuses_bad_input(kind, x, h, error, message, either_way):
    with pytest.raises(error, match=f"{kind}: {message}"):
        getattr(ndt, kind)(I, H)(x, (h, h) if kind == "LSTMCell" else h)
