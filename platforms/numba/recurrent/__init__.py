"""Recurrent ops: the step of any cell is scheduled as a program, which one driver takes through time."""
