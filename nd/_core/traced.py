"""What the core knows of tracing: the base of a traced value, and the trace that is being recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .declaration import Op


class Traced:
    """A stand-in for an array while a graph is recorded. `execute` hands any call that has one to `record`."""

    __slots__ = ()

    def apply(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """The result of a function that only calls ops. It need not run again for arguments that it has seen."""
        return function(*arguments, **keywords)

    def apply_to_self(self, function: Callable[[Any], Any]) -> Any:
        """As `apply`, for a function from this value alone to one other."""
        return function(self)

    def apply_to_data(self, function: Callable[..., Any], *operands: Any) -> Any:
        """As `apply`, where no number or array among the operands decides which ops are called."""
        return function(*operands)

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        """Add the call to the graph, and return what `execute` should."""
        raise NotImplementedError

    def record_graph(self, graph: Any, inputs: Sequence[Any], enforces_axis_names: bool) -> tuple[Any, ...]:
        """Add the nodes of a model to the graph, and return its outputs."""
        raise NotImplementedError

    def record_gradient(self, function: Callable[..., Any], inputs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        """Add the nodes that give the gradients of a function's inputs from those `given` for its outputs."""
        raise NotImplementedError


current_trace: ContextVar[Traced | None] = ContextVar("nd.trace", default=None)
"""Records the calls that belong in the graph although no input is itself a traced value."""
