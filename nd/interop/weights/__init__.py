"""Recurrent weights from other libraries, with none of those libraries."""

from .conversion import convert

__all__ = ["convert"]
