"""How many threads a call gets."""

from nd.settings import available_cores, thread_limit

WORTH_A_THREAD = 6_000_000
"""Multiply-adds, about 150 µs. Waking a helper and sharing with it costs a good part of that."""

BETWEEN_SIGNALS = 2_000_000_000
"""Multiply-adds in one run of compiled code, about 50 ms. Python can act on Ctrl-C only between runs."""


def is_brief(work: int) -> bool:
    """Whether so many multiply-adds are too few to divide."""
    return work < 2 * WORTH_A_THREAD


def threads_for(work: int) -> int:
    """How many threads so many multiply-adds should get."""
    return 1 if is_brief(work) else min(thread_limit(), available_cores(), work // WORTH_A_THREAD)


def is_one_run(work: int) -> bool:
    """Whether so many multiply-adds can be done at a stretch, even at the pace of a single row."""
    return 4 * work <= BETWEEN_SIGNALS
