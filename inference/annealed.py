"""An engine written as a user would: VEM whose label updates start hot, and cool."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

import lbmx
from lbmx.engines import Engine, Problem, State


@dataclass(frozen=True, kw_only=True)
class AnnealedVEM(Engine):
    """The temperature falls geometrically from `hottest` to 1, over `cooling` iterations."""

    hottest: float = 3.0
    cooling: int = 30

    name = "annealed"

    def step(self, problem: Problem, state: State, key: Array) -> State:
        temperature = self.hottest ** jnp.maximum(1 - state.iteration / self.cooling, 0)
        return problem.maximise(problem.infer_labels(state, temperature))

    def may_stop(self, state: State) -> Array:
        return state.iteration > self.cooling


def main() -> object:
    chances = {"probability": [[0.7, 0.3], [0.3, 0.6], [0.2, 0.2]]}
    drawn = lbmx.simulate((120, 90), (3, 2), "bernoulli", chances, random_state=0)
    table = lbmx.compare(
        drawn.data, (3, 2), ["vem", AnnealedVEM()], labels=drawn.labels, random_state=0
    )
    print(table.drop(columns="model").round(3).to_string(index=False))
    return table


if __name__ == "__main__":
    main()
