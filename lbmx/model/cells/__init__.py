"""Cells as engines see them: through products, or a few at a time."""
