"""Recurrent ops. Each is a spelling of one of four cells, and says how it maps onto `recurrence.Sweep`."""

from . import layers

__all__ = ["layers"]
