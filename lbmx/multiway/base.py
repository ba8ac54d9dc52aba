"""The scikit-learn transformer that every reduction shares."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lbmx.data.arrays import own_settings
from lbmx.multiway import inputs
from lbmx.multiway.blocks import Blocks, standardise
from lbmx.multiway.inputs import Groups, NamedBlocks
from lbmx.multiway.result import Reduction, check_count, pure
from lbmx.results.saving import SavedEstimator

_standardise = pure(standardise)


class RankError(ValueError):
    """More components were asked for than the data has; `rank` is how many it has."""

    def __init__(self, message: str, rank: int = 0) -> None:
        super().__init__(message)
        self.rank = rank


@dataclass(eq=False, repr=False)
class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SavedEstimator):
    """Checks the data, calls `_reduce`, and keeps the result as NumPy attributes."""

    _reduce: ClassVar[Callable[..., Reduction]]
    # CP alone may have more components than the unfolded data has rank.
    _needs_rank: ClassVar[bool] = True

    n_components: int = 2
    _: KW_ONLY
    groups: Groups = None
    scale: bool = True
    dtype: str = "float32"

    scores_: np.ndarray = field(init=False)
    projection_: np.ndarray = field(init=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of the data.

        Parameters
        ----------
        X : array, list, dict or DataFrame
            An (n, blocks, features) array; a list or dict of (n, width) blocks; a DataFrame whose
            first column level names the blocks; or any table, with `groups`.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_count("n_components", self.n_components)
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise ValueError(f"dtype must be 'float32' or 'float64'; got {self.dtype!r}.")
        data = inputs.split_blocks(X, self.groups)
        n, n_columns = len(data.blocks[0]), sum(data.widths)
        if n < 2:
            raise ValueError("A reduction needs at least 2 rows; got 1 sample.")
        # With too many components asked for, as many as can be are found, to learn the rank.
        count = min(self.n_components, n, n_columns) if self._needs_rank else self.n_components
        with own_settings(self.dtype):
            blocks, mean, scale = self._standardised(data)
            result = jax.device_get(type(self)._reduce(blocks, count, **self._settings()))
        self._check(result)

        values = vars(result) | result.details
        del values["rank"], values["details"]
        for name, value in values.items():
            if value is not None:
                value = np.array(value) if value.ndim else value.item()
            setattr(self, f"{name}_", value)
        self.mean_, self.scale_ = mean, scale
        self.block_names_, self.block_widths_ = data.names, data.widths
        self.column_names_ = data.columns
        self.n_features_in_ = n_columns
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the (n, n_components) scores.

        Parameters
        ----------
        X : array, list, dict or DataFrame
            An (n, blocks, features) array; a list or dict of (n, width) blocks; a DataFrame whose
            first column level names the blocks; or any table, with `groups`.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        (n, n_components) ndarray
            The rows' coordinates on the components.
        """
        return self.fit(X).scores_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """The scores of any rows, by the training means, scales and projection.

        Parameters
        ----------
        X : array, list, dict or DataFrame
            An (n, blocks, features) array; a list or dict of (n, width) blocks; a DataFrame whose
            first column level names the blocks; or any table, with `groups`.

        Returns
        -------
        (n, n_components) ndarray
            The rows' coordinates on the components.
        """
        return self.transform_blocks(X).mean(1)

    def transform_blocks(self, X: Any) -> np.ndarray:
        """The scores of any rows, as each block alone places them.

        Parameters
        ----------
        X : array, list, dict or DataFrame
            An (n, blocks, features) array; a list or dict of (n, width) blocks; a DataFrame whose
            first column level names the blocks; or any table, with `groups`.

        Returns
        -------
        (n, blocks, n_components) ndarray
            Their mean over the blocks is what `transform` gives.
        """
        check_is_fitted(self)
        data = inputs.split_blocks(X, self.groups)
        self._check_layout(data)
        projection = self.projection_ * inputs.reciprocal(self.scale_)[:, None] * len(data.blocks)
        edges = np.cumsum([0, *data.widths])
        shape = len(data.blocks[0]), len(data.blocks), projection.shape[1]
        scores = np.empty(shape, self.projection_.dtype)
        with np.errstate(invalid="ignore"):
            for i, block in enumerate(data.blocks):
                own = slice(edges[i], edges[i + 1])
                for rows, chunk in inputs.chunks(block):
                    scores[rows, i] = (chunk - self.mean_[own]) @ projection[own]
        if not np.isfinite(scores).all():
            inputs.refuse_non_finite(data)
        return scores

    def _settings(self) -> dict[str, Any]:
        """The keyword arguments of `_reduce`."""
        settings = self.get_params()
        for name in "n_components", "groups", "dtype":
            del settings[name]
        return settings

    def _standardised(self, data: NamedBlocks) -> tuple[Blocks, np.ndarray, np.ndarray]:
        center = getattr(self, "center", True)
        if all(isinstance(block, jax.Array) for block in data.blocks):
            blocks = _standardise([x.astype(self.dtype) for x in data.blocks], center, self.scale)
            mean, scale = np.array(blocks.mean, float), np.array(blocks.scale, float)
            if not np.isfinite(_total(blocks)):
                inputs.refuse_non_finite(data)
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                blocks, mean, scale = inputs.standardise_on_host(
                    data, center, self.scale, self.dtype
                )
            if not np.isfinite(mean + scale).all():
                inputs.refuse_non_finite(data)
        for name, own in zip(data.names, np.split(scale, np.cumsum(data.widths)), strict=False):
            if self._needs_rank and not own.any():
                raise ValueError(f"Block {name} is constant, so it tells nothing: leave it out.")
        return blocks, mean, scale

    def _check(self, result: Reduction) -> None:
        if not np.isfinite(result.explained_variance_ratio).all():
            raise ValueError(
                f"The data's squares overflow {self.dtype}: use scale=True or dtype='float64'."
            )
        if self._needs_rank and result.rank < self.n_components:
            raise RankError(
                f"n_components={self.n_components}, but the data has rank {result.rank} for "
                f"{type(self).__name__} in {np.dtype(self.dtype)}: ask for at most {result.rank}.",
                int(result.rank),
            )
        if not result.details.get("converged", True):
            message = f"{type(self).__name__} was still improving at max_iter: raise it, or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _check_layout(self, data: NamedBlocks) -> None:
        if data.widths != self.block_widths_:
            raise ValueError(
                f"The blocks have the widths {data.widths}; those fitted had {self.block_widths_}."
            )
        numbers = list(map(str, range(len(data.names))))
        if data.names != self.block_names_ and numbers not in (data.names, self.block_names_):
            raise ValueError(f"The blocks are {data.names}; those fitted were {self.block_names_}.")
        for name, new, old in zip(data.names, data.columns, self.column_names_, strict=True):
            if new and old and new != old:
                found, fitted = next((a, b) for a, b in zip(new, old, strict=True) if a != b)
                raise ValueError(f"Block {name} has column {found!r} where {fitted!r} was fitted.")

    @property
    def _n_features_out(self) -> int:
        return self.projection_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = self.groups is not None
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags


@pure
def _total(blocks: Blocks) -> jax.Array:
    return blocks.traces().sum() + blocks.scale.sum()
