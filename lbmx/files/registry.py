"""The only classes that a saved file can name.

A key is written in files and never changes, nor do its class's field names; the class may move.
A field added later needs a default, which earlier files then get. Each class is an estimator, a
dataclass or a named tuple, and is imported only when a file needs it.
"""

_REDUCTIONS = "MFA", "UnfoldedPCA", "STATIS", "CPCA", "GCCA", "MCIA", "CCSWA", "CP", "Tucker"

CLASSES = {
    # Estimators
    "LatentBlockModel": "lbmx.estimators.lbm.LatentBlockModel",
    "StochasticBlockModel": "lbmx.estimators.sbm.StochasticBlockModel",
    "FunctionalBlockModel": "lbmx.extensions.functional.FunctionalBlockModel",
    "TopicBlockModel": "lbmx.extensions.topic.TopicBlockModel",
    "DynamicBlockModel": "lbmx.extensions.dynamic.DynamicBlockModel",
    "GaussianMixture": "lbmx.mixture.estimator.GaussianMixture",
    "WordClusterer": "lbmx.text.clusterer.WordClusterer",
    **{name: f"lbmx.multiway.transformers.{name}" for name in _REDUCTIONS},
    # What they learn
    "fitted": "lbmx.estimators.fitted.Fitted",
    "part": "lbmx.estimators.fitted.Part",
    "encoding": "lbmx.models.encoding.Encoding",
    "effects": "lbmx.models.effects.Effects",
    "hierarchy": "lbmx.search.hierarchy.Hierarchy",
    "units": "lbmx.models.closed_forms.Units",
    "outcome": "lbmx.search.fitting.Outcome",
    "start": "lbmx.search.fitting.Start",
    "solution": "lbmx.search.solution.Solution",
    "partition": "lbmx.inference.partitions.Partition",
    "draws": "lbmx.inference.sampling.Draws",
    "fitted_curves": "lbmx.extensions.functional.FittedCurves",
    "smoother": "lbmx.extensions.basis.Smoother",
    "searched": "lbmx.extensions.base.Learnt",
    "searched_fit": "lbmx.extensions.climb.Fit",
    "word_recipe": "lbmx.text.clusterer.Recipe",
    "word_hierarchy": "lbmx.text.hierarchy.Hierarchy",
    "soft_kmeans": "lbmx.text.centres.SoftKMeans",
    # Families
    "family": "lbmx.models.family.Family",
    "gaussian": "lbmx.models.gaussian.Gaussian",
    "bernoulli": "lbmx.models.categorical.Bernoulli",
    "poisson": "lbmx.models.poisson.Poisson",
    "negative_binomial": "lbmx.models.robust.NegativeBinomial",
    "student_t": "lbmx.models.robust.StudentT",
    "logit_bernoulli": "lbmx.models.held.LogitBernoulli",
    "categorical": "lbmx.models.categorical.Categorical",
    "ordinal": "lbmx.models.ordinal.Ordinal",
    "full_gaussian": "lbmx.models.multivariate.FullGaussian",
    "diagonal_gaussian": "lbmx.models.multivariate.DiagonalGaussian",
    "low_rank_gaussian": "lbmx.models.multivariate.LowRankGaussian",
    # Engines
    "vem": "lbmx.inference.engines.vem.VEM",
    "cem": "lbmx.inference.engines.cem.CEM",
    "sem-gibbs": "lbmx.inference.engines.sem_gibbs.SEMGibbs",
    "sgd-gibbs": "lbmx.inference.engines.sgd_gibbs.SGDGibbs",
    "gibbs": "lbmx.inference.engines.gibbs.Gibbs",
    "v-bayes": "lbmx.inference.engines.v_bayes.VBayes",
    "mean-field": "lbmx.inference.engines.mean_field.MeanField",
}
