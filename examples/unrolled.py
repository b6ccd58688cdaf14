"""ONNX files of many small nodes, for the tests and the benchmarks. Each function returns the file and its inputs."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from .exported import export

STEPS, LINKS, WIDTH = 60, 400, 256


class _Decoder(nn.Module):
    """Feeds each step's output back as the next one's input, in a Python loop that the export unrolls."""

    def __init__(self, step: nn.Module) -> None:
        super().__init__()
        self.step, self.linear = step, nn.Linear(WIDTH, 40)

    def forward(self, x: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        outputs = []
        for _ in range(STEPS):
            h, c = self.step(x, (h, c)) if isinstance(self.step, nn.LSTMCell) else self.step(x, (h, c))[1]
            outputs.append(x := self.linear(h))
        return torch.stack(outputs)


def export_cell(folder: Path) -> tuple[Path, dict[str, np.ndarray]]:
    return _export(nn.LSTMCell, (1,), folder / "unrolled-cell.onnx")


def export_layer(folder: Path) -> tuple[Path, dict[str, np.ndarray]]:
    return _export(nn.LSTM, (1, 1), folder / "unrolled-layer.onnx")


def _export(kind: type[nn.Module], leading: tuple[int, ...], path: Path) -> tuple[Path, dict[str, np.ndarray]]:
    torch.manual_seed(0)
    random, widths = np.random.default_rng(0), dict(x=40, h=WIDTH, c=WIDTH)
    inputs = {name: random.standard_normal((*leading, width), np.float32) for name, width in widths.items()}
    return export(_Decoder(kind(40, WIDTH)), inputs, {}, path, "torchscript"), inputs


def write_chain(folder: Path) -> tuple[Path, dict[str, np.ndarray]]:
    """Products and softmaxes of eight numbers in turn, which no runtime fuses."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for at in range(0, LINKS, 2):
        weights.append(numpy_helper.from_array(random.standard_normal((8, 8), np.float32), f"W{at}"))
        nodes.append(helper.make_node("MatMul", [f"v{at}", f"W{at}"], [f"v{at + 1}"]))
        nodes.append(helper.make_node("Softmax", [f"v{at + 1}"], [f"v{at + 2}"]))
    first, last = (helper.make_tensor_value_info(f"v{at}", onnx.TensorProto.FLOAT, (1, 8)) for at in (0, LINKS))
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "chain.onnx"
    )
    return folder / "chain.onnx", {"v0": random.standard_normal((1, 8), np.float32)}
