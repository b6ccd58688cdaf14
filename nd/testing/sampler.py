"""Seeded random choices that can be replayed and simplified, so that a failing call can be shrunk."""

from __future__ import annotations

import random
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

Option = TypeVar("Option")


class Sampler:
    """Makes choices, and remembers each by name. Options are listed simplest first.

    A choice comes from `given`, else from `source`, else it is the simplest. Because choices have names, changing
    one leaves the others as they were.
    """

    def __init__(self, given: Mapping[str, int], source: random.Random | None = None) -> None:
        self._given, self._source = given, source
        self.made: dict[str, int] = {}

    def pick(self, name: str, options: Sequence[Option], weights: Sequence[float] | None = None) -> Option:
        if name not in self.made:
            if name in self._given or self._source is None:
                self.made[name] = self._given.get(name, 0)
            else:
                self.made[name] = self._source.choices(range(len(options)), weights)[0]
        return options[self.made[name] % len(options)]

    def chance(self, name: str, probability: float) -> bool:
        return self.pick(name, (False, True), (1 - probability, probability))

    def generator(self, name: str) -> np.random.Generator:
        """A source of values that is the same whenever these choices are replayed."""
        return np.random.default_rng([self.pick("data", range(1 << 10)), zlib.crc32(name.encode())])


def shrink(choices: Mapping[str, int], still_fails: Callable[[Sampler], bool]) -> None:
    """Try ever simpler choices, going on from each that still fails, until no one choice can be made simpler."""
    best, previous = dict(choices), None
    while best != previous:
        previous = best
        for name in previous:
            for simpler in range(min(best.get(name, 0), 12)):
                sampler = Sampler(best | {name: simpler})
                if still_fails(sampler):
                    best = sampler.made
                    break
