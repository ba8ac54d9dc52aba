"""A released import path of `lbmx.simulate`."""

from lbmx.estimators.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate"]
