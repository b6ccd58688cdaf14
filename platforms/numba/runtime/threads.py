"""How many threads a call gets."""

from collections import deque

from nd.settings import available_cores, thread_limit

MIN_WORK_PER_THREAD = 3_000_000
"""Multiply-adds, about 75 µs. Waking a helper and sharing with it costs a good part of that."""

_UNPREPARED = 2
"""Dividing a call anew, in Python, costs so many times as much."""

BETWEEN_SIGNALS = 2_000_000_000
"""Multiply-adds in one run of compiled code, about 50 ms. Python can act on Ctrl-C only between runs."""

ONE_RUN = BETWEEN_SIGNALS // 4
"""Multiply-adds that can be done at a stretch even at the pace of a single row."""

_FEWEST_BETWEEN_TRIALS = 8  # calls
_SPENT_ON_TRIALS = 0.01  # of the time


def threads_for(work: int, is_prepared: bool = False) -> int:
    """How many threads so many multiply-adds should get."""
    useful = work // (MIN_WORK_PER_THREAD * (1 if is_prepared else _UNPREPARED))
    return 1 if useful < 2 else min(thread_limit(), available_cores(), useful)


class Trials:
    """Whether dividing a repeated call pays just now.

    Threads that meet at every step gain or lose by the distance between their cores, which can change at any time.
    So now and then two calls go the other way, and the quicker is held against the quicker of the two before.
    """

    def __init__(self) -> None:
        self._pays, self._calls_to_trial = True, _FEWEST_BETWEEN_TRIALS
        self._seconds = deque([0.0] * 4, maxlen=4)

    @property
    def divides(self) -> bool:
        return self._pays != (self._calls_to_trial <= 0)

    def note(self, seconds: float) -> None:
        self._seconds.append(seconds)
        self._calls_to_trial -= 1
        if self._calls_to_trial <= -2:
            times = self._seconds.copy()
            current, other = min(times[0], times[1]), min(times[2], times[3])
            loss = min(max(other / current - 1, 0), 1) if current else 0
            self._pays ^= other < current
            self._calls_to_trial = _FEWEST_BETWEEN_TRIALS + int(2 * loss / _SPENT_ON_TRIALS)
