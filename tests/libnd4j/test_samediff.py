"""The example of a graph executor, against torch."""

import numpy as np
import pytest

from examples import samediff


def test_it_prints_symbolic_shapes_and_a_falling_loss(capsys):
    samediff.main()
    lines = capsys.readouterr().out.splitlines()
    shapes = ["[T, B, 16]", "[B, 16]", "[B, 3]", "[B, 3]", "[B, 3]", "[]"]
    assert [line.partition("float32")[2] for line in lines[:6]] == shapes
    assert float(lines[-1].split()[-1]) < float(lines[6].split()[-1]) / 10


def test_its_loss_follows_torchs():
    torch = pytest.importorskip("torch")
    parameters, data = samediff.problem()
    lstm, dense = torch.nn.LSTM(5, 16), torch.nn.Linear(16, 3)
    own = dict(Wx=lstm.weight_ih_l0, Wr=lstm.weight_hh_l0, b=lstm.bias_ih_l0, W=dense.weight, bias=dense.bias)
    with torch.no_grad():
        lstm.bias_hh_l0.zero_()
        for name, parameter in own.items():
            parameter.copy_(torch.tensor(parameters[name].T))
    optimizer, expected = torch.optim.Adam(own.values(), lr=0.02, eps=1e-8), []
    for _ in range(30):
        optimizer.zero_grad()
        p = dense(lstm(torch.tensor(data["x"]))[0].mean(0)).softmax(-1)
        loss = torch.nn.functional.binary_cross_entropy(p, torch.tensor(data["labels"]))
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    # Epsilon meets sqrt(v) before its correction here, and after it in torch.
    np.testing.assert_allclose(list(samediff.train(parameters, data, 30)), expected, rtol=5e-3)
