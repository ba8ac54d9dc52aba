"""Families, and the block models built on them."""
