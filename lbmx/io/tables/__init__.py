"""From the cells of a table to a matrix, whatever format they came in."""
