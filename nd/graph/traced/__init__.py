"""Traced values, which act like NumPy's arrays, and the recording of the ops that they stand for."""

from .recording import Recording
from .tracer import Tracer

__all__ = ["Recording", "Tracer"]
