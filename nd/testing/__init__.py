"""Conformance checks that any op gets from its declaration alone."""

from .conformance import Report, check_op

__all__ = ["Report", "check_op"]
