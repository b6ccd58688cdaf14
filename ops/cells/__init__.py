"""Cells as data: one step of a recurrence as terms over rows, its gradient, and its place in a call's arrays."""
