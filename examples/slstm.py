"""Train an sLSTM, a cell that no library ships, on handwritten digits read one pixel at a time.

    python -m examples.slstm [--epochs 10]

The same cell is trained twice from one seed: under nd's scan, and in a plain torch loop. It needs the torch extra and
scikit-learn. The cell is from Beck and others, "xLSTM: Extended Long Short-Term Memory", with a single head.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
from rich.console import Console
from rich.progress import track
from rich.table import Table
from torch import Tensor, nn

import nd

from .digits import accuracy, load, train

UNITS = 48


class SLSTMCell(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.input, self.recurrent = nn.Linear(inputs, 4 * units), nn.Linear(units, 4 * units, bias=False)

    def forward(self, state: tuple[Tensor, ...], x: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        h, c, n, m = state
        i, f, g, o = (self.input(x) + self.recurrent(h)).chunk(4, -1)
        f = nn.functional.logsigmoid(f + 3) + m  # starts out remembering
        m = torch.maximum(f, i)  # keeps the exponentials in range
        i, f = (i - m).exp(), (f - m).exp()
        c, n = f * c + i * g.tanh(), f * n + i
        h = o.sigmoid() * c / n
        return (h, c, n, m), h


def torch_loop(step: nn.Module, state: Any, xs: Tensor) -> tuple[Any, Tensor]:
    """What `nd.interop.torch.scan` computes."""
    ys = []
    for x in xs:
        state, y = step(state, x)
        ys.append(y)
    return state, torch.stack(ys)


class Reader(nn.Module):
    def __init__(self, scan: Callable[..., Any]) -> None:
        super().__init__()
        self.scan, self.cell, self.head = scan, SLSTMCell(1, UNITS), nn.Linear(8 * UNITS, 10)

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.flatten(1).T[..., None]  # [64 steps, batch, 1]
        _, h = self.scan(self.cell, (torch.zeros(len(images), UNITS),) * 4, pixels)
        return self.head(torch.cat([*h[7::8]], dim=1))  # h at the end of each row of pixels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=10)
    epochs = parser.parse_args().epochs
    if epochs < 1:
        parser.error("--epochs must be at least 1")

    seen, unseen = load()
    table = Table("", "loss, first epoch", "loss, last epoch", "held-out accuracy", "first batch", "training")
    for name, scan in {"nd's scan": nd.interop.torch.scan, "torch loop": torch_loop}.items():
        torch.manual_seed(0)
        model, start = Reader(scan), time.perf_counter()
        model(seen[0][:32]).sum().backward()  # a new cell is compiled here, once for this machine
        warm = time.perf_counter()
        losses = [*track(train(model, seen, epochs), name, epochs, transient=True)]
        times = f"{warm - start:.1f} s", f"{time.perf_counter() - warm:.1f} s"
        table.add_row(name, f"{losses[0]:.4f}", f"{losses[-1]:.4f}", f"{accuracy(model, unseen):.1%}", *times)
    Console().print(table)


if __name__ == "__main__":
    main()
