"""All that a fit learns, and what is read from it."""
