"""A resumed study refits what was edited, and nothing else."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import lbmx
from lbmx import engines, families, studies
from lbmx.mixture import GaussianMixture
from lbmx.studies import runner
from lbmx.studies.fingerprints import fingerprint

HERE = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore:Any rows of")

SCRIPT = """
import functools
import threading
import numpy as np
import scipy.stats
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

CALLS, STATE, WEIGHTS = [], {"calls": 0, "floor": 0.01}, np.array([1.0, 0.02])
NOISE, LOCK = scipy.stats.norm(0, 0.03), threading.Lock()
STREAMS = np.random.RandomState(101), np.random.default_rng(102)

@functools.cache
def helper():
    return 0.04

def cut(X, extra=0.05, **options):
    with LOCK:
        CALLS.append([x.random() for x in STREAMS if "a" in {"a", "b", "c"}])
    STATE["calls"] += 1
    STATE["last"] = X
    return X @ WEIGHTS > helper() + STATE["floor"] + extra + NOISE.std()

def make(level):
    return lambda X: cut(X - level, left=1)

class Base:
    @property
    def shift(self):
        return 0.06

class Plain(Base):
    level = 0.07
    def __init__(self, scale):
        self.scale = scale
    def fit_predict(self, X):
        Plain.fits = getattr(Plain, "fits", 0) + 1
        return cut(self.scale * X - self.level - self.shift)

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
        sys.modules.pop("tools_of_a_study", None)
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
    touched |= dict.fromkeys(["101", "102"], ALL)
    touched |= dict.fromkeys(["0.06", "0.07", "0.15"], ALL[1:2])
    touched |= dict.fromkeys(["0.08", "0.09"], ALL[2:]) | {"0.14": ALL[:1]}
    for number, methods in touched.items():
        assert refitted(SCRIPT.replace(number, number + "5")) == methods, number
    assert refitted(SCRIPT.replace("left=", "right=")) == ["closure"]
    assert refitted(SCRIPT.replace("> helper", "< helper")) == ALL
    (tmp_path / "tools_of_a_study.py").write_text("SHIFT = 1.5")
    assert refitted(SCRIPT) == ["steps"]


def test_counters_are_not_edits_within_one_process(refitted):
    assert refitted(SCRIPT, times=2) == []


def test_the_user_is_told_of_an_edit(refitted):
    refitted(SCRIPT)
    with pytest.warns(UserWarning, match="'plain' in .* are refitted: its settings, its code"):
        refitted(SCRIPT.replace("0.15", "0.5"))


def test_an_unchanged_script_resumes_in_a_new_process(tmp_path):
    (tmp_path / "tools_of_a_study.py").write_text("SHIFT = 0")
    ending = """
import pandas as pd
from sklearn.cluster import KMeans
from lbmx import LatentBlockModel, studies

def framed(rng, n, d):
    X, *others = design(rng, n, d)
    return pd.DataFrame(X, columns=["a", "b"]), *others

METHODS["seeded"] = KMeans(2, random_state=np.random.RandomState(0))
for each in design, framed:  # the second study starts from what the first has changed
    table = studies.run({"x": each}, METHODS, n=6, d=2, replicates=2, measure=measure, journal="j")
    assert table.failure.isna().all()
print(len(CALLS), len(open("j").readlines()))
"""
    (tmp_path / "study.py").write_text(SCRIPT + ending)

    def printed(seed):
        paths = {"PYTHONHASHSEED": seed, "PYTHONPATH": str(Path(lbmx.__file__).parents[1])}
        command = [sys.executable, "study.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | paths).split()

    assert [printed("1"), printed("2")] == [[b"12", b"17"], [b"0", b"17"]]


def test_library_settings_count_only_where_they_are_not_the_defaults():
    def digest(**settings):
        return fingerprint(lbmx.LatentBlockModel(**settings))

    assert digest() == digest(tol=1e-5) != digest(tol=1e-4)
    slow, again, fast = (engines.SGDGibbs(optimizer=optax.adam(x)) for x in (0.1, 0.1, 0.2))
    assert digest(engine=slow) == digest(engine=again) != digest(engine=fast)


def test_a_moved_class_with_a_new_argument_keeps_its_fingerprint():
    class Later(GaussianMixture):
        __module__, __qualname__ = "lbmx.elsewhere", "GaussianMixture"

        def __init__(self, n_components=2, *, n_factors="auto"):
            self.n_components, self.n_factors = n_components, n_factors

    assert fingerprint(GaussianMixture(3)) == fingerprint(Later(3))
    assert fingerprint(Later(3)) != fingerprint(Later(3, n_factors=1))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: KMeans(random_state=np.random.RandomState(x)),
        lambda x: lbmx.LatentBlockModel(random_state=np.random.default_rng(x)),
        lambda x: np.random.default_rng(x).normal,
        lambda x: np.ma.array([1.0, 2.0], mask=[x, 0]),
        lambda x: pd.Series([1.0], [x]),
        lambda x: pd.DataFrame({"a": pd.Categorical(["b"], ordered=bool(x))}),
        lambda x: StandardScaler().fit([[x], [5]]),
        lambda x: StandardScaler().set_output(transform=["default", "pandas"][x]),
        lambda x: np.vectorize(lambda y: x + y),
        lambda x: jax.jit(lambda y: x + y),
        lambda x: jax.random.key(x),
        lambda x: lbmx.family(lambda: dist.Normal(numpyro.sample("a", dist.Normal(x)))),
    ],
)
def test_what_a_repr_would_miss_is_noticed(make):
    assert fingerprint(make(0)) == fingerprint(make(0)) != fingerprint(make(1))


def stripes(rng, n, d):
    labels = np.arange(n) % 2
    return (labels[:, None] + np.arange(d)) % 2 * 1.0, labels


def width(model, sample):
    return {"width": sample.data.shape[1]}


def released_study(journal, version, **options):
    """Each release wrote its journal from this, with `measure=width` and without."""
    LBM, chain = lbmx.LatentBlockModel, [engines.CEM(max_iter=2), engines.Gibbs(n_draws=5)]
    methods = {
        "defaults": LBM(),
        "objects": LBM(2, family=families.gaussian(shared_variance=True), engine=chain),
        "levels": LBM(2, family=families.categorical(), criterion="icl"),
        "steps": make_pipeline(lbmx.multiway.MFA(1, groups=[2, 2]), GaussianMixture(2)),
    }
    if version == "0.2":
        logs = FunctionTransformer(np.log1p), StandardScaler(), StandardScaler()
        methods |= {
            "ranges": LBM((range(1, 3), np.int64(2)), dtype=np.float32),
            "closures": LBM(2, engine=engines.SGDGibbs(n_draws=2, optimizer=optax.adam(0.1))),
            "arrays": make_pipeline(*logs, KMeans(2, init=np.eye(2, 4))),
        }
    methods = options.pop("methods", methods)
    return studies.run({"x": stripes}, methods, n=8, d=4, replicates=1, journal=journal, **options)


@pytest.fixture
def asked(monkeypatch):
    """The matrices that were to be fitted."""
    asked = []

    def fits(method, matrices, *_):
        asked.extend(matrices)
        return iter([studies.Fit(np.zeros(8))])

    monkeypatch.setattr(runner, "each_fit", fits)
    return asked


@pytest.mark.parametrize(("version", "count"), [("0.1", 4), ("0.2", 7)])
def test_a_released_journal_keeps_what_can_be_verified(version, count, asked, tmp_path):
    journal = shutil.copy(HERE / f"released-{version}.jsonl", tmp_path)
    with warnings.catch_warnings(action="error"):
        assert released_study(journal, version).error.tolist() == [0] * count
    assert not asked
    with pytest.warns(UserWarning, match="refitted: an earlier lbmx kept too little of `width`"):
        released_study(journal, version, measure=width)
    with warnings.catch_warnings(action="error"):
        released_study(journal, version, measure=width)
    assert len(asked) == count
    released_study(journal, version, methods={"defaults": lbmx.LatentBlockModel(tol=0.1)})
    assert len(asked) == count + 1
    seeded = {"defaults": KMeans(2, random_state=np.random.RandomState(0))}
    with pytest.warns(UserWarning, match="refitted"):
        released_study(journal, version, methods=seeded)
    assert len(asked) == count + 2
