"""Rewrites of a graph that give it a new meaning."""
