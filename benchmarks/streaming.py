"""Contests on streams that follow time, against calls of the same model that carry no state."""

import functools
from collections.abc import Callable

import numpy as np

import nd
from examples.real_models import encoder

from .timing import Contest, Runner

ROWS = {"stream-frame": (1, 1), "stream-chunk": (1, 10), "stream-rows": (16, 1)}
"""Rows and frames in a call."""


def deepfilternet(size: tuple[int, int], _: int) -> Contest:
    """The file takes one row, so the stateless side makes a call for each."""
    rows, frames = size
    model, feeds = nd.load(encoder(frames).path()), encoder(frames).feeds()
    stream = model.stream(time=dict.fromkeys(feeds, 2))
    chunk = {name: np.repeat(array, rows, 0) for name, array in feeds.items()}

    def stateless() -> None:
        for _ in range(rows):
            model.run(feeds)

    calls: dict[str, Callable[[], object]] = {"stateless": stateless, "stream": functools.partial(stream.run, chunk)}
    runners = {name: Runner(call, read=None) for name, call in calls.items()}  # only one of them carries state
    return Contest(f"{rows} x {encoder(frames).work}", runners)
