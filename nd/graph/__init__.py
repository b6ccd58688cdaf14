import importlib
from typing import TYPE_CHECKING

from .model import Model

__all__ = ["Model", "NodeReport", "Stream", "trace"]

if TYPE_CHECKING:
    from .report import NodeReport
    from .streams.stream import Stream
    from .tracing import trace
else:
    _LATE = {"NodeReport": ".report", "Stream": ".streams.stream", "trace": ".tracing"}
    """Imported when first touched, since running a saved model needs none."""

    def __getattr__(name):
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LATE[name], __name__), name)
