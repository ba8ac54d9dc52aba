"""What a saved file holds, and under which keys. docs/saving.md describes it for other readers.

The keys and the kinds are the format, and never change. Classes and attributes may move or be
renamed: only this table then changes. A key that a file lacks takes its attribute's default.
"""

from typing import Any

from lbmx.families import SAVED_AS


class Record:
    """Where the attributes of a dataclass or a named tuple go. `home` is imported when needed.

    Each keyword is an attribute, and its value is one of:

    - `"key"`: plain data, arrays, anything in `KINDS`, and containers of those;
    - `("key", record)`: another record, a tuple of them or None; with `[record]`, a list of them;
    - `record`: another record, whose keys join this one's;
    - `("key", CODE)`: what may be a user's own object, which is then left out with a warning.

    With no keyword, the attributes are public arguments, and their names are the keys.
    """

    def __init__(self, home: str, /, **places: Any) -> None:
        self.home, self.places = f"lbmx.{home}", places


class Model(Record):
    """An estimator: its settings, and its `_fitted`, or else its public fitted attributes."""

    def __init__(self, home: str, fitted: Record | None = None) -> None:
        super().__init__(home)
        self.fitted = fitted


CODE = object()

_DRAWS = Record(
    "inference.sampling.Draws", params="parameters", weights="label_weights", labels="labels"
)
_ESTIMATE = Record(
    "model.effects.random.Estimate",
    mean="mean",
    covariance="covariance",
    variance="prior_variance",
    precision="precision",
)
_SOLUTION = Record(
    "selection.solution.Solution",
    memberships="memberships",
    weights="label_weights",
    params="parameters",
    coefficients="coefficients",
    criteria="criteria",
    history="objectives",
    converged="converged",
    origin="start",
    draws=("iterates", _DRAWS),
    spread=("uncertainty", _DRAWS),
    effects=("effects", _ESTIMATE),
    temperatures="temperatures",
    partitions="sampled_labels",
)
_START = Record(
    "selection.fitting.Start",
    partition=Record(
        "inference.partitions.Partition", labels="labels", sizes="clusters", origin="start"
    ),
    objective="objective",
    n_iter="iterations",
    converged="converged",
)
_HIERARCHY = Record(
    "selection.hierarchy.Hierarchy",
    labels="finest_labels",
    merges="merges",
    levels="levels",
    constants="constants",
    prior="label_prior",
    sums="block_sums",
    params="parameters",
    price="effects_price",
)
_OUTCOME = Record(
    "selection.fitting.Outcome",
    solution=_SOLUTION,
    asked="search/asked",
    starts=("search/starts", [_START]),
    visited=("search/models", [_SOLUTION]),
    interrupted="search/interrupted",
    late="search/out_of_time",
    criterion="search/criterion",
    scores="search/level_scores",
    chosen=("search/recommended", _SOLUTION),
    size_posterior="search/size_posterior",
    sizes_agree="search/chains_agree",
    dispersion="dispersion",
    hierarchy=("hierarchy", _HIERARCHY),
    ensemble=("averaged", [_SOLUTION]),
)
_ENCODING = Record(
    "model.encoding.Encoding",
    family="family",
    units=Record("families.closed_forms.Units", centre="centre", scale="scale"),
    sizes="degrees",
    floors="degree_floors",
    root="degree_unit",
    sized="degree_axes",
    effects=Record(
        "model.effects.values.Effects",
        rows="row_effects",
        columns="column_effects",
        offset="offset",
        spreads="effect_spreads",
        cost="effects_cost",
        pooled="one_block_fit",
    ),
    cells="data_kind",
    transform=(
        "view",
        Record(
            "model.transforms.Transform", kind="kind", unit="unit", knots="knots", heights="heights"
        ),
    ),
    bounds="stray_bounds",
    blocks="blocks",
)
_PART = Record("results.result.Part", name="name", columns="columns", encoding=_ENCODING)
_TABLE = Record(
    "results.result.Table",
    sides="label_sets",
    shape="shape",
    row_names="row_names",
    column_names="column_names",
    parts=("terms", _PART),
    symmetric="symmetric",
    masks=("masks", _PART),
    marked="masks_mark_gaps",
    key="key",
    unstored="unstored",
    kind="kind",
)
_RESULT = Record(
    "results.result.FitResult",
    tables=("tables", _TABLE),
    outcome=_OUTCOME,
    sets="label_sets",
    designs="features",
    known="known_labels",
    explanation="explanation",
    extras="extras",
    dtype="precision",
)
_RESULT.places["seen"] = "view", _RESULT

# What a file may name in `"$"`. It can make an object of no other class.
KINDS: dict[str, Record] = {
    "latent_block_model": Model("estimators.lbm.LatentBlockModel", _RESULT),
    "stochastic_block_model": Model("estimators.sbm.StochasticBlockModel", _RESULT),
    "multipartite_block_model": Model("estimators.multipartite.MultipartiteBlockModel", _RESULT),
    "functional_block_model": Model("estimators.functional.FunctionalBlockModel", _RESULT),
    "topic_block_model": Model("estimators.topic.TopicBlockModel", _RESULT),
    "dynamic_block_model": Model("estimators.dynamic.DynamicBlockModel", _RESULT),
    "gaussian_mixture": Model("mixture.estimator.GaussianMixture"),
    "word_clusterer": Model("text.clusterer.WordClusterer"),
    "soft_kmeans": Model("text.centres.SoftKMeans"),
    "unfolded_pca": Model("multiway.transformers.UnfoldedPCA"),
    **{
        name.lower(): Model(f"multiway.transformers.{name}")
        for name in ("MFA", "STATIS", "CPCA", "GCCA", "MCIA", "CCSWA", "CP", "Tucker")
    },
    "word_recipe": Record("text.clusterer.Recipe"),
    "word_hierarchy": Record(
        "text.hierarchy.Hierarchy", labels="labels", merged="coarser_labels", splits="splits"
    ),
    "design": Record(
        "model.design.Design",
        features="features",
        levels="levels",
        gapped="with_gaps",
        centre="centre",
        scale="scale",
        errors="standard_errors",
        values="values",
    ),
    # Families
    "family": Record(
        "families.family.Family", declaration="distribution", scope="scope", covariates="covariates"
    ),
    **{
        kind: Record(f"{x.__module__}.{x.__name__}".removeprefix("lbmx."))
        for kind, x in SAVED_AS.items()
    },
    # Engines
    "vem": Record("engines.vem.VEM"),
    "cem": Record("engines.cem.CEM"),
    "sem-gibbs": Record("engines.sem_gibbs.SEMGibbs"),
    "sgd-gibbs": Record("engines.sgd_gibbs.SGDGibbs"),
    "gibbs": Record("engines.gibbs.Gibbs"),
    "collapsed-gibbs": Record("engines.collapsed_gibbs.CollapsedGibbs"),
    "v-bayes": Record("engines.v_bayes.VBayes"),
    "mean-field": Record("engines.mean_field.MeanField"),
}
