"""What a row or a column has of its own, beside its cluster."""
