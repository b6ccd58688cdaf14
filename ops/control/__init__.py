"""Ops that run the subgraphs of their node. They exist only in graphs, so the registry does not list them."""

from .branching import If

__all__ = ["If"]
