"""A resumed study refits what was edited, and nothing else."""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

import lbmx
from lbmx import engines, families, studies
from lbmx.mixture import GaussianMixture
from lbmx.studies import runner
from lbmx.studies.traits import Traits

RELEASED = Path(__file__).with_name("released.jsonl")

SCRIPT = """
import functools
import numpy as np
import scipy.stats
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

CALLS, STATE, WEIGHTS = [], {"calls": 0, "floor": 0.01}, np.array([1.0, 0.02])
NOISE = scipy.stats.norm(0, 0.03)

@functools.cache
def helper():
    return 0.04

def cut(X, extra=0.05, **options):
    CALLS.append(1)
    STATE["calls"] += 1
    return X @ WEIGHTS > helper() + STATE["floor"] + extra + NOISE.std()

def make(level):
    return lambda X: cut(X - level, left=1)

class Base:
    def shift(self):
        return 0.06

class Plain(Base):
    level = 0.07
    def __init__(self, scale):
        self.scale = scale
    def fit_predict(self, X):
        Plain.fits = getattr(Plain, "fits", 0) + 1
        return cut(self.scale * X - self.level - self.shift())

class Last(BaseEstimator):
    def __init__(self, level=0.08):
        self.level = level
    def fit(self, X, y=None):
        return self
    def fit_predict(self, X, y=None):
        import tools_of_a_study
        return cut(X - self.level - 0.09 - tools_of_a_study.SHIFT)

def design(rng, n, d):
    return rng.normal(0.11, size=(n, d)), np.arange(n) % 2, None, {"truth": 0.12}

def measure(model, sample):
    return {"own": sample.truth["truth"] + 0.13}

METHODS = {"closure": make(0.14), "plain": Plain(0.15), "steps": make_pipeline(Last())}
"""
ALL = ["closure", "plain", "steps"]


@pytest.fixture
def refitted(tmp_path, monkeypatch):
    """Run a script's study, as a new process would, and name the methods that were fitted."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tools_of_a_study.py").write_text("SHIFT = 0")
    fitted, each_fit = [], runner.each_fit

    def spy(method, matrices, *others):
        fitted.append(method)
        return each_fit(method, matrices, *others)

    def run(script, times=1):
        exec(script, own := {"__name__": "__main__"})
        for _ in range(times):
            fitted.clear()
            table = studies.run(
                {"x": own["design"]},
                own["METHODS"],
                n=6,
                d=2,
                replicates=2,
                measure=own["measure"],
                journal=tmp_path / "study.jsonl",
            )
            assert table.failure.isna().all()
        return [name for name in ALL if own["METHODS"][name] in fitted]

    monkeypatch.setattr(runner, "each_fit", spy)
    yield run
    sys.modules.pop("tools_of_a_study", None)


def test_every_edit_refits_the_methods_that_it_touches(refitted, tmp_path):
    assert refitted(SCRIPT) == ALL
    assert refitted(SCRIPT) == []
    assert (
        refitted("\n\n" + SCRIPT.replace("**options):", '**options):\n    """Why."""  # so')) == []
    )
    touched = dict.fromkeys(["0.01", "0.02", "0.03", "0.04", "0.05", "0.11", "0.12", "0.13"], ALL)
    touched |= dict.fromkeys(["0.06", "0.07", "0.15"], ALL[1:2])
    touched |= dict.fromkeys(["0.08", "0.09"], ALL[2:]) | {"0.14": ALL[:1]}
    for number, methods in touched.items():
        assert refitted(SCRIPT.replace(number, "0.5")) == methods, number
    assert refitted(SCRIPT.replace("left=", "right=")) == ["closure"]
    assert refitted(SCRIPT.replace("> helper", "< helper")) == ALL
    (tmp_path / "tools_of_a_study.py").write_text("SHIFT = 1")
    assert refitted(SCRIPT) == ["steps"]


def test_counters_are_not_edits_within_one_process(refitted):
    assert refitted(SCRIPT, times=2) == []


def test_library_settings_count_only_where_they_are_not_the_defaults():
    import optax

    def digest(**settings):
        return Traits(method=lbmx.LatentBlockModel(**settings)).digest()

    assert digest() == digest(tol=1e-5) != digest(tol=1e-4)
    slow, again, fast = (engines.SGDGibbs(optimizer=optax.adam(x)) for x in (0.1, 0.1, 0.2))
    assert digest(engine=slow) == digest(engine=again) != digest(engine=fast)


def stripes(rng, n, d):
    labels = np.arange(n) % 2
    return (labels[:, None] + np.arange(d)) % 2 * 1.0, labels


def width(model, sample):
    return {"width": sample.data.shape[1]}


def released_study(journal, **options):
    """lbmx 0.1 wrote `released.jsonl` from this, with `measure=width` and without."""
    LBM, chain = lbmx.LatentBlockModel, [engines.CEM(max_iter=2), engines.Gibbs(n_draws=5)]
    methods = {
        "defaults": LBM(),
        "objects": LBM(2, family=families.gaussian(shared_variance=True), engine=chain),
        "levels": LBM(2, family=families.categorical(), criterion="icl"),
        "steps": make_pipeline(lbmx.multiway.MFA(1, groups=[2, 2]), GaussianMixture(2)),
    }
    return studies.run({"x": stripes}, methods, n=8, d=4, replicates=1, journal=journal, **options)


def test_a_journal_of_the_release_resumes(tmp_path, monkeypatch):
    journal, asked = shutil.copy(RELEASED, tmp_path), []

    def fits(method, matrices, *_):
        asked.extend(matrices)
        return iter([studies.Fit(np.zeros(8))])

    monkeypatch.setattr(runner, "each_fit", fits)
    with warnings.catch_warnings(action="error"):
        assert released_study(journal).error.tolist() == [0] * 4
    for _ in range(2):
        with pytest.warns(UserWarning, match="no record of your code"):
            assert released_study(journal, measure=width).width.tolist() == [4] * 4
    assert not asked
    monkeypatch.setattr(width, "__code__", (lambda model, sample: {}).__code__)
    released_study(journal, measure=width)
    assert len(asked) == 4
    studies.run({"x": stripes}, {"defaults": KMeans(2)}, n=8, d=4, replicates=1, journal=journal)
    assert len(asked) == 5
