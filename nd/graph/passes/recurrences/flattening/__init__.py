"""Rewriting a loop so that every value in its body is a matrix [rows, columns], which is what a cell is made of.

A step may give each row more axes than one: heads, gates, or a matrix as its state. Here such a value is only a table
of column numbers, which views rearrange at no cost. What computes takes runs of columns, so short axes are unrolled.
"""

from .loop import FlatLoop, flattened

__all__ = ["FlatLoop", "flattened"]
