"""Packing the weight matrices of a sweep for the matrix kernel, at full or low precision."""
