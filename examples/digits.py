"""Train a bidirectional LSTM to read scikit-learn's handwritten digits, one row of pixels at a time.

    python examples/digits.py [--epochs 12] [--torch]

It needs the torch extra and scikit-learn. The images are E. Alpaydin and C. Kaynak's, from the UCI repository.
"""

import argparse
import time
from collections.abc import Iterator

import torch
from rich.progress import Progress
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

import nd

BATCH = 32
UNITS = 64

Digits = tuple[Tensor, Tensor]


class Reader(nn.Module):
    def __init__(self, lstm: type[nn.LSTM]) -> None:
        super().__init__()
        self.lstm = lstm(8, UNITS, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * UNITS, 10)

    def forward(self, images: Tensor) -> Tensor:
        _, (last, _) = self.lstm(images)
        return self.head(torch.cat([*last], dim=1))


def load() -> tuple[Digits, Digits]:
    """Images and labels to train on, and a quarter held out."""
    digits = load_digits()
    images, labels = torch.tensor(digits.images / 16, dtype=torch.float32), torch.tensor(digits.target)
    seen, unseen = train_test_split(range(len(labels)), test_size=0.25, stratify=digits.target, random_state=0)
    return (images[seen], labels[seen]), (images[unseen], labels[unseen])


def train(model: nn.Module, digits: Digits, epochs: int) -> Iterator[float]:
    """Yields the mean loss of each epoch."""
    images, labels = digits
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    for _ in range(epochs):
        total = 0.0
        for rows in torch.randperm(len(labels)).split(BATCH):
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
        schedule.step()
        yield total / len(labels)


@torch.no_grad()
def accuracy(model: nn.Module, digits: Digits) -> float:
    images, labels = digits
    return (model(images).argmax(1) == labels).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--torch", action="store_true", help="use torch.nn.LSTM, to compare")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")

    seen, unseen = load()
    torch.manual_seed(0)
    model = Reader(nn.LSTM if arguments.torch else nd.interop.torch.LSTM)
    start = time.perf_counter()
    with Progress() as progress:
        losses = progress.track(train(model, seen, arguments.epochs), arguments.epochs, description="Training")
        for epoch, loss in enumerate(losses, 1):
            progress.console.print(f"epoch {epoch:2}   loss {loss:.4f}")
    seconds = time.perf_counter() - start
    print(f"{accuracy(model, unseen):.1%} right on {len(unseen[1])} held-out digits, after {seconds:.1f} s")


if __name__ == "__main__":
    main()
