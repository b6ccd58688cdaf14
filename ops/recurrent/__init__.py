"""Recurrent ops. Each is a spelling of one of four cells, and says how it maps onto `recurrence.Sweep`."""

from . import gru, layers, lstm, rnn, sru, units

__all__ = ["gru", "layers", "lstm", "rnn", "sru", "units"]
