"""Fit the table by which a swapped module chooses between nd's kernels and torch's code, in nd/interop/torch/costs.py.

Both are timed on modules of random kinds and sizes. Run it again when the speed of the kernels has changed.
"""

import argparse
import copy
import math
import random
import time
import warnings
from collections import defaultdict
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from scipy.optimize import nnls
from torch.nn.utils.rnn import pack_padded_sequence

from nd.interop.torch import costs, swap

from .peers import values

MOST_MULTIPLY_ADDS = 1.5e9  # beyond this the time only grows in proportion


class Trial(NamedTuple):
    call: costs.Call
    microseconds: tuple[float, float]
    """Of nd and of torch."""


def draw(chance: random.Random) -> Trial | None:
    """Time one random call. None if it is too large."""

    def size(low: float, high: float) -> int:
        return round(math.exp(chance.uniform(math.log(low), math.log(high))))

    kind, is_cell = chance.choice(["LSTM", "LSTM", "GRU", "RNN"]), chance.random() < 0.2
    mode = chance.choice(["none", "frozen", "inputs", "all", "all"])
    variant = None if is_cell else chance.choice([None] * 6 + ["packed", "float64", "projected"])
    B, H = size(0.7, 600), chance.choice([size(8, 800), 2 ** chance.randint(4, 9)])
    T, I = 1 if is_cell else chance.choice([size(0.7, 12), size(10, 300)]), chance.choice([H, size(4, 800)])
    backward, P = mode in ("inputs", "all"), H // 2 if (variant, kind) == ("projected", "LSTM") else 0
    if 4 * H * (I + H + 100) * (T * B + 30) * (3 if backward else 1) > MOST_MULTIPLY_ADDS:
        return None

    dtype = torch.float64 if variant == "float64" else torch.float32
    theirs = getattr(torch.nn, kind + "Cell" * is_cell)(I, H, dtype=dtype, **(dict(proj_size=P) if P else {}))
    ours = swap(copy.deepcopy(theirs.requires_grad_(mode == "all")))
    if mode == "frozen":
        ours.freeze()
    x = torch.randn((B, I) if is_cell else (T, B, I), dtype=dtype)
    if variant == "packed":
        x = pack_padded_sequence(x, [T, *(chance.randint(1, T) for _ in range(B - 1))], enforce_sorted=False)
    values(x).requires_grad_(mode == "inputs" or (backward and chance.random() < 0.5))
    h, c = (torch.randn((B, width) if is_cell else (1, B, width), dtype=dtype) for width in (P or H, H))
    gradient = torch.randn(*values(x).shape[:-1], P or H, dtype=dtype)

    def once(module: Any) -> float:
        start = time.perf_counter()
        output = module(x, (h, c) if kind == "LSTM" else h)
        if backward:
            values(output[0] if isinstance(output, tuple) else output).backward(gradient)
        return (time.perf_counter() - start) * 1e6

    asked = []

    def ask(*call: object) -> str:
        asked.append(call)
        return "kernels"

    def least(module: Any) -> float:
        return min(once(module) for _ in range(2 if once(module) > 8000 else 6))

    with torch.set_grad_enabled(backward), mock.patch.object(costs, "fastest", ask):
        times = least(ours), least(theirs)
    return Trial(costs.Call(*asked[0]), times)


def fit(trials: list[Trial]) -> dict[tuple[str, str], costs.Terms]:
    """Least squares on the relative error, with no negative cost."""
    rows = defaultdict(list)
    for call, times in trials:
        for contender, microseconds in zip(call.contenders, times, strict=True):
            rows[contender].append(np.array(call.terms()) / microseconds)
    solved = {contender: nnls(np.array(each), np.ones(len(each)))[0] for contender, each in sorted(rows.items())}
    return {contender: costs.Terms(*(float(f"{cost:.3g}") for cost in each)) for contender, each in solved.items()}


def verdict(trials: list[Trial]) -> str:
    """How the table that is in use does on these calls."""
    ratios = np.array([theirs / ours for _, (ours, theirs) in trials])
    chosen = np.array([costs.fastest(*call) == "kernels" for call, _ in trials])
    gain, best = (np.exp(np.log(np.where(each, ratios, 1)).mean()) for each in (chosen, ratios > 1))
    return (
        f"The table in use gives nd's kernels {chosen.sum()} of {len(trials)} calls, of which "
        f"{(ratios[chosen] < 0.95).sum()} ran under 0.95 of torch's speed. Mean speed {gain:.2f}x; at best {best:.2f}x."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.costs", description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "LSTM with projections")
    torch.set_num_threads(options.threads)
    chance, end, trials = random.Random(options.seed), time.monotonic() + options.seconds, []
    while time.monotonic() < end:
        trials += filter(None, [draw(chance)])
    for contender, terms in fit(trials).items():
        print(f"    {contender}: Terms({', '.join(f'{cost:g}' for cost in terms)}),")
    print(verdict(trials))


if __name__ == "__main__":
    main()
