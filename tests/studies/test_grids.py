"""Studies over any argument of a design; their errors, tables and figures."""

import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lbmx
from lbmx import families, studies
from lbmx.studies.recovery import recovery


def first(X):
    return X[:, 0] > 0.5


def last(X):
    return X[:, -1] > 0.5


def shifted(rng, n, d, gap=1.0, noise=np.random.Generator.normal, mean=0):
    labels = np.arange(n) % 2
    return mean + gap * labels[:, None] + noise(rng, size=(n, d)), labels


def study(design=shifted, methods=None, **options):
    options = {"n": 20, "d": [2, 3], "replicates": 3} | options
    return studies.run({"x": design}, methods or {"first": first, "last": last}, **options)


@pytest.fixture(scope="module")
def phases():
    return study(studies.DESIGNS["M1"], grid={"separation": [2, 0.5, 1], "correlation": [0, 0.5]})


def test_a_grid_varies_the_fields_of_a_design(phases):
    assert len(phases) == 2 * 3 * 2 * 2 * 3
    for row in phases.query("method == 'first'").itertuples():
        point = {"separation": row.separation, "correlation": row.correlation}
        sample = studies.draw(studies.DESIGNS["M1"], 20, row.d, row.replicate, **point)
        wrong = np.mean(first(sample.data) != sample.labels)
        distance = row.separation * (row.d / (1 + (row.d - 1) * row.correlation)) ** 0.5
        assert row.error == pytest.approx(min(wrong, 1 - wrong))
        assert row.bayes_error == pytest.approx(norm.cdf(-distance / 2))


def test_any_value_and_name_may_be_in_a_grid_and_resumes(tmp_path):
    kinds = np.random.Generator
    grid = {"d": [2, 3], "noise": {"thin": kinds.random, "wide": kinds.laplace}, "mean": [0, -9]}
    whole = study(d=None, grid=grid, journal=(journal := tmp_path / "j"))
    errors = whole.groupby(["design_mean", "noise"]).error.mean()
    assert errors[-9, "thin"] == 0.5 > errors[0, "wide"] > 0
    kept = journal.read_text()
    part = study(d=3, grid={"noise": [kinds.laplace], "mean": 0}, journal=journal)
    same = whole.query("d == 3 and noise == 'wide' and design_mean == 0")
    assert (part.error.tolist(), part.noise[0]) == (same.error.tolist(), "laplace")
    assert journal.read_text() == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": [1]}, "`grid` must be a dict"),
        ({"grid": {"gaps": [1]}}, "(?s)unexpected keyword argument 'gaps'.*the design x"),
        ({"grid": {"gap": []}}, "`gap` lists no value"),
        ({"grid": {"d": [4]}}, "Give `d` once"),
        ({"n": None}, "Give `n` once"),
        ({"grid": {"noise": [lambda: 0, lambda: 1]}}, "give a dict that labels them"),
        ({"design": studies.DESIGNS["M1"], "grid": {"correlation": [0, 1]}}, "correlation = 1"),
        ({"design": lambda rng, n, d: ({"x": np.ones((n, d))}, np.ones(n))}, "under 'X'"),
        ({"grid": {"gap": 1}, "measure": lambda *_: {"gap": 0}}, "rename"),
    ],
)
def test_a_wrong_grid_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        study(**options)


def test_joined_and_reread_tables_keep_their_points_apart():
    parts = study(), study(grid={"gap": [0, 9]}), study(grid={"mean": [0.25]})
    joined = pd.read_csv(io.StringIO(pd.concat(parts).to_csv(index=False)))
    means, apart = studies.summarise(joined), pd.concat(map(studies.summarise, parts))
    for name in "mean", "std_error", "difference", "fits":
        np.testing.assert_allclose(means[name], apart[name], atol=1e-12)
    assert len(studies.table(joined).splitlines()) == 2 + 8
    assert len(studies.plot(joined).axes) == 4


class Told(ClusterMixin, BaseEstimator):
    def fit(self, X, y=None, *, batch):
        self.labels_ = batch
        return self


def test_each_method_gets_the_arguments_of_fit_that_it_takes(tmp_path):
    def design(rng, n, d, size):
        labels = np.arange(n) % 2
        return {"X": np.eye(n, d), "batch": np.arange(n) // size % 2}, labels

    methods = {
        "estimator": Told(),
        "pipeline": make_pipeline(StandardScaler(), Told()),
        "function": lambda X, batch=None: batch,
        "keywords": lambda X, **given: given["batch"],
        "blind": KMeans(2),
    }
    with pytest.warns(UserWarning, match=r"'blind' takes no \['batch'\]") as caught:
        table = study(design, methods, d=2, grid={"size": [1, 2]}, journal=tmp_path / "j")
    assert all("blind" in str(x.message) for x in caught)
    assert table.failure.isna().all()
    assert table.query("method != 'blind'").error.tolist() == [0] * 12 + [0.5] * 12


def test_a_block_model_gets_features_and_has_errors_of_columns_and_parameters():
    true, models = np.array([[0.0, 9], [18, 3]]), []

    def design(rng, n, d):
        drawn = lbmx.simulate(
            (n, d), 2, "gaussian", {"mean": true, "variance": 1}, random_state=rng
        )
        data = {"X": drawn.data, "row_features": rng.normal(size=(n, 1))}
        return studies.Sample(data, drawn.row_labels, truth=drawn)

    def measure(model, sample):
        models.append(model)
        return {"variance_error": -1}  # the user's own come first

    method = lbmx.LatentBlockModel(2, family="gaussian", init="kmeans", n_init=1)
    (row,) = study(design, {"LBM": method}, d=10, replicates=1, measure=measure).itertuples()
    gaps = np.sort(models[0].params_["mean"], None) - np.sort(true, None)
    assert models[0].row_coefficients_ is not None
    assert (row.error, row.column_error, row.variance_error) == (0, 0, -1)
    assert 0 < row.mean_error == pytest.approx(np.mean(gaps**2) ** 0.5)


def test_a_simulation_or_known_columns_need_no_measure():
    def blocks(X):
        return SimpleNamespace(labels_=first(X), column_labels_=[0, 0, 1, 1])

    def design(rng, n, d):
        return *shifted(rng, n, d), None, {"column_labels": ["a", "b", "b", "b"]}

    table = study(design, {"blocks": blocks, "rows": first}, d=4, replicates=1)
    np.testing.assert_array_equal(table.column_error, [0.25, np.nan])


def test_parameters_are_compared_block_by_block_whatever_the_numbering_sizes_and_scopes():
    rows, columns, mean = np.repeat([0, 1, 2], 3), np.array([0, 0, 0, 1]), np.arange(6.0)
    params = {"mean": mean.reshape(3, 2), "variance": np.array([[1.0, 3]] * 3)}
    truth = replace(lbmx.simulate((2, 2), 1, random_state=0), params=params)
    truth = replace(truth, row_labels=rows, column_labels=columns)
    # Classes 1 and 2 are merged as cluster 0, and the columns' clusters are swapped.
    found, fitted = (rows == 0) * 1, {"mean": np.array([[4.0, 3], [1, 0]]), "variance": 2.0}
    model = SimpleNamespace(
        column_labels_=np.array([1, 1, 0, 0]),
        family_=families.gaussian(shared_variance=True),
        params_=fitted,
        effects_={},
    )
    wanted = {"column_error": 0.25, "variance_error": 1, "mean_error": (4 / 6) ** 0.5}
    wanted["parameter_error"] = (10 / 12) ** 0.5
    assert recovery(model, found, truth) == pytest.approx(wanted)
    mixed = SimpleNamespace(**{name: {"a": x, "b": x} for name, x in vars(model).items()})
    sets = replace(
        truth, column_labels={"a": columns, "b": columns}, params={"a": params, "b": params}
    )
    assert recovery(mixed, found, sets) == pytest.approx(wanted)
    assert recovery(model, found, sets) == recovery(mixed, found, truth) == {}
    model.effects_ = {"row": np.ones(9)}
    assert recovery(model, found, truth) == {"column_error": 0.25}


def test_the_table_has_each_mean_with_its_error_in_every_format(phases, tmp_path):
    own = phases.query("d == 3 and separation == 0.5 and correlation == 0.5 and method == 'last'")
    cell = f"{own.error.mean():.3f} ({own.error.std() / 3**0.5:.3f})"
    lines = studies.table(phases).splitlines()
    assert lines[0] == "| d | separation | correlation | first | last | Bayes error |"
    assert lines[11].startswith("| 3 | 0.5 | 0.5 |")
    assert lines[11].endswith(f"| {cell} | {own.bayes_error.mean():.3f} |")
    latex = studies.table(phases, path=tmp_path / "table.tex", across="d")
    assert (tmp_path / "table.tex").read_text() == latex
    assert latex.startswith("\\begin{tabular}{lllrr}\n\\hline\nseparation & correlation & method")
    assert "d = 2 & d = 3 \\\\" in latex
    assert any(x.startswith("0.5 & 0.5 & last") and cell in x for x in latex.splitlines())
    csv, means = (
        pd.read_csv(io.StringIO(studies.table(phases, format="csv"))),
        studies.summarise(phases),
    )
    pd.testing.assert_frame_equal(csv, means[list(csv)])
    for bad in {"format": "html"}, {"across": "K"}, {"digits": -1}:
        with pytest.raises(ValueError, match=f"`{next(iter(bad))}` must be"):
            studies.table(phases, **bad)


def test_names_stay_text_and_failures_show():
    methods = {"=a|b_$1$ 5%\n\\x": first, "[many]": KMeans(99)}
    grid = {"gap": {r"$\broken$": 1, "-x": 2}}
    table = study(methods=methods, d=2, grid=grid)
    head, _, line, _ = studies.table(table).splitlines()
    assert head == r"| gap | =a\|b\_\$1\$ 5% \\x | \[many\] |"
    assert line.endswith("| (3 failed) |")
    latex = studies.table(table, format="latex")
    assert r"gap & =a\textbar{}b\_\$1\$ 5\% \textbackslash{}x & {[}many] \\" in latex
    csv = pd.read_csv(io.StringIO(studies.table(table, format="csv")))
    assert (csv.method[0][:2], csv.gap[2]) == ("'=", "'-x")
    for figure in studies.plot(table), studies.plot(table, x="gap", y="d"):
        figure.draw_without_rendering()
        assert [x.get_text() for x in figure.axes[0].get_xticklabels()] == list(grid["gap"])
        assert any("[many]: 6 failed" in x.get_text() for axes in figure.axes for x in axes.texts)


def test_curves_go_along_any_axis(phases):
    figure = studies.plot(phases, x="separation")
    axes, own = figure.axes[-1], phases.query("d == 3 and correlation == 0.5 and method == 'first'")
    assert (len(figure.axes), axes.get_title()) == (4, "x, n = 20\nd = 3, correlation = 0.5")
    means = own.groupby("separation").error.mean()
    np.testing.assert_allclose(axes.containers[0][0].get_xydata(), np.c_[means.index, means])
    together = studies.plot(pd.concat([study(n=n, d=n) for n in (4, 8)]))
    assert [(x.get_xlabel(), x.get_title()) for x in together.axes] == [("n", "x")]
    assert len(studies.plot(study(d=2), x="design").axes) == 1
    for bad in {"x": "K"}, {"x": "d", "y": "d"}:
        with pytest.raises(ValueError, match="must be one of"):
            studies.plot(phases, **bad)


def test_a_phase_diagram_has_a_panel_for_each_method_on_one_scale(phases):
    some = phases.query("correlation == 0")
    *panels, _ = studies.plot(some, x="d", y="separation").axes
    for axes, (method, own) in zip(panels, some.groupby("method"), strict=False):
        assert axes.get_title().endswith(method)
        wanted = own.pivot_table("error", "separation", "d")
        np.testing.assert_allclose(axes.images[0].get_array(), wanted)
    assert [x.get_text() for x in panels[0].get_yticklabels()] == ["0.5", "1", "2"]
    assert len(panels) == 3 > len({axes.images[0].get_clim() for axes in panels}) == 1
