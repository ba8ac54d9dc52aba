"""Replicates of lbmx's own models in one device call, each ending where its `fit` would."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.arguments import as_generator
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.data.operators import Dense
from lbmx.data.stacking import Placement, stack_statistics
from lbmx.engines import as_chain
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.estimators.preparation import Prepared, prepare
from lbmx.estimators.settings import check_settings
from lbmx.families._gaussian import Gaussian
from lbmx.inference.driver import SOFT_ENGINES, advance_batch, start_batch, start_inputs
from lbmx.inference.engine import Engine, Sampler
from lbmx.inference.padding import padded_problem
from lbmx.inference.problem import Problem
from lbmx.mixture import GaussianMixture, fit_mixture
from lbmx.selection import kmeans
from lbmx.selection.fitting import _MAX_ITER, _PLAIN_STARTS, Plan
from lbmx.selection.moves import Explorer
from lbmx.selection.starts import KINDS
from lbmx.selection.task import Task
from lbmx.studies.stacking import over, stacked

# Row labels and whether the run converged; or None, for a replicate that is left to `fit`.
Ending = tuple[np.ndarray, bool] | None


@jit(0, 1, 2, 4, quick=False)
def _run_starts(
    engine: Engine, sizes: tuple[int, ...], steps: int, batch: Any, wide: bool
) -> tuple:
    """By replicate and start: row labels, empty clusters, objective's terms, still moving."""

    def replicate(problem: Problem, starts: tuple, seeds: Array, tolerance: Array) -> tuple:
        state = jax.vmap(partial(engine.init, problem))(start_batch(problem, *starts))
        everyone, unknown = jnp.ones(len(seeds), bool), jnp.full(len(seeds), jnp.nan)
        state, active, made, (log, _) = advance_batch(
            engine, None, problem, state, seeds, everyone, unknown, steps, tolerance, steps
        )
        terms = log[made - 1, jnp.arange(len(made))]
        ends = [jnp.where(x.any(2), x.argmax(2), -1) for x in state.memberships]
        empty = sum(
            (z[..., None] != jnp.arange(k)).all(1).sum(1) for z, k in zip(ends, sizes, strict=True)
        )
        return ends[0], empty, terms, active

    return over(replicate, batch, wide)


def _best_start(labels: Any, empty: Any, terms: Any, active: Any) -> Ending:
    merit = np.nan_to_num(terms.sum(1, dtype=np.float64), nan=-np.inf, neginf=-np.inf) - empty
    best = merit.argmax()
    # `fit` would go on to refill an empty cluster, or name the cause of a lost likelihood.
    if empty[best] or np.isinf(merit[best]):
        return None
    return labels[best][labels[best] >= 0], not active[best]


class _OnHost(Placement):
    def dense(self, matrix: Matrix, stack: np.ndarray) -> Dense:
        return Dense(stack)  # type: ignore[arg-type]


def _plain(prepared: Prepared) -> Any:
    """The family and shape of a complete, dense Gaussian matrix with no effects; or else None."""
    (part, *others), matrix = prepared.parts, prepared.matrices[0]
    effects = part.encoding.effects
    adjusted = effects.inputs or effects.limits is not None
    whole = not (others or adjusted or matrix.sparse or matrix.profile.gaps)
    return (
        (part.family, matrix.shape)
        if whole and type(part.family.closed_forms) is Gaussian
        else None
    )


def _refilled(task: Task, prepared: Prepared) -> Task:
    """`task` with another plain matrix's cells, which stay on the host until the batch is sent."""
    (cells,), (part,), closed_forms = (
        task.problem.parts,
        prepared.parts,
        prepared.parts[0].family.closed_forms,
    )
    assert closed_forms
    statistics = partial(closed_forms.statistics, units=part.encoding.units)
    operator, _ = stack_statistics(prepared.matrices[0], statistics, cells.sizes, _OnHost())
    problem = replace(task.problem, parts=(replace(cells, operator=operator),))
    return replace(task, problem=problem, proposal=problem)


def _tasks(model: LatentBlockModel, matrices: Sequence[Any]) -> Iterator[tuple[Task, Plan] | None]:
    """What `fit` would start from; None for bad data, which `fit` will explain."""
    kind, last = None, None
    for X in matrices:
        try:
            if last and kind and _plain(prepared := prepare(model, X, None, False)) == kind:
                yield _refilled(last[0], prepared), last[1]
                continue
            prepared, task, plan = model._set_up(X, None, None)
        except (TypeError, ValueError):
            yield None
            continue
        dense = all(type(cells.operator) is Dense for cells in task.problem.parts)
        fixed = max(map(len, plan.allowed)) == 1
        if kind := _plain(prepared):
            task = replace(task, problem=(held := jax.device_get(task.problem)), proposal=held)
        yield (last := (task, plan) if dense and fixed else None)


@jit(1, quick=False)
def _solve_all(batch: tuple, wide: bool) -> Array:
    return over(kmeans.solve, batch, wide)


def _put_off(points: np.ndarray, size: int, rng: np.random.Generator) -> Any:
    return (kmeans.pose if size > 1 else kmeans.kmeans)(points, size, rng)


def _block_models(model: LatentBlockModel, matrices: Sequence[Any], seeds: Sequence[Any]) -> list:
    posed = {}
    for place, ready in enumerate(_tasks(model, matrices)):
        if ready:
            (task, plan), rng = ready, as_generator(seeds[place])
            sizes, count = tuple(each[0] for each in plan.allowed), plan.n_init or _PLAIN_STARTS
            explorer = Explorer(task, rng, lambda: None)
            explorer.starts.cluster = _put_off
            posed[place] = (
                explorer,
                [explorer.starts.make(model.init, i, sizes) for i in range(count)],
            )
    sides = [z for _, starts in posed.values() for start in starts for z in start.labels]
    solved = stacked(_solve_all, [z if isinstance(z, tuple) else None for z in sides])
    labels = (own if z is None else z for own, z in zip(sides, solved, strict=True))
    inputs: list[Any] = [None] * len(matrices)
    for place, (explorer, starts) in posed.items():
        starts = explorer.lift(replace(x, labels=tuple(islice(labels, len(sizes)))) for x in starts)
        problem = explorer.task.problem
        if plan.chain[0].name in SOFT_ENGINES:  # as in `fit`, so that it rounds alike
            problem = padded_problem(problem)
        each = (start_inputs(problem, start, sizes) for start in starts)
        inputs[place] = (
            problem,
            jax.tree.map(lambda *x: np.array(x), *each),
            explorer.rng.integers(2**32, size=len(starts), dtype=np.uint32),
            np.asarray(plan.tol * explorer.items, model.dtype),
        )
    if not any(inputs):
        return inputs
    (engine,) = plan.chain
    run = partial(_run_starts, engine, sizes, engine.max_iter or plan.max_iter or _MAX_ITER)
    # Newton's steps call LAPACK, which has threads of its own.
    return [end and _best_start(*end) for end in stacked(run, inputs, spread=task.exact)]


@jit(0, 1, 2, 5, quick=False)
def _run_mixtures(
    size: int, covariance_type: str, n_init: int, settings: dict, batch: Any, wide: bool
) -> tuple:
    def replicate(seed: Array, X: Array) -> tuple:
        fit = fit_mixture(jax.random.key(seed), X, size, covariance_type, n_init=n_init, **settings)
        return fit.labels, fit.converged, fit.log_likelihood

    return over(replicate, batch, wide)


def _mixtures(model: GaussianMixture, matrices: Sequence[Any], seeds: Sequence[Any]) -> list:
    inputs: list[Any] = []
    for X, seed in zip(matrices, seeds, strict=True):
        try:
            inputs.append(model._set_up(X, seed)[:2])
        except (TypeError, ValueError):
            inputs.append(None)
    settings = {name: getattr(model, name) for name in ("max_iter", "tol", "ridge", "scale")}
    run = partial(_run_mixtures, model.n_components, model.covariance_type, model.n_init, settings)
    return [
        (end[0], bool(end[1])) if end and np.isfinite(end[2]) else None
        for end in stacked(run, inputs)
    ]


def batchable(model: Any) -> bool:
    """Whether every step of a fit is known beforehand.

    Searches, `init="auto"` and samplers decide on the host as they go. So may a subclass.
    """
    if type(model) is not LatentBlockModel or model.mesh is not None:
        return type(model) is GaussianMixture
    try:
        check_settings(model)
    except (TypeError, ValueError):
        return False
    first, *others = as_chain(model.engine)
    return not (others or isinstance(first, Sampler)) and str(model.init) in KINDS


def fit_batch(model: Any, matrices: Sequence[Any], seeds: Sequence[Any]) -> list[Ending]:
    """How each replicate ends."""
    if not batchable(model):
        return [None] * len(matrices)
    if type(model) is GaussianMixture:
        with jax.enable_x64(model.dtype in ("float64", np.float64)):
            return _mixtures(copy(model), matrices, seeds)
    with model._precision():
        return _block_models(copy(model), matrices, seeds)
