"""Recurrent weights from other libraries, with none of those libraries."""

from .conversion import convert
from .stacks import from_state_dict

__all__ = ["convert", "from_state_dict"]
