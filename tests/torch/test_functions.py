"""Ops and models as torch functions."""

import pickle

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import nd
from nd.interop import torch as ndt
from tests.torch.comparing import assert_close, leaf, tensors


@pytest.fixture(autouse=True)
def on_generic():
    torch.manual_seed(0)
    with nd.use("generic"):
        yield


def agree(found, expected, leaves):
    weights = [torch.randn_like(each) for each in tensors(expected)]
    assert_close(*[[each, torch.autograd.grad(tensors(each), leaves, weights)] for each in (found, expected)])


def test_an_op_with_attributes():
    x, W, b = leaf(2, 3, 9), leaf(4, 3, 5), leaf(4)
    convolve = pickle.loads(pickle.dumps(ndt.function("Conv", strides=[2], pads=[1, 1])))
    agree(convolve(x, B=b, W=W), F.conv1d(x, W, b, stride=2, padding=1), [x, W, b])


def test_inputs_that_are_variadic_whole_numbers_or_no_tensors():
    a, b, index = leaf(3, 4), leaf(3, 2), torch.tensor([2, 0, 2])
    joined = ndt.function("Concat", axis=1)(a, np.ones((3, 1), np.float32), b)
    parts = ndt.function("Split", axis=1)(ndt.function("Gather")(joined, index), [5, 2])
    agree(parts, torch.cat([a, torch.ones(3, 1), b], 1)[index].split([5, 2], 1), [a, b])


def test_a_recurrent_op_with_chosen_outputs():
    layer, x = torch.nn.LSTM(4, 5, bias=False), leaf(6, 3, 4)
    found = ndt.function("lstmLayer", outputs=["cL"])(x, layer.weight_ih_l0.T, layer.weight_hh_l0.T)
    agree(found, layer(x)[1][1][0], [x, *layer.parameters()])


def test_a_model():
    x, W = leaf(5, 3), leaf(3, 4)
    model = nd.trace(lambda x, W: (np.tanh(x @ W), x.sum(0)), nd.Spec("float32", ("N", 3)), W.detach().numpy())
    agree(ndt.function(model)(x, W=W), ((x @ W).tanh(), x.sum(0)), [x, W])
    agree(ndt.function(model, outputs=["output0"])(x.detach(), W), (x @ W).tanh(), [W])
    with torch.no_grad():
        assert_close(ndt.function(model, outputs=["output1"])(x, W), x.sum(0))


def test_an_output_shares_no_memory_with_an_input():
    x = torch.ones(2, 3)
    ndt.function("Reshape")(x, [-1]).zero_()
    assert x.all()


def test_a_second_derivative_is_refused():
    x = leaf(3)
    [slope] = torch.autograd.grad(ndt.function("Tanh")(x).sum(), x, create_graph=True)
    with pytest.raises(nd.UnsupportedError, match="Tanh has no code in torch, so it has no second derivative"):
        slope.sum().backward()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ndt.function("Tan h"), "Tanh"),
        (lambda: ndt.function(torch.tanh), "expected an op"),
        (lambda: ndt.function("Softmax", axes=1), "axes= is given, expected only axis"),
        (lambda: ndt.function("Add")(leaf(2), A=leaf(2)), "Add: A is given twice"),
        (lambda: ndt.function("Add")(leaf(2), C=leaf(2)), "no input named C"),
        (lambda: ndt.function("Tanh")(leaf(2), leaf(2)), "Tanh"),
        (lambda: ndt.function("Tanh")(torch.ones(2, device="meta")), "cannot run on the device meta"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(nd.Error, match=words):
        call()
