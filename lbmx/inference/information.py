"""The sampling law of a maximum-likelihood estimate, by Louis's identity."""

from typing import Any

import jax
import numpy as np
import scipy.linalg

from lbmx.data.compiling import jit
from lbmx.families.family import Family, Params, per_block
from lbmx.inference.problem import Problem
from lbmx.inference.sampling import Draws
from lbmx.inference.state import State
from lbmx.model.solvers.newton import positions

_MOST_MISSING = 0.99  # of the information in any direction; more is Monte Carlo noise
_RIDGE = 1e-6


@jit(0)
def _displace(family: Family, params: Params, shifts: jax.Array) -> Params:
    free = per_block(family.unconstrain, params)
    return jax.vmap(lambda shift: per_block(family.constrain, free + shift, params).params)(shifts)


def wald_draws(
    problem: Problem, state: State, observed: Any, count: int, rng: np.random.Generator
) -> Draws:
    """Draws from the normal law, in unconstrained space, whose precision is the information.

    The observed information is the mean of the complete one, less the variance of the complete
    score, both over draws of the labels at the estimate. The complete one alone would make
    intervals too narrow where clusters overlap.
    """
    expansions, sides = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]).astype(float), observed)
    complete, scores, places = [], [], []
    terms = problem.blocks(state)
    for blocks, (_, gradient, curvature) in zip(terms, expansions, strict=True):
        shape, scopes = gradient.shape[1:3], blocks.coordinates("scope")
        place = positions(scopes, shape) if len(scopes) else np.zeros((*shape, 0), int)
        place = np.minimum(place, place.swapaxes(0, 1)) if blocks.symmetric else place
        place = np.unique(place, return_inverse=True)[1].reshape(place.shape)
        size = place.max(initial=-1) + 1
        complete.append(np.zeros((size, size)))
        np.add.at(complete[-1], (place[..., None], place[..., None, :]), curvature.mean(0))
        scores.append(
            np.stack([np.bincount(place.ravel(), each.ravel(), size) for each in gradient])
        )
        places.append(place)
    moving = [prior.moving(x) for prior, x in zip(problem.priors, state.weights, strict=True)]
    for (prior, held), score, free in zip(problem.sets(state), sides, moving, strict=True):
        complete.append(np.asarray(prior.information(*held), float)[np.ix_(free, free)])
        scores.append(score.reshape(len(score), -1)[:, free])

    information = scipy.linalg.block_diag(*complete)
    scale = np.sqrt(np.abs(np.diag(information)) + _RIDGE)
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    root = vectors / np.sqrt(np.maximum(np.abs(values), _RIDGE)) / scale[:, None]
    white = np.hstack(scores) @ root
    white -= white.mean(0)
    missing, vectors = np.linalg.eigh(white.T @ white / max(len(white) - 1, 1))
    root = root @ (vectors / np.sqrt(1 - np.minimum(missing, _MOST_MISSING)))
    noise = rng.standard_normal((count, len(root))) @ root.T
    shifts = np.split(noise, np.cumsum([len(each) for each in complete])[:-1], axis=1)

    params = []
    for blocks, own, shift, place in zip(terms, state.params, shifts, places, strict=False):
        # A rate of 0 has no information on its logarithm; its draws must still be finite.
        limit = np.where(blocks.coordinates("constrained"), 20, np.inf)
        shift = blocks.own(np.clip(shift[:, place], -limit, limit))
        params.append(jax.device_get(_displace(blocks.family, own, shift)))
    weights = []
    for (prior, (_, best, live)), free, shift in zip(
        problem.sets(state), moving, shifts[len(places) :], strict=True
    ):
        points = np.tile(prior.free(np.asarray(best, float)).ravel(), (count, 1))
        points[:, free] += shift
        weights.append(prior.constrained(points.reshape(count, *best.shape), np.asarray(live)))
    return Draws(*jax.tree.map(lambda x: x[None], (tuple(params), tuple(weights))))
