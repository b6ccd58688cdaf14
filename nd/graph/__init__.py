"""Graphs of ops: recording them, simplifying them, planning them for given shapes, and running them."""

from .model import Model
from .report import NodeReport
from .streams.stream import Stream
from .tracing import trace

__all__ = ["Model", "NodeReport", "Stream", "trace"]
