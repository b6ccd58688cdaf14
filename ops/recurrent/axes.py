"""Where a sequence keeps its time, batch and feature axes, and which ways a layer runs along time."""

import enum
from typing import TypeVar

from .recurrence import Order
from .views import View

Item = TypeVar("Item")


class Layout(enum.StrEnum):
    """The order of time (t), batch (n) and features (s)."""

    TNS = "tns"
    NTS = "nts"
    NST = "nst"

    def arrange(self, time: Item, batch: Item, features: Item) -> tuple[Item, ...]:
        """The three items in this layout's order."""
        axes = {"t": time, "n": batch, "s": features}
        return tuple(axes[letter] for letter in self.value)

    def time_and_batch(self, time: Item, batch: Item) -> tuple[Item, Item]:
        """The two items in this layout's order."""
        return (time, batch) if self is Layout.TNS else (batch, time)

    def time_major(self, sequence: View) -> View:
        return sequence.transpose(*map(self.value.index, "tns"))


class Direction(enum.StrEnum):
    """Which way a layer runs along time or, for a bidirectional one, how its two outputs are merged."""

    FORWARD = "forward"
    BACKWARD = "backward"
    REVERSE = "reverse"
    SUM = "sum"
    CONCAT = "concat"
    STACK = "stack"

    @property
    def orders(self) -> tuple[Order, ...]:
        return _ONE_WAY.get(self, (Order.FORWARD, Order.REVERSE))

    @property
    def is_bidirectional(self) -> bool:
        return self not in _ONE_WAY


_ONE_WAY = {
    Direction.FORWARD: (Order.FORWARD,),
    Direction.BACKWARD: (Order.FROM_END,),
    Direction.REVERSE: (Order.REVERSE,),
}
