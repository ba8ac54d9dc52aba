"""Block models for curves, texts and counts over time. These functions draw data from them."""

from lbmx.estimators.three_way_simulation import simulate_curves, simulate_dynamic, simulate_texts

__all__ = ["simulate_curves", "simulate_dynamic", "simulate_texts"]
