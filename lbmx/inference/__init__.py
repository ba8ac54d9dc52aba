"""Engines, the driver that runs them, and the search for good partitions."""
