"""Starts, moves, criteria and the hierarchy: all that chooses among runs of the engines."""
