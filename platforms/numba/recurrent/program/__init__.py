"""Scheduling a step: which terms are computed together and when, and where their values wait."""

from .phases import Phase, Section
from .storage import Extent, Home, Layout, Program, layout_of, programs_for_training

__all__ = ["Extent", "Home", "Layout", "Phase", "Program", "Section", "layout_of", "programs_for_training"]
