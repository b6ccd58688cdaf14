"""Sorting a call's rows by length and dividing them into groups, as tables for `kernels.schedule`."""

from collections.abc import Sequence

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.recurrence import Order

from ..kernels.schedule import FIRST_TIME, LENGTH, ROW


def schedules(order: Order, steps: int, lengths: Array, groups: int) -> Sequence[Array]:
    """The rows in so many groups of about equal work. Each has a line of ROW, LENGTH and FIRST_TIME for a row."""
    rows = np.argsort(-lengths, kind="stable")
    table = np.empty((len(rows), 3), np.int64)
    table[:, ROW], table[:, LENGTH] = rows, lengths[rows]
    table[:, FIRST_TIME] = (
        0 if order is Order.FORWARD else table[:, LENGTH] - 1 if order is Order.REVERSE else steps - 1
    )
    if groups == 1:
        return [table]
    if table[0, LENGTH] == table[-1, LENGTH]:
        return np.array_split(table, groups)  # neighbours stay together, so threads write to different cache lines
    return [table[group::groups] for group in range(groups)]
