"""Small PyTorch networks with seeded random weights, exported to ONNX for the tests and the benchmarks."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

EXPORTERS = ("torchscript", "dynamo")
PACKINGS = ("plain", "packed", "unsorted")
WORDS, TAGS, IMAGE_HEIGHT = 1000, 17, 32


class Tagger(nn.Module):
    """An embedding, two bidirectional layers and a linear one: tokens [B, T] to scores [B, T, TAGS]."""

    def __init__(self, cell: str, packing: str) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 64)
        self.layers = getattr(nn, cell)(64, 128, num_layers=2, bidirectional=True, batch_first=True)
        self.linear = nn.Linear(256, TAGS)
        self.packing = packing

    def forward(self, tokens: torch.Tensor, lengths: torch.Tensor | None = None) -> torch.Tensor:
        x = self.embedding(tokens)
        if lengths is None:
            h, _ = self.layers(x)
        else:
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=self.packing == "packed")
            h, _ = pad_packed_sequence(self.layers(packed)[0], batch_first=True)
        return self.linear(h).log_softmax(-1)


class Crnn(nn.Module):
    """Convolutions and a bidirectional LSTM over the columns: image [B, 1, 32, W] to scores [W/4, B, TAGS]."""

    def __init__(self) -> None:
        super().__init__()
        stages = [
            (nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)) for a, b in [(1, 8), (8, 16)]
        ]
        self.features = nn.Sequential(*stages[0], *stages[1])
        self.lstm = nn.LSTM(16 * IMAGE_HEIGHT // 4, 48, bidirectional=True)
        self.linear = nn.Linear(96, TAGS)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        columns = self.features(image).flatten(1, 2).permute(2, 0, 1)
        return self.linear(self.lstm(columns)[0]).log_softmax(-1)


def tagger_inputs(rows: int, steps: int, packing: str = "plain") -> dict[str, np.ndarray]:
    random = np.random.default_rng(steps)
    inputs = {"tokens": random.integers(WORDS, size=(rows, steps))}
    if packing != "plain":
        lengths = np.linspace(steps, 1, rows).astype(np.int64)
        inputs["lengths"] = lengths if packing == "packed" else np.roll(lengths, 1)
    return inputs


def crnn_inputs(rows: int, width: int) -> dict[str, np.ndarray]:
    return {"image": np.random.default_rng(width).standard_normal((rows, 1, IMAGE_HEIGHT, width), np.float32)}


def export_tagger(folder: Path, cell: str = "LSTM", packing: str = "plain", exporter: str = "torchscript") -> Path:
    """`cell` is LSTM or GRU. Only the torchscript exporter can take packed sequences."""
    axes = {"tokens": {0: "B", 1: "T"}} | ({} if packing == "plain" else {"lengths": {0: "B"}})
    torch.manual_seed(0)
    path = folder / f"tagger-{cell}-{packing}-{exporter}.onnx"
    return export(Tagger(cell, packing), tagger_inputs(3, 5, packing), axes, path, exporter)


def export_crnn(folder: Path, exporter: str = "torchscript") -> Path:
    torch.manual_seed(0)
    return export(Crnn(), crnn_inputs(2, 20), {"image": {0: "B", 3: "W"}}, folder / f"crnn-{exporter}.onnx", exporter)


def export(
    network: nn.Module, inputs: dict[str, np.ndarray], axes: dict[str, dict[int, str]], path: Path, exporter: str
) -> Path:
    options = dict(dynamo=True, dynamic_shapes=axes) if exporter == "dynamo" else dict(dynamo=False, dynamic_axes=axes)
    arguments = tuple(map(torch.from_numpy, inputs.values()))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(), arguments, path, input_names=list(inputs), output_names=["scores"], verbose=False, **options
        )
    return path
