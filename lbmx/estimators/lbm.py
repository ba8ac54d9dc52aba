"""The latent block model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BiclusterMixin, TransformerMixin
from sklearn.utils import Tags

from lbmx.arguments import by_side
from lbmx.estimators.base import BlockModel, Covariates
from lbmx.estimators.label_sets import LabelSet
from lbmx.estimators.settings import sizes_by_side
from lbmx.results import parameters, placing, prediction
from lbmx.results.cell_features import relative_means
from lbmx.results.result import FitResult, Table


@dataclass(eq=False, repr=False, kw_only=True)
class LatentBlockModel(TransformerMixin, BiclusterMixin, BlockModel):
    """Cluster a matrix's rows and columns at once: given the labels, a block's cells share a law.

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto". In a mixed table L may be `{set: L}`.
    family : str, family or dict
        "gaussian", "student_t", "bernoulli", "poisson", "negative_binomial", "categorical",
        "ordinal", "hurdle", or a family object. "auto" chooses a family and its effects from the
        cells, and splits a DataFrame that has categories into sets by type; "mixed" splits any
        table so. `{set: (columns, family)}` names the sets. An (n, d, m) array has vectors for
        cells, and takes "multivariate_gaussian".
    engine : str, engine or list
        "vem", "cem", "sem-gibbs", "sgd-gibbs", "gibbs", "v-bayes", "mean-field", or an object from
        `lbmx.engines`. In a list, each engine starts where the one before it ended.
    effects : "auto", None, or a tuple of "row", "column" and "column_scale"
        What each row or column has of its own: a level or a size, and a column's unit or
        dispersion. Levels and sizes are random, with a spread that is learnt. Under a family that
        is named, "auto" gives sizes to counts, and nothing to other cells.
    degree_corrected : bool, optional
        Whether a cell's `exposure` is its row's mean times its column's, held as they are. By
        default, on for a declared family that takes `exposure`.
    irrelevant_columns : "auto" or bool
        Whether one cluster of columns ignores the rows' labels. "auto" tries that where the columns
        outnumber the rows; under a family that is named, only while it chooses K.
    n_factors : "auto" or int
        Continuous factors of the rows beside the blocks, so that columns may be correlated within a
        cluster. "auto" tries up to six, where it would try irrelevant columns.
    missing : "at_random" or "informative"
        Under "informative", the chance that a cell is observed depends on its block and its value.
        The criteria of the two can be compared.
    init : "auto", "mixed", "spectral", "kmeans", "random" or (row labels, column labels)
        "auto" runs VEM from several kinds of starts, and polishes the best by splits and merges.
        The others go straight to the engine; "mixed" takes turns at "spectral" and "kmeans".
    n_init : int or "auto"
        The number of starts. "auto" makes more of them where the first ones disagree.
    max_iter : int, optional
        The most iterations of the final run: by default 500, or a sampler's own schedule.
    max_time : float, optional
        Seconds after which the best model so far is returned, with a warning.
    tol : float
        A run stops once its objective moves by less than this many nats per row and column.
    criterion : "auto", "icl", "icl_exact", "icl_bic", "bic" or "held_out"
        What chooses the numbers of clusters. "auto" is ICL where the model fits, and elsewhere
        the rows' neighbours. "icl" is exact where that exists. "held_out" hides a tenth of
        the cells, and takes the coarsest level that predicts them about as well as any.
    search : "greedy" or "grid"
        Split and merge moves, or a fit at every size in the ranges.
    proportions : "free", "equal", a `LabelPrior` for the rows, or a pair of priors
        The prior of the labels. In a pair, "free" stands for plain proportions.
    concentration : float
        That of the proportions' Dirichlet prior, for the Bayesian engines and exact ICL.
    unstored : "zero" or "missing"
        What a sparse matrix's absent cells are, unless `lbmx.read` found them to be missing.
    dtype : "float32" or "float64"
        The precision of the products. Counts whose totals float32 cannot hold get "float64".
    mesh : jax.sharding.Mesh, optional
        Devices over which to spread the rows.
    verbose : bool, optional
        Whether to show progress. By default, on long fits in a terminal or a notebook.
    random_state : int, Generator or RandomState, optional
        Seeds every random choice. A whole number gives the same result on every call.

    Attributes
    ----------
    row_labels_, row_proba_, row_weights_, row_order_ : ndarray
        Labels from 0, largest cluster first; memberships; proportions; and the order that shows
        the blocks. Likewise `column_labels_` and the rest. `labels_` are the rows'.
    params_ : dict
        Site name -> array shaped (K, L, ...), or as its scope says, in the data's units.
    row_coefficients_, column_coefficients_ : DataFrame or None
        With features, the log-odds of each cluster against cluster 0, by `feature` and `cluster`:
        `estimate`, `std_error`, and the 95% interval from `lower` to `upper`. With a `LabelPrior`,
        the array of its weights.
    observed_ : dict or None
        With informative gaps, each block's `probability` that a cell is observed, and the `slope`
        of its log-odds in the cell's value.
    effects_ : dict
        The name of each effect -> its value for each row or column. Under "batch" is a DataFrame
        with each batch's effect on each column.
    spreads_ : dict
        The standard deviation of each random level within clusters; of a size, on the log scale.
    column_relevance_ : ndarray
        The probability that each column tells the rows' clusters apart. It is 1 for all, unless the
        model has a cluster of irrelevant columns, or a single cluster of rows.
    row_factors_, loadings_ : ndarray
        Shaped (n, factors) and (d, factors), with the strongest factor first.
    stray_cells_ : DataFrame
        The `row`, `column` and `value` of each cell that the model takes for stray.
    candidates_ : DataFrame
        A line for each model that was tried: `model`, its row `clusters`, its `icl`, whether it
        `fits`, its score by `neighbours`, and whether it was `chosen`.
    explanation_ : str
        What the fit chose for itself, and why.
    criterion_ : str or None
        The rule that chose the numbers of clusters, such as "neighbours" or "residuals"; or None.
    dispersion_ : float
        The variance of the rows' sums over the column clusters, over the model's: about 1 where
        the model fits. NaN for vector cells, and after `cut` or `select`.
    levels_ : DataFrame or None
        The hierarchy, a line for each level: `rows`, `columns`, the criteria and `chosen`.
    elbo_, icl_, criteria_ : float, float, dict
        A lower bound on the log-likelihood, and the criteria. Higher is better.
    family_, n_clusters_, degree_corrected_
        What was fitted. In a mixed table, families, parameters and all that concerns columns are
        keyed by set.
    history_, n_iter_, converged_
        The engine's objective by iteration of the final run, and how that run ended.
    draws_ : dict or None
        Name -> (chain, draw, ...), from samplers and Bayesian engines.
    size_posterior_ : DataFrame or None
        From "collapsed-gibbs", the `probability` of each number of `rows` and `columns` clusters.
    search_, starts_ : DataFrame or None
        Every size that a search visited; or at a fixed size, how every start ended.

    Examples
    --------
    >>> import numpy as np
    >>> model = LatentBlockModel(random_state=0).fit(np.kron(np.eye(2), np.ones((6, 4))))
    >>> model.n_clusters_, model.column_labels_.tolist()
    ((2, 2), [0, 0, 0, 0, 1, 1, 1, 1])
    """

    _graph = False

    irrelevant_columns: Any = "auto"
    n_factors: Any = "auto"
    mesh: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Covariates = None,
        known_labels: Any = None,
        row_features: Any = None,
        column_features: Any = None,
        batch: Any = None,
        offset: Any = None,
    ) -> Self:
        """Find the clusters and the blocks' parameters.

        Ctrl-C during a search leaves the best model so far in the attributes, with a warning.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, AnnData, networkx graph, or what `lbmx.read` gives
            NaN is a missing cell.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        covariates : dict, optional
            The family's arguments: arrays shaped (n, 1), (1, d) or (n, d), with any trailing axes.
        known_labels : array, or a pair of them for rows and columns, optional
            Labels to hold fixed, with -1 for unknown ones. Their numbering is kept.
        row_features, column_features : DataFrame or array, optional
            Numbers or categories that explain membership, through a multinomial logit. Their lines
            are matched to the data by name, or else by position.
        batch : array or str, optional
            A label for each row, or the name of a column of `obs` or of the DataFrame. Each batch
            gets its own effect on each column.
        offset : array, optional
            Known exposures of counts, log-odds of 0 and 1, or means of other numbers: one for each
            row, for each column, or for each cell.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(
            X, known_labels, (row_features, column_features), covariates, batch, offset
        )

    def _label_sets(self, table: Table, known_labels: Any, *features: Any) -> list[LabelSet]:
        sets = [part.name for part in table.parts]
        pair = isinstance(known_labels, tuple | list) and len(known_labels) == 2
        if not pair or np.isscalar(known_labels[0]):
            known_labels = known_labels, None
        if isinstance(known_labels[1], Mapping):
            known_labels = known_labels[0], dict.fromkeys(sets) | dict(known_labels[1])
        priors = self.proportions
        priors = priors if isinstance(priors, tuple | list) else (priors, None)
        arguments = zip(
            sizes_by_side(self.n_clusters, sets),
            by_side((None, None) if isinstance(self.init, str) else self.init, sets, "init"),
            by_side(known_labels, sets, "known_labels"),
            by_side(priors, sets, "proportions"),
            strict=True,
        )
        (n, d), (by_row, by_column) = table.shape, features
        rows = LabelSet("rows (n_samples)", n, *next(arguments))
        found = [rows.checked(table.row_names, by_row, "row_features")]
        for part, own in zip(table.parts, arguments, strict=True):
            items = "(n_features)" if part.name is None else f"in the set {part.name!r}"
            columns = LabelSet("columns " + items, d, *own)
            found.append(
                columns.checked(table.column_names, by_column, "column_features", part.columns)
            )
        return found

    def predict_proba(
        self,
        X: Any,
        *,
        covariates: Covariates = None,
        row_features: Any = None,
        batch: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """The memberships of new rows.

        Parameters
        ----------
        X : matrix, (new rows, fitted columns), or None
            None places rows by their features alone.
        covariates : dict, optional
            As in `fit`, for the cells of X.
        row_features : DataFrame or array, optional
            Those of the new rows, if the fit had any.
        batch, offset : optional
            Likewise. A batch that the fit did not see gets effects from its own rows.

        Returns
        -------
        (n, K) ndarray
            The probability of each cluster. Each row sums to 1.
        """
        scores = self._placed(X, row_features, covariates, batch, offset)[1]
        return placing.memberships(self._fitted, 0, scores)

    def predict(
        self,
        X: Any,
        *,
        covariates: Covariates = None,
        row_features: Any = None,
        batch: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """The most probable cluster of each new row.

        Parameters
        ----------
        X, covariates, row_features, batch, offset
            As in `predict_proba`.

        Returns
        -------
        (n,) ndarray
            Each one's cluster, from 0.
        """
        return self._placed(X, row_features, covariates, batch, offset)[1].argmax(1)

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        self.n_clusters_ = fitted.solution.sizes[0], fitted.keyed(fitted.solution.sizes[1:])
        *rows, self.row_coefficients_ = self._side(0)
        self.row_labels_, self.row_proba_, self.row_weights_, self.row_order_ = rows
        *columns, own = map(fitted.keyed, zip(*map(self._side, fitted.sides), strict=True))
        self.column_labels_, self.column_proba_, self.column_weights_, self.column_order_ = columns
        self.column_coefficients_ = own if 1 in fitted.solution.coefficients else None
        self.column_relevance_ = fitted.keyed(
            parameters.relevance(fitted, i) for i in range(len(fitted.parts))
        )
        self.row_factors_, self.loadings_ = parameters.factors(fitted)

    def _groups(self) -> np.ndarray:
        """Whether each column is in each group; sets follow one another."""
        fitted, marks = self._fitted, []
        for part, side in zip(fitted.parts, fitted.sides, strict=True):
            marks.append(np.zeros((fitted.solution.sizes[side], fitted.shape[1]), bool))
            marks[-1][fitted.solution.partition.labels[side], fitted.columns(part)] = True
        return np.vstack(marks)

    @property
    def rows_(self) -> np.ndarray:
        """Whether each row is in each block, with block (k, l) at `k * L + l`."""
        marks = self.row_labels_ == np.arange(self.n_clusters_[0])[:, None]
        return marks.repeat(len(self._groups()), 0)

    @property
    def columns_(self) -> np.ndarray:
        """Whether each column is in each block."""
        return np.tile(self._groups(), (self.n_clusters_[0], 1))

    def transform(
        self,
        X: Any,
        *,
        covariates: Covariates = None,
        relative: bool = False,
        batch: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """Each row's mean over each group of columns; for unordered levels, each level's share.

        Where a row has no cell in a group, it gets the model's expected value.

        Parameters
        ----------
        X : matrix
            Any rows, with the columns of the fit in their order.
        covariates : dict, optional
            The family's covariates, for the rows or cells given here.
        relative : bool
            Whether to take out the fitted sizes and effects, so that counts become observed over
            expected.
        batch, offset : optional
            Those of these rows, which are needed only where a row has no cell in a group.

        Returns
        -------
        (n, groups) ndarray
            A column for each group of columns, or for each group and level.
        """
        rows = self._rows(X, covariates, batch, offset, values_only=covariates is None)
        means = prediction.group_means(
            self._fitted, rows, lambda: self._rows(X, covariates, batch, offset)
        )
        return relative_means(self._fitted, rows, means) if relative else means

    def fit_transform(
        self, X: Any, y: Any = None, *, relative: bool = False, **options: Any
    ) -> np.ndarray:
        """Fit, then `transform` the same rows.

        Parameters
        ----------
        X : matrix
            The data, as `fit` takes them.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        relative : bool
            Whether to take out the fitted sizes and effects, so that counts become observed over
            expected.
        **options
            The other arguments of `fit`.

        Returns
        -------
        (n, groups) ndarray
            A column for each group of columns, or for each group and level.
        """
        self.fit(X, **options)
        beside = {name: options.get(name) for name in ("covariates", "batch", "offset")}
        return self.transform(X, relative=relative, **beside)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns.

        Parameters
        ----------
        input_features : array of str, optional
            Only checked against the names of the fitted columns.

        Returns
        -------
        ndarray of str
            A name for each column that `transform` gives.
        """
        names = prediction.feature_names(self._fitted)
        if input_features is not None:
            given = np.asarray(input_features, object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(given)}"
                )
        return np.array(names, object)
