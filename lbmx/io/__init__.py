"""Reading matrices and writing results."""
