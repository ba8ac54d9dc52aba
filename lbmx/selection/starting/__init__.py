"""The partitions from which a fit starts."""
