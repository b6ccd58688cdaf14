"""Recurrent ops: one driver over time and rows, and the equations of each cell once forward and once backward."""
