"""A family: the generative story of one block."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from lbmx.families.closed_forms import ClosedForms
from lbmx.families.pickling import from_main
from lbmx.families.sites import (
    PAIRED,
    SCOPES,
    InPairs,
    Site,
    central_value,
    placeholder,
    read_sites,
    run,
    using_numpyro,
)

Params = dict[str, Any]
SUPPLIED = ("exposure", "diagonal")
_HELD = ("row", "column")  # the scopes of effects, by axis
# What family="auto" may add to `params_`, beside the sites of the family that it chose.
_DERIVED = {"probability", "rate", "mean", "variance"}


class Point(NamedTuple):
    """A value of every site, with the prior's log-density and the log-Jacobian of each."""

    params: Params
    log_prior: Params
    log_jacobian: Params


@dataclass(frozen=True, repr=False)
class Family:
    """A declaration with the scopes of its sites. Make one with `lbmx.family`.

    Methods that take `params` or `free` work on one block; `per_block` maps them over all.

    Attributes
    ----------
    declaration : callable
        The function that samples a block's parameters and returns a cell's distribution.
    scope : tuple of pairs
        The name and the scope of each site that is not one block's own.
    covariates : tuple
        The name, the shape in a cell and the type of each covariate, once `bind` has fixed them.

    Examples
    --------
    >>> import lbmx
    >>> [site.name for site in lbmx.families.poisson().sites]
    ['rate']
    """

    declaration: Callable
    scope: tuple[tuple[str, str], ...] = ()
    covariates: tuple[tuple[str, tuple[int, ...], str], ...] = ()  # name, shape in a cell, dtype

    @property
    def name(self) -> str:
        return getattr(self.declaration, "__name__", type(self.declaration).__name__.lower())

    def __repr__(self) -> str:
        return self.name if inspect.isfunction(self.declaration) else repr(self.declaration)

    def __deepcopy__(self, memo: dict) -> "Family":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # The decorator took the function's name in its module, so pickle must go through it.
        module = getattr(self.declaration, "__module__", "")
        known = getattr(sys.modules.get(module), self.name, None)
        if isinstance(known, Family) and known.declaration is self.declaration:
            if module == "__main__":
                return from_main(self)
            return _find, (module, self.name, self.covariates)
        return Family, (self.declaration, self.scope, self.covariates)

    @property
    def closed_forms(self) -> ClosedForms | None:
        return self.declaration if isinstance(self.declaration, ClosedForms) else None

    @property
    def conjugate(self) -> bool:
        """Whether exact ICL exists."""
        return bool(self.closed_forms and self.closed_forms.conjugate)

    @property
    def constrained(self) -> bool:
        """Whether the parameters have constraints that only an M step keeps."""
        return bool(self.closed_forms) and not self.conjugate

    @property
    def held(self) -> dict[str, int]:
        """The axis of each site that is an effect. Such a site is an input, and not in `sites`."""
        return {name: _HELD.index(scope) for name, scope in self.scope if scope in _HELD}

    @property
    def paired(self) -> list[str]:
        """The sites that have a value for each cluster of a graph."""
        return [name for name, scope in self.scope if scope == PAIRED]

    @property
    def whole(self) -> "Family":
        """The same declaration with its effects as sites of the block."""
        return Family(
            self.declaration,
            tuple(each for each in self.scope if each[0] not in self.held),
            tuple(each for each in self.covariates if each[0] not in self.held),
        )

    @property
    def _story(self) -> Callable:
        """The declaration, with the effects among its arguments."""
        story = InPairs(self.declaration, self.paired) if self.paired else self.declaration
        return partial(_holding, story, tuple(self.held)) if self.held else story

    @property
    def arguments(self) -> Mapping[str, inspect.Parameter]:
        return _arguments(self.declaration)

    @property
    def sites(self) -> tuple[Site, ...]:
        return _read(self)[0]

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return _read(self)[1]

    @property
    def discrete(self) -> bool:
        return _read(self)[2]

    def bind(self, covariates: Mapping[str, np.ndarray]) -> "Family":
        """Fix the shapes of the covariates that the declaration takes.

        Parameters
        ----------
        covariates : dict
            Arrays shaped (n, 1), (1, d) or (n, d), with any trailing axes.

        Returns
        -------
        Family
            A copy that knows those shapes.
        """
        wanted = {name: p for name, p in self.arguments.items() if name not in SUPPLIED}
        for name, argument in wanted.items():
            if name not in covariates and argument.default is argument.empty:
                raise ValueError(
                    f"The family {self.name!r} takes the covariate {name!r}: pass "
                    f"covariates={{{name!r}: array}}, shaped (n, 1), (1, d) or (n, d)."
                )
        given = sorted((name, covariates[name]) for name in wanted if name in covariates)
        kinds = {"b": "bool", "i": "int", "u": "int", "f": "float"}
        bound = tuple((name, x.shape[2:], kinds[x.dtype.kind]) for name, x in given)
        if self.held:
            sites = {site.name: site for site in replace(self, covariates=bound).whole.sites}
            for name in self.held:
                if name not in sites or not sites[name].size:
                    raise ValueError(
                        f"`scope` makes {name!r} an effect, so it must be a continuous site of "
                        f"{self.name!r}, whose sites are {list(sites)}."
                    )
                bound += ((name, sites[name].shape, "float"),)
        return replace(self, covariates=bound)

    def _inputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The declaration's arguments, with placeholders where only the priors are wanted."""
        types = {"bool": bool, "int": int, "float": float}
        inputs: dict[str, Any] = {
            name: jnp.ones(shape, types[kind])
            for name, shape, kind in self.covariates
            if name not in self.held
        }
        inputs |= {"exposure": 1.0, "diagonal": jnp.asarray(True), **given}
        return {
            name: x for name, x in inputs.items() if name in self.arguments or name in self.held
        }

    def cell(self, params: Params, **inputs: Any) -> Any:
        """The NumPyro distribution of a cell.

        Parameters
        ----------
        params : dict
            The value of each site in one block.
        **inputs
            The declaration's arguments for one cell, such as `exposure` or a covariate.

        Returns
        -------
        numpyro Distribution
            What the declaration returns at these values.
        """
        return run(self._story, self._inputs(inputs), lambda site: params[site["name"]])[0]

    def prior(self, name: str, params: Params, diagonal: Array) -> Any:
        """A site's prior, given those of the sites before it that are in `params`.

        Parameters
        ----------
        name : str
            The site.
        params : dict
            The value of each site in one block.
        diagonal : bool
            Whether the block's row and column clusters have the same number.

        Returns
        -------
        numpyro Distribution
            The site's prior.
        """

        def value(site: dict) -> Any:
            return params[site["name"]] if site["name"] in params else placeholder(site)

        return run(self._story, self._inputs({"diagonal": diagonal}), value)[1][name]["fn"]

    def log_density(self, params: Params, value: Array, inputs: Mapping[str, Any]) -> Array:
        """The log-density of one cell.

        Parameters
        ----------
        params : dict
            The value of each site in one block.
        value : array
            The cell.
        inputs : dict
            The declaration's arguments for that cell.

        Returns
        -------
        array
            One number.
        """
        cell = self.cell(params, **inputs)
        # Closed forms check their cells on the host, and Poisson's takes fractions too.
        if cell.has_enumerate_support or (self.discrete and not self.closed_forms):
            value = value.astype(int)
        with using_numpyro(validate=not self.closed_forms):
            return cell.log_prob(value).sum()

    def constrain(self, free: Array, params: Params, diagonal: Array) -> Point:
        """Map unconstrained coordinates to the sites. Discrete ones are taken from `params`.

        Parameters
        ----------
        free : array
            The coordinates of all the continuous sites, end to end.
        params : dict
            The value of each site in one block.
        diagonal : bool
            Whether the block's row and column clusters have the same number.

        Returns
        -------
        Point
            The sites' `params`, with each one's `log_prior` and `log_jacobian`.
        """
        ends = np.cumsum([site.size for site in self.sites])
        parts = {
            site.name: free[end - site.size : end].reshape(site.free_shape)
            for site, end in zip(self.sites, ends, strict=True)
        }
        jacobians = dict.fromkeys(parts, 0.0)

        def value(site: dict) -> Array:
            name, support = site["name"], site["fn"].support
            if support.is_discrete:
                return params[name]
            transform = biject_to(support)
            image = transform(parts[name])
            jacobians[name] = transform.log_abs_det_jacobian(parts[name], image).sum()
            return image

        trace = run(self._story, self._inputs({"diagonal": diagonal}), value)[1]
        values = {name: trace[name]["value"] for name in parts}
        priors = {name: trace[name]["fn"].log_prob(values[name]).sum() for name in parts}
        return Point(values, priors, jacobians)

    def unconstrain(self, params: Params, diagonal: Array) -> Array:
        """Map a block's continuous sites to unconstrained coordinates, undoing `constrain`.

        Parameters
        ----------
        params : dict
            The value of each site in one block.
        diagonal : bool
            Whether the block's row and column clusters have the same number.

        Returns
        -------
        array
            The coordinates, end to end.
        """
        inputs = self._inputs({"diagonal": diagonal})
        trace = run(self._story, inputs, lambda site: params[site["name"]])[1]
        parts = [
            jnp.ravel(biject_to(trace[site.name]["fn"].support).inv(params[site.name]))
            for site in self.sites
            if site.size
        ]
        return jnp.concatenate([jnp.zeros(0), *parts])

    def central(self, diagonal: Array) -> Params:
        """Where the numerical search for a block's parameters begins.

        Parameters
        ----------
        diagonal : bool
            Whether the block's row and column clusters have the same number.

        Returns
        -------
        dict
            A value for each site, near the centre of its prior.
        """
        discrete = {s.name: jnp.asarray(s.choices[0]) for s in self.sites if s.choices is not None}
        trace = run(
            self._story,
            self._inputs({"diagonal": diagonal}),
            lambda site: (
                discrete[site["name"]] if site["name"] in discrete else central_value(site)
            ),
        )[1]
        params = {site.name: trace[site.name]["value"] for site in self.sites}
        free = self.unconstrain(params, diagonal)
        # Exchangeable sites with equal priors would otherwise start on a saddle.
        return self.constrain(free + 0.01 * jnp.arange(1, len(free) + 1), params, diagonal).params

    def n_params(self, rows: int, columns: int, symmetric: bool) -> int:
        """The number of free parameters. A discrete site counts one for each of its elements.

        Parameters
        ----------
        rows, columns : int
            The numbers of row and column clusters.
        symmetric : bool
            Whether the blocks are those of an undirected graph.

        Returns
        -------
        int
            The count over all blocks, without the proportions.
        """
        blocks = rows * (rows + 1) // 2 if symmetric else rows * columns
        copies = {"block": blocks, "row_cluster": rows, "column_cluster": columns, "shared": 1}
        total = sum(
            rows * s.size // 2 if s.paired else copies[s.scope] * (s.size or int(np.prod(s.shape)))
            for s in self.sites
        )
        return total - blocks * (self.closed_forms.n_constraints() if self.closed_forms else 0)

    def by_scope(self, params: Params, lead: int = 0) -> Params:
        """From one value per block, after `lead` axes, to the shapes that the scopes give.

        Parameters
        ----------
        params : dict
            Arrays shaped (K, L, ...), after the `lead` axes.
        lead : int
            The number of axes before those of the blocks, such as chains and draws.

        Returns
        -------
        dict
            The same values without their repeats, as in `params_`.
        """
        every, found = slice(None), {}
        for site in self.sites:
            own = [every, 0, 0] if site.paired else [0 if a in site.axes else every for a in (0, 1)]
            found[site.name] = params[site.name][(*[every] * lead, *own, ...)]
        return found

    def by_block(self, params: Params, rows: int, columns: int) -> Params:
        """The inverse of `by_scope`. A value with fewer axes is broadcast.

        Parameters
        ----------
        params : dict
            Arrays shaped as in `params_`.
        rows, columns : int
            The numbers of row and column clusters.

        Returns
        -------
        dict
            Arrays shaped (K, L, ...).
        """
        names = {site.name for site in self.sites}
        if not names <= set(params) <= names | _DERIVED:
            raise ValueError(
                f"The family {self.name!r} has the parameters {[s.name for s in self.sites]}; "
                f"got {list(params)}."
            )
        blocks = {}
        for site in self.sites:
            value = params[site.name]
            xp = jnp if isinstance(value, jax.Array) else np
            own = tuple(size for a, size in enumerate((rows, columns)) if a not in site.axes)
            own += (rows, *site.shape[1:]) if site.paired else site.shape
            if site.scope == "shared" and np.shape(value) == (rows, columns, *site.shape):
                value = value[0][0] if xp is np and np.ptp(value, (0, 1)).max() == 0 else value
            try:
                value = xp.broadcast_to(xp.asarray(value), own)
            except ValueError:
                raise ValueError(
                    f"The parameter {site.name!r} must have shape {own}; got {np.shape(value)}."
                ) from None
            value = in_pairs(value) if site.paired else xp.expand_dims(value, site.axes)
            blocks[site.name] = xp.broadcast_to(value, (rows, columns, *site.shape))
        return blocks


def in_pairs(values: Any) -> Any:
    """From a value for each cluster to (K, K, 2, ...): each block's row's, and its column's."""
    return values[np.moveaxis(np.indices((len(values),) * 2), 0, -1)]


def per_block(function: Callable, *arguments: Any) -> Any:
    """Map `function(*arguments, diagonal)` over the leading (K, L) axes of the arguments."""
    shape = jax.tree.leaves(arguments)[0].shape[:2]
    return jax.vmap(jax.vmap(function))(*arguments, jnp.eye(shape[0], shape[1], dtype=bool))


def _holding(declaration: Callable, names: tuple[str, ...], /, **inputs: Any) -> Any:
    """Call a declaration with some sites taken from the inputs, and hidden from the caller."""

    def value(site: dict) -> Any:
        if site.get("name") not in names:
            return None
        return inputs[site["name"]] if site["name"] in inputs else placeholder(site)

    with handlers.block(hide=list(names)), handlers.substitute(substitute_fn=value):
        return declaration(**{name: x for name, x in inputs.items() if name not in names})


def _find(module: str, name: str, covariates: tuple) -> Family:
    return replace(getattr(__import__(module, fromlist=[name]), name), covariates=covariates)


@lru_cache(256)
def _arguments(declaration: Callable) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(declaration).parameters


@lru_cache(256)
def _read(family: Family) -> tuple[tuple[Site, ...], tuple[int, ...], bool]:
    with jax.core.eval_context():
        return read_sites(family.name, family._story, family._inputs({}), dict(family.whole.scope))


def family(declaration: Callable | None = None, *, scope: Mapping[str, str] | None = None) -> Any:
    """Declare a family: a function that samples a block's parameters and returns a cell's law.

    Parameters
    ----------
    declaration : callable
        Its `numpyro.sample` sites are the parameters, with their priors. Its arguments are
        covariates, but for two that lbmx supplies: `exposure`, the row's size times the column's,
        and `diagonal`, whether the row and column clusters have the same number.
    scope : dict, optional
        Site name -> "block" (the default), "row_cluster", "column_cluster" or "shared". A site
        of scope "row" or "column" has a value for each row or column, found in `effects_`. In a
        graph, one of scope "cluster" has a value for each cluster, and the declaration gets two
        along a first axis: that of the link's source, and that of its target.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`. Without a `declaration`, a
        decorator that returns one.

    Examples
    --------
    >>> import lbmx, numpyro, numpyro.distributions as dist
    >>> @lbmx.family(scope={"scale": "shared"})
    ... def laplace():
    ...     location = numpyro.sample("location", dist.Normal(0.0, 10.0))
    ...     scale = numpyro.sample("scale", dist.HalfNormal(5.0))
    ...     return dist.Laplace(location, scale)
    >>> laplace.n_params(3, 2, symmetric=False)
    7
    """
    if declaration is None:
        return partial(family, scope=scope)
    for name, value in (scope or {}).items():
        if value not in (scopes := [*SCOPES, PAIRED, *_HELD]):
            raise ValueError(f"The scope of {name!r} must be one of {scopes}; got {value!r}.")
    return Family(declaration, tuple(sorted((scope or {}).items())))
