"""Reading a declaration: its parameters, their shapes and their supports."""

import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import Messenger

# The axes of (K, L) along which a site of each scope keeps one value.
SCOPES = {"block": (), "row_cluster": (1,), "column_cluster": (0,), "shared": (0, 1)}
# A site of this scope has a value for each of a graph's clusters. A block holds the pair of its
# row's and its column's, along the site's first axis.
PAIRED = "cluster"
_MOST_CHOICES = 256


@dataclass(frozen=True, eq=False)
class Site:
    """One parameter of a block."""

    name: str
    scope: str
    shape: tuple[int, ...]
    free_shape: tuple[int, ...]  # in unconstrained space; (0,) for a discrete site
    constrained: bool
    choices: np.ndarray | None  # every value of a discrete site

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)

    @property
    def axes(self) -> tuple[int, ...]:
        return SCOPES["shared" if self.paired else self.scope]

    @property
    def paired(self) -> bool:
        return self.scope == PAIRED


class InPairs(Messenger):
    """Makes some sites give two independent values."""

    def __init__(self, fn: Callable, names: Collection[str]) -> None:
        self.names = names
        super().__init__(fn)

    def process_message(self, msg: dict) -> None:
        if msg["type"] == "sample" and msg["name"] in self.names:
            msg["fn"] = msg["fn"].expand((2, *msg["fn"].batch_shape))


_numpyro_lock = threading.RLock()


@contextmanager
def using_numpyro(validate: bool) -> Iterator[None]:
    """NumPyro's handlers and its validation switch are the whole process's: threads take turns."""
    with _numpyro_lock, handlers.block(), numpyro.validation_enabled(validate):
        yield


def run(declaration: Callable, inputs: dict[str, Any], value: Callable) -> tuple[Any, dict]:
    """Call a declaration with `value(site)` at each site. Return the cell's law and the sites."""

    def substitute(site: dict) -> Any:
        return value(site) if site["type"] == "sample" and not site["is_observed"] else None

    with (
        using_numpyro(validate=False),
        jax.default_matmul_precision("highest"),
        handlers.trace() as trace,
        handlers.substitute(substitute_fn=substitute),
    ):
        cell = declaration(**inputs)
    return cell, {name: site for name, site in trace.items() if site["type"] != "plate"}


def placeholder(site: dict) -> Any:
    """Some value in a site's support."""
    prior = site["fn"]
    if prior.support.is_discrete:
        return jnp.asarray(_choices(site)[0])
    return prior.support.feasible_like(jnp.zeros(prior.shape()))


def central_value(site: dict) -> Any:
    """A plain value for a site: its prior's mean, where that is finite and in the support."""
    prior = site["fn"]
    if prior.support.is_discrete:
        return _choices(site)[0]
    fallback = prior.support.feasible_like(jnp.zeros(prior.shape()))
    try:
        mean = jnp.broadcast_to(prior.mean, prior.shape()).astype(float)
    except NotImplementedError:
        return fallback
    return jnp.where(jnp.isfinite(biject_to(prior.support).inv(mean)).all(), mean, fallback)


def _base(support: Any) -> Any:
    return _base(support.base_constraint) if hasattr(support, "base_constraint") else support


def _choices(site: dict) -> np.ndarray:
    name, prior = site["name"], site["fn"]
    support = _base(prior.support)
    if support is constraints.boolean:
        low, high = 0, 1
    elif isinstance(support, constraints.integer_interval):
        low, high = int(np.min(support.lower_bound)), int(np.max(support.upper_bound))
    else:
        raise ValueError(
            f"The site {name!r} is discrete with no finite range ({type(prior).__name__}), so it "
            "cannot be enumerated. Give it a finite prior, such as dist.Categorical or "
            "dist.DiscreteUniform, or a continuous one."
        )
    elements = math.prod(prior.shape())
    if (high - low + 1) ** elements > _MOST_CHOICES:
        raise ValueError(
            f"The discrete site {name!r} takes more than {_MOST_CHOICES} values. Split it into "
            "several sites, or give it a continuous prior."
        )
    grid = list(itertools.product(range(low, high + 1), repeat=elements))
    return np.array(grid, np.int32).reshape(-1, *prior.shape())


def read_sites(
    name: str, declaration: Callable, inputs: dict[str, Any], scope: dict[str, str]
) -> tuple[tuple[Site, ...], tuple[int, ...], bool]:
    """A declaration's sites, the shape of its cells, and whether they are discrete."""
    cell, trace = run(declaration, inputs, placeholder)
    if not isinstance(cell, dist.Distribution):
        raise TypeError(
            f"The family {name!r} must return the NumPyro distribution of one cell, as in "
            f"`return dist.Poisson(rate)`; it returned {type(cell).__name__}."
        )
    sites = []
    for key, site in trace.items():
        if site["type"] == "deterministic":
            continue
        if site["type"] != "sample" or site["is_observed"]:
            raise ValueError(
                f"In the family {name!r}, {key!r} must be a plain `numpyro.sample(name, prior)`: "
                "observed sites, factors and `numpyro.param` have no place in a block."
            )
        shape, support = site["fn"].shape(), site["fn"].support
        if site["kwargs"]["sample_shape"]:
            raise ValueError(f"Write the site {key!r} as `prior.expand(shape)`, not sample_shape.")
        if support.is_discrete and scope.get(key) == PAIRED:
            raise ValueError(f"The site {key!r} has scope {PAIRED!r}, so it must be continuous.")
        choices = _choices(site) if support.is_discrete else None
        free = (0,) if support.is_discrete else biject_to(support).inverse_shape(shape)
        bounded = _base(support) is not constraints.real
        sites.append(Site(key, scope.get(key, "block"), shape, tuple(free), bounded, choices))
    if not sites:
        raise ValueError(f"The family {name!r} has no parameter: add a `numpyro.sample` site.")
    if unknown := set(scope) - {site.name for site in sites}:
        raise ValueError(
            f"`scope` names {sorted(unknown)}, but the sites of {name!r} are "
            f"{[site.name for site in sites]}."
        )
    return tuple(sites), tuple(cell.shape()), cell.support.is_discrete
