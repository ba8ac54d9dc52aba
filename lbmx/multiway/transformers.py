"""The reductions as scikit-learn transformers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from lbmx.multiway.base import Transformer
from lbmx.multiway.deflation import ccswa, gcca, mcia
from lbmx.multiway.hooi import tucker
from lbmx.multiway.parafac import cp
from lbmx.multiway.weighted import cpca, mfa, statis, unfolded_pca


class MFA(Transformer):
    """Multiple factor analysis: PCA of the blocks, each weighted by 1 / its top eigenvalue.

    `fit` takes an (n, blocks, features) array, a list or dict of (n, width) blocks, a DataFrame
    whose first column level names the blocks, or any table with `groups`.

    Parameters
    ----------
    n_components : int
        More than the data's rank is an error.
    groups : dict or list of int, optional
        For a table: block name -> its columns, or the widths of consecutive blocks.
    scale : bool
        Whether the centred columns get variance 1. A constant column is ignored.
    dtype : {"float32", "float64"}
        Float32 resolves components down to a thousandth of the first one's standard deviation.

    Attributes
    ----------
    scores_, partial_scores_ : (n, p), (n, blocks, p) ndarray
        The rows on the p components, and the rows as each block alone places them.
    loadings_, projection_ : (columns, p) ndarray
        The unit loadings, and the map from a standardised row to its scores.
    mean_, scale_ : (columns,) ndarray
        What the columns were standardised by.
    explained_variance_, explained_variance_ratio_ : (p,) ndarray
        The mean square of each component's scores, and its share of the weighted blocks' total.
    block_weights_, rv_ : (blocks,), (blocks, blocks) ndarray
        The blocks' weights, and their RV coefficients, which are None on very large data.
    row_contributions_, column_contributions_, block_contributions_ : ndarray
        The share of each row, column and block in each component.
    block_names_, block_widths_, column_names_ : list
        One entry for each block.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = MFA(2).fit([rng.normal(size=(20, 3)), rng.normal(size=(20, 8))])
    >>> model.scores_.shape, model.block_contributions_.shape
    ((20, 2), (2, 2))
    """

    _reduce = mfa


class UnfoldedPCA(Transformer):
    """PCA of the blocks side by side, with equal weights.

    Parameters
    ----------
    n_components : int
        The number of components.
    groups, scale, dtype
        As in `MFA`.

    Attributes
    ----------
    scores_, loadings_, explained_variance_ratio_ : ndarray
        These and the other attributes are those of `MFA`.

    Examples
    --------
    >>> UnfoldedPCA(2).fit_transform(np.random.default_rng(0).normal(size=(20, 3, 4))).shape
    (20, 2)
    """

    _reduce = unfolded_pca


@dataclass(eq=False, repr=False, kw_only=True)
class STATIS(Transformer):
    """PCA of the blocks, each weighted by its agreement with the others.

    The weights are the top eigenvector of trace(S_l S_m), where S_l = X_l X_l', and sum to 1.

    Parameters
    ----------
    n_components : int
        The number of components.
    cosine : bool
        Whether the weights come from the RV coefficients instead, as in ade4.
    groups, scale, dtype
        As in `MFA`.

    Attributes
    ----------
    scores_, loadings_, explained_variance_ratio_ : ndarray
        These and the other attributes are those of `MFA`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 3, 4))
    >>> STATIS(2, cosine=True).fit(X).block_weights_.shape
    (3,)
    """

    _reduce = statis

    cosine: bool = False


class CPCA(Transformer):
    """Consensus PCA: after each component, every block loses its regression on the global score.

    The scores equal those of `UnfoldedPCA`.

    Parameters
    ----------
    n_components : int
        The number of components.
    groups, scale, dtype
        As in `MFA`.

    Attributes
    ----------
    block_scores_ : (n, blocks, n_components) ndarray
        Each deflated block times its unit loading. The other attributes are those of `MFA`.

    Examples
    --------
    >>> CPCA(2).fit(np.random.default_rng(0).normal(size=(20, 3, 4))).block_scores_.shape
    (20, 3, 2)
    """

    _reduce = cpca


class GCCA(Transformer):
    """Generalised canonical correlation analysis, as mogsa defines it (not Carroll's).

    After each component, every block loses its regression on its own score. There are at most as
    many components as the largest rank of a block.

    Parameters
    ----------
    n_components : int
        The number of components.
    groups, scale, dtype
        As in `MFA`.

    Attributes
    ----------
    block_scores_ : (n, blocks, n_components) ndarray
        Each deflated block times its unit loading. The other attributes are those of `MFA`.

    Examples
    --------
    >>> GCCA(2).fit_transform(np.random.default_rng(0).normal(size=(20, 3, 4))).shape
    (20, 2)
    """

    _reduce = gcca


class MCIA(Transformer):
    """Multiple co-inertia analysis: after each component, every block loses its own loading.

    There are at most as many components as the largest rank of a block.

    Parameters
    ----------
    n_components : int
        The number of components.
    groups, scale, dtype
        As in `MFA`.

    Attributes
    ----------
    block_scores_ : (n, blocks, n_components) ndarray
        Each deflated block times its unit loading. The other attributes are those of `MFA`.

    Examples
    --------
    >>> MCIA(2).fit_transform(np.random.default_rng(0).normal(size=(20, 3, 4))).shape
    (20, 2)
    """

    _reduce = mcia


class CCSWA(Transformer):
    """Common components and specific weights analysis: each component weights the blocks anew.

    Parameters
    ----------
    n_components : int
        The number of components.
    groups, scale, dtype
        As in `MFA`.

    Attributes
    ----------
    saliences_ : (blocks, n_components) ndarray
        The share of each block's variance along each component. The other attributes are those of
        `MFA`.

    Examples
    --------
    >>> CCSWA(2).fit(np.random.default_rng(0).normal(size=(20, 3, 4))).saliences_.shape
    (3, 2)
    """

    _reduce = ccswa


@dataclass(eq=False, repr=False, kw_only=True)
class CP(Transformer):
    """The CANDECOMP/PARAFAC decomposition: a sum of outer products, by alternating least squares.

    The scores are the row factor times the weights. Blocks must have one width. Other parameters
    and attributes are those of `MFA`, but the components are not orthogonal, so their variances do
    not add up, and they may outnumber the rows, blocks or features.

    Parameters
    ----------
    n_components : int
        The number of components.
    groups, scale, dtype
        As in `MFA`.
    center : bool
        Whether the columns are centred. With `scale=False` too, the data is decomposed as it is.
    n_init : int
        Starts, which compete on a compressed copy of the data.
    max_iter : int
        The most sweeps over the three factors.
    tol : float
        Stop when a sweep takes less than this share off the squared error.
    random_state : int, RandomState or None
        Seeds the starts.

    Attributes
    ----------
    weights_, row_factor_, block_factor_, feature_factor_ : ndarray
        By decreasing weight; the factors' columns have length 1.
    relative_error_ : float
        The norm of the residuals over that of the standardised data.
    n_iter_, converged_ : int, bool
        The number of sweeps, and whether they stopped before `max_iter`.

    Examples
    --------
    >>> X = np.einsum("i,j,k->ijk", [1.0, 2, 4], [1, 2], [3, 1, 2])
    >>> CP(1, center=False, scale=False).fit(X).relative_error_ < 1e-4
    True
    """

    _reduce = cp
    _needs_rank = False

    center: bool = True
    n_init: int = 6
    max_iter: int = 500
    tol: float = 1e-6
    random_state: Any = 0

    def _settings(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return super()._settings() | {"random_state": np.uint32(seed)}


@dataclass(eq=False, repr=False, kw_only=True)
class Tucker(Transformer):
    """The Tucker decomposition: a core and three orthonormal factors, by orthogonal iteration.

    The scores are the row factor with its scale restored from the core. Blocks must have one width.
    Other parameters and attributes are those of `MFA`.

    Parameters
    ----------
    n_components : int
        The number of components.
    block_rank, feature_rank : int, optional
        By default `n_components`, or the size of that mode if it is smaller.
    groups, scale, dtype
        As in `MFA`.
    center : bool
        Whether the columns are centred. With `scale=False` too, the data is decomposed as it is.
    max_iter : int
        The most sweeps over the three factors.
    tol : float
        Stop when a sweep explains less than this further share of the data.

    Attributes
    ----------
    core_, row_factor_, block_factor_, feature_factor_ : ndarray
        The decomposition. The factors have orthonormal columns.
    relative_error_ : float
        The norm of the residuals over that of the standardised data.
    n_iter_, converged_ : int, bool
        The number of sweeps, and whether they stopped before `max_iter`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 3, 6))
    >>> Tucker(4, feature_rank=2).fit(X).core_.shape
    (4, 3, 2)
    """

    _reduce = tucker

    block_rank: int | None = None
    feature_rank: int | None = None
    center: bool = True
    max_iter: int = 200
    tol: float = 1e-7
