"""The inference engines, and the interface on which to write another."""

from lbmx.engines.cem import CEM
from lbmx.engines.collapsed_gibbs import CollapsedGibbs
from lbmx.engines.gibbs import Gibbs
from lbmx.engines.mean_field import MeanField
from lbmx.engines.sem_gibbs import SEMGibbs
from lbmx.engines.sgd_gibbs import SGDGibbs
from lbmx.engines.v_bayes import VBayes
from lbmx.engines.vem import VEM
from lbmx.inference.engine import Engine, Sampler
from lbmx.inference.problem import Problem
from lbmx.inference.state import State

__all__ = [
    "CEM",
    "VEM",
    "CollapsedGibbs",
    "Engine",
    "Gibbs",
    "MeanField",
    "Problem",
    "SEMGibbs",
    "SGDGibbs",
    "Sampler",
    "State",
    "VBayes",
]

BY_NAME = {
    kind.name: kind
    for kind in (VEM, CEM, SEMGibbs, SGDGibbs, Gibbs, VBayes, MeanField, CollapsedGibbs)
}


def as_chain(choice: object) -> list[Engine]:
    """The engines that a name, an engine or a list of them stands for."""
    chain: list[Engine] = []
    for item in choice if isinstance(choice, list | tuple) and choice else [choice]:
        if isinstance(item, Engine):
            chain.append(item)
        elif isinstance(item, str) and item in BY_NAME:
            chain.append(BY_NAME[item]())
        else:
            raise ValueError(
                f"`engine` must be one of {list(BY_NAME)}, an object from lbmx.engines, or a list "
                f"of those; got {item!r}."
            )
    if any(isinstance(engine, CollapsedGibbs) for engine in chain[:-1]):
        raise ValueError("In a list of engines, 'collapsed-gibbs' must be the last.")
    return chain


def collapses(choice: object) -> bool:
    """Whether these engines end by integrating the parameters out."""
    return isinstance(as_chain(choice)[-1], CollapsedGibbs)
