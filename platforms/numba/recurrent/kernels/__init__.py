"""The compiled side of a sweep: drivers that take any cell through time, and what they show it of one step."""
