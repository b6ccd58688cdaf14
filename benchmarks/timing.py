"""The method: check that the runners agree, warm them up, then take medians over interleaved rounds."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import nd

AGREEMENT = 2e-5
PAUSE = 0.06  # seconds before each turn, as the last runner's thread pool spins for a while
TURN = 0.025  # seconds for which a runner is called in each round


@attrs.frozen
class Runner:
    """One library's way to do a row's work, with its weights loaded."""

    call: Callable[[], Any]
    read: Callable[[Any], Sequence[Any]] | None = list
    """From what `call` returns to the arrays to compare, outside the timing. None if its work is not the others'."""
    tolerance: float = AGREEMENT
    threads: int | None = None
    """For nd, where it is not the table's count."""
    repeats: int = 1
    """How many times over a call does the row's work."""
    times_itself: bool = False
    """Whether `call` returns the seconds of the part that counts."""


@attrs.frozen
class Contest:
    """A row, ready to time. The first runner's result is the reference."""

    work: str
    runners: Mapping[str, Runner]
    multiply_adds: int | None = None
    cold: bool = False
    """Whether first calls are the point. Then there is no warm-up, and a turn is one call."""
    most_rounds: int | None = None


@attrs.frozen
class Result:
    row: str
    work: str
    seconds: dict[str, float]
    errors: dict[str, float]
    multiply_adds: int | None = None


def measure(row: str, contest: Contest, threads: int, rounds: int) -> Result:
    with nd.threads(threads):
        errors = {} if contest.cold else check_agreement(row, contest.runners)
    turns: dict[str, list[float]] = {name: [] for name in contest.runners}
    for _ in range(min(rounds, contest.most_rounds or rounds)):
        for name, runner in contest.runners.items():
            time.sleep(PAUSE)
            with nd.threads(runner.threads or threads):
                turns[name].append(take_turn(runner, 0 if contest.cold else TURN))
    seconds = {name: statistics.median(times) for name, times in turns.items()}
    return Result(row, contest.work, seconds, errors, contest.multiply_adds)


def check_agreement(row: str, runners: Mapping[str, Runner]) -> dict[str, float]:
    """Each runner's distance from the first. This is also the warm-up, where compiling and packing happen."""
    errors, reference = {}, None
    for name, runner in runners.items():
        result = runner.call()
        if runner.read:
            arrays = [np.asarray(array).astype(np.float64).ravel() for array in runner.read(result)]
            reference = reference or arrays
            errors[name] = float(np.max([distance(*pair) for pair in zip(arrays, reference, strict=True)]))
            if not errors[name] <= runner.tolerance:
                raise SystemExit(f"{row}: {name} is off by {errors[name]:.1e}, expected at most {runner.tolerance}")
    return errors


def distance(array: np.ndarray, reference: np.ndarray) -> float:
    """Absolute, or relative to the largest value where that exceeds 1, as gradients and logits do."""
    return float(np.abs(array - reference).max() / max(1, np.abs(reference).max()))


def take_turn(runner: Runner, seconds: float = TURN) -> float:
    """The median time of a call. A first call that is short enough to feel the pause is outvoted."""
    if runner.times_itself:
        return runner.call()
    call, clock, times = runner.call, time.perf_counter, []
    end = clock() + seconds
    while not times or clock() < end:
        start = clock()
        call()
        times.append(clock() - start)
    return statistics.median(times) / runner.repeats


def quickest(*setups: Runner) -> Runner:
    """The best of several ways to set a peer up."""
    for setup in setups:
        setup.call()
    return min(setups, key=take_turn)
