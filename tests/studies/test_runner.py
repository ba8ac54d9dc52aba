import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

import lbmx
from lbmx import studies
from lbmx.studies import DESIGNS, runner

TWO = {name: DESIGNS[name] for name in ("M1", "M3")}
SEEN = []


class Threshold(ClusterMixin, BaseEstimator):
    """Cuts the first column, notes what it saw, and then spoils it."""

    def __init__(self, cut=0.5, fussy=False):
        self.cut, self.fussy = cut, fussy

    def fit(self, X, y=None):
        SEEN.append(X.copy())
        if self.fussy and X[0, 0] > 0.5:
            raise ArithmeticError("too\nlarge")
        self.labels_ = (X[:, 0] > self.cut).astype(int)
        X[:] = 0
        return self


@pytest.fixture(autouse=True)
def _forget():
    SEEN.clear()


def small(methods=None, **options):
    options = {"n": 12, "d": [2, 3], "replicates": 4} | options
    return studies.run(TWO, methods or {"cut": Threshold()}, **options)


def test_every_method_is_scored_on_the_sample_that_draw_gives():
    table = small({"low": Threshold(0), "high": Threshold(1)}, n=[12, 20], random_state=3)
    assert (
        len(table.drop_duplicates(["design", "n", "d", "method", "replicate"])) == len(table) == 64
    )
    for row, seen in zip(table.itertuples(), SEEN, strict=True):
        sample = studies.draw(TWO[row.design], row.n, row.d, row.replicate, 3)
        np.testing.assert_array_equal(seen, sample.data)
        wrong = np.mean((sample.data[:, 0] > (row.method == "high")) != sample.labels)
        assert row.error == pytest.approx(min(wrong, 1 - wrong))
        assert row.bayes_error == TWO[row.design].bayes_error(row.d)


def test_a_row_does_not_depend_on_the_rest_of_the_grid(monkeypatch):
    chancy = make_pipeline(GaussianRandomProjection(1), KMeans(2))
    whole = small({"Ward": AgglomerativeClustering(), "chancy": chancy})
    monkeypatch.setattr(runner, "_MOST_CELLS", 2 * 12 * 3)
    part = studies.run({"M3": TWO["M3"]}, {"chancy": chancy}, n=12, d=3, replicates=3)
    same = whole.query("design == 'M3' and d == 3 and method == 'chancy' and replicate < 3")
    pd.testing.assert_frame_equal(part, same.reset_index(drop=True))
    assert part.failure.isna().all()


def test_a_failed_fit_is_a_row_and_is_counted_in_the_summary_and_the_figure():
    table = small({"fussy": Threshold(fussy=True), "many": KMeans(99)})
    fussy, many = (table[table.method == name] for name in ("fussy", "many"))
    expected = [X[0, 0] > 0.5 for X in SEEN]
    assert 0 < sum(expected) < 16
    assert fussy.error.isna().tolist() == fussy.failure.notna().tolist() == expected
    assert set(fussy.failure.dropna()) == {"ArithmeticError: too\nlarge"}
    assert many.failure.str.contains("n_clusters=99").all()
    means = studies.summarise(table)
    assert (means.fits + means.failures == 4).all()
    assert "many: 8 failed" in studies.plot(table).axes[0].texts[0].get_text()


def test_a_stopped_study_resumes_even_from_a_torn_line(tmp_path, monkeypatch):
    path, whole = tmp_path / "new" / "study.jsonl", small()
    SEEN.clear()

    def score(*labels, accuracy=runner.accuracy):
        if len(SEEN) > 6:
            raise KeyboardInterrupt
        return accuracy(*labels)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "accuracy", score)
        with pytest.raises(KeyboardInterrupt):
            small(journal=path)
    path.write_bytes(path.read_bytes()[:-9])
    for fits in 16 - 5, 0:
        SEEN.clear()
        pd.testing.assert_frame_equal(small(journal=path), whole)
        assert len(SEEN) == fits


def test_the_journal_serves_only_the_same_data_and_settings(tmp_path):
    def fits(*methods, **options):
        SEEN.clear()
        small(*methods, journal=tmp_path / "study.jsonl", **options)
        return len(SEEN)

    assert [fits(), fits(replicates=5), fits(d=3)] == [16, 4, 0]
    assert [fits({"cut": Threshold(0.1)}), fits(random_state=1), fits()] == [16, 16, 0]
    fits({"cut": Threshold(fussy=True)})
    failed = sum(X[0, 0] > 0.5 for X in SEEN)
    assert fits({"cut": Threshold(fussy=True)}) == failed > 0
    SEEN.clear()
    other = {"M1": DESIGNS["M2"]}
    studies.run(
        other, {"cut": Threshold()}, n=12, d=2, replicates=4, journal=tmp_path / "study.jsonl"
    )
    assert len(SEEN) == 4


def test_another_file_is_not_taken_for_a_journal(tmp_path):
    (path := tmp_path / "notes.csv").write_text("a,b\n1,2")
    with pytest.raises(ValueError, match="not a study's journal"):
        small(journal=path)
    assert path.read_text() == "a,b\n1,2"


@pytest.mark.parametrize("form", [sp.csr_array, pd.DataFrame])
def test_a_design_may_give_other_storage_named_classes_and_no_bayes_error(form, tmp_path):
    def design(rng, n, d):
        labels = np.arange(n) % 2
        return form(rng.random((n, d)) + 9 * labels[:, None]), np.array(["a", "b"])[labels]

    table = studies.run(
        {"x": design}, {"k": KMeans(2)}, n=8, d=2, replicates=2, journal=tmp_path / "j"
    )
    assert table.error.tolist() == [0, 0]
    assert [text.get_text() for text in studies.plot(table).legends[0].texts] == ["k"]


def test_a_measure_sees_each_model_with_its_own_sample(tmp_path):
    def measure(model, sample):
        return {"agrees": np.array_equal(model.labels_, sample.data[:, 0] > 0.5)}

    small(measure=measure, replicates=2, journal=tmp_path / "j")
    assert small(measure=measure, journal=tmp_path / "j").agrees.tolist() == [1] * 16
    with pytest.raises(ValueError, match="rename"):
        small(measure=lambda model, sample: {"error": 0})


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"methods": [KMeans()]}, "dict from names"),
        ({"methods": {"k": KMeans}}, "'k' must be a scikit-learn estimator"),
        ({"d": []}, "`d` lists no size"),
        ({"n": [10, 2.5]}, "`n` must be a whole number"),
        ({"replicates": 0}, "`replicates`"),
        ({"random_state": None}, "`random_state`"),
        ({"measure": {}}, "`measure`"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(bad, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small(**bad)
    assert not SEEN


def test_a_design_that_raises_is_named():
    with pytest.raises(ZeroDivisionError, match="the design odd, n = 4, d = 2"):
        studies.run({"odd": lambda rng, n, d: 1 / 0}, {"cut": Threshold()}, n=4, d=2)


def test_the_figure_shows_student_intervals_and_the_bayes_error():
    table = small(replicates=6)
    errors = table.query("design == 'M3' and d == 3").error
    interval = stats.ttest_1samp(errors, 0).confidence_interval(0.9)
    line = studies.summarise(table, level=0.9).iloc[-1]
    assert (line.lower, line.upper) == pytest.approx(interval)
    axes = studies.plot(table, level=0.9).axes[1]
    curve, _, (bars,) = axes.containers[0]
    assert curve.get_ydata()[-1] == pytest.approx(errors.mean())
    np.testing.assert_allclose(bars.get_segments()[-1], np.c_[[3, 3], interval])
    np.testing.assert_allclose(
        axes.lines[-1].get_ydata(), [TWO["M3"].bayes_error(d) for d in (2, 3)]
    )
    assert studies.plot(small(n=[8, 12], d=2)).axes[0].get_xlabel() == "n"
    with pytest.raises(ValueError, match="no column 'nmi'"):
        studies.plot(table, "nmi")


def test_names_are_drawn_as_text():
    methods = {r"_cut $\broken$": Threshold(), r"$\fussy$": Threshold(fussy=True)}
    figure = studies.plot(studies.run({r"$\cheap$": TWO["M1"]}, methods, n=8, d=2, replicates=6))
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.legends[0].texts] == [*methods, "Bayes error"]
    assert r"$\fussy$" in figure.axes[0].texts[0].get_text()


def test_differences_are_paired_and_intervals_stay_within_bounds():
    table = small({"low": Threshold(0), "fussy": Threshold(0.6, fussy=True)}, d=2, replicates=9)
    errors = table.query("design == 'M3'").pivot(index="replicate", columns="method").error.dropna()
    paired = stats.ttest_rel(errors.fussy, errors.low)
    line = studies.summarise(table).iloc[-1]
    assert 2 < len(errors) < 9
    assert line.difference / line.difference_std_error == pytest.approx(paired.statistic)
    assert (line.difference_lower, line.difference_upper) == pytest.approx(
        paired.confidence_interval()
    )
    other = studies.summarise(table, baseline="fussy").iloc[-2]
    assert other.difference == pytest.approx(-line.difference)
    rare = table.assign(error=(table.replicate == 0) * 0.5, gain=(table.replicate == 0) * 5.0)
    assert studies.summarise(rare).lower.min() == 0 > studies.summarise(rare, "gain").lower.min()
    with pytest.raises(ValueError, match="`baseline` must be one of"):
        studies.summarise(table, baseline="high")


def test_a_method_may_be_a_plain_object_or_a_function_and_gets_its_seed():
    class Plain:
        seed = None

        def fit_predict(self, X):
            return np.random.default_rng(self.seed).integers(2, size=len(X))

    def function(X, random_state):
        return np.random.default_rng(random_state).integers(2, size=len(X))

    def fitted(X, seed=None):
        return KMeans(2, random_state=seed).fit(X)

    methods = {"object": Plain(), "class": Plain, "function": function}
    table = small(methods | {"fitted": fitted, "estimator": KMeans(2)})
    errors = {name: own.tolist() for name, own in table.groupby("method").error}
    assert table.failure.isna().all()
    assert errors["object"] == errors["class"] == errors["function"]
    assert errors["fitted"] == errors["estimator"]


def test_a_design_may_return_a_simulation():
    def design(rng, n, d):
        truth = {"mean": [[0], [9]], "variance": 1}
        return lbmx.simulate((n, d), (2, 1), "gaussian", truth, random_state=rng)

    def measure(model, sample):
        return {"top": sample.truth.params["mean"].max()}

    table = studies.run({"x": design}, {"k": KMeans(2)}, n=12, d=2, replicates=2, measure=measure)
    assert table[["error", "top"]].to_numpy().tolist() == [[0, 9], [0, 9]]
