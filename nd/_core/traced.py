"""What the core knows of tracing: the base of a traced value, and the trace that is being recorded."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .declaration import Op


class Traced:
    """A stand-in for an array while a graph is recorded. `execute` hands any call that has one to `record`."""

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        """Add the call to the graph, and return what `execute` should."""
        raise NotImplementedError

    def record_graph(self, graph: Any, inputs: Sequence[Any], enforces_axis_names: bool) -> tuple[Any, ...]:
        """Add the nodes of a model to the graph, and return its outputs."""
        raise NotImplementedError


current_trace: ContextVar[Traced | None] = ContextVar("nd.trace", default=None)
"""Records the calls that belong in the graph although no input is itself a traced value."""
