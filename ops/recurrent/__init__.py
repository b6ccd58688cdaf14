"""Recurrent ops. Each is a spelling of one of four cells, and says how it maps onto `recurrence.Sweep`."""

from . import gradients, gru, layers, lstm, quantized, rnn, sru, units

__all__ = ["gradients", "gru", "layers", "lstm", "quantized", "rnn", "sru", "units"]
