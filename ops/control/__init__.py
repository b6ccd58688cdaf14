"""Control flow and sequences. These ops exist only in graphs, so the registry does not list them."""

from .branching import If
from .loops import Loop, Scan

__all__ = ["If", "Loop", "Scan"]
