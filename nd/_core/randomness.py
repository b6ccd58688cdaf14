"""The generators that random ops draw from."""

import struct
from contextvars import ContextVar

import numpy as np


class Streams:
    """The generators of one `nd.seed` block, or of all that runs outside any."""

    def __init__(self, seed: int | None = None) -> None:
        self._seeds = [] if seed is None else [seed]
        self._generators: dict[tuple[float | None, int], np.random.Generator] = {}

    def generator(self, seed: float | None, stream: int) -> "np.random.Generator":
        """The generator for an op with these attributes."""
        if seed is None and not self._seeds:
            return np.random.default_rng()  # one that was kept would repeat itself in forked workers
        key = (None, 0) if seed is None else (seed, stream)
        if key not in self._generators:
            own = [] if seed is None else [1, *struct.unpack("<2I", struct.pack("<d", seed))]
            self._generators.setdefault(key, np.random.default_rng([*self._seeds, *own]))
        return self._generators[key]


current_streams: ContextVar[Streams] = ContextVar("nd.seed", default=Streams())  # noqa: B039  (shared on purpose)
