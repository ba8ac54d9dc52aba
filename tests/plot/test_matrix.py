"""The picture of the data holds the right cells, whatever their storage."""

import copy
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.colors import LogNorm
from numpy.testing import assert_allclose, assert_array_equal

import lbmx
from lbmx import plot
from lbmx.views import cells, matrices
from lbmx.views.panel import MISSING, distinct, rgb
from tests.fitted_models import AWKWARD, imitation


def picture(model, X, *arguments, **options):
    return cells.picture(model._fitted, matrices.data(model, X, 0), *arguments, **options)


def labels(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_after_and_before(counts, ax):
    model, X = counts
    assert plot.matrix(model, X, ax=ax) is ax
    ordered = X.iloc[model.row_order_, model.column_order_]
    assert_array_equal(ax.images[0].get_array(), ordered)
    assert labels(ax.yaxis) == list(ordered.index)
    assert labels(ax.xaxis) == list(ordered.columns)
    assert set(AWKWARD) < set(labels(ax.xaxis))
    assert [line[0, 1] for line in ax.collections[0].get_segments()] == [14, 28]

    before = plot.matrix(model, X, ordered=False, ax=ax.figure.add_subplot())
    assert_array_equal(before.images[0].get_array(), X)
    assert not before.collections


def test_controls(counts, ax):
    classes = np.array(["$a$", "_b", None] * 14)
    plot.matrix(
        *counts, names=(False, True), classes=classes, cmap="magma", norm="log", vmax=50, ax=ax
    )
    image, strip = ax.images
    assert (type(image.norm), image.norm.vmax, image.cmap.name) == (LogNorm, 50, "magma")
    assert labels(ax.yaxis) == ["0", "1", "2"]
    expected = rgb([*distinct(2), MISSING])[counts.model.row_order_ % 3]
    assert_allclose(strip.get_array()[:, 0], expected)
    assert labels(ax.child_axes[-1].yaxis) == ["$a$", "_b"]


def test_a_graph_has_one_order(graph, ax):
    plot.matrix(*graph, ax=ax)
    shown = ax.images[0].get_array()
    assert labels(ax.xaxis) == labels(ax.yaxis)
    assert_array_equal(shown[:8, :8], 1 - np.eye(8))
    assert shown[:8, 8:].sum() == 1


def test_each_set_of_a_mixed_table_has_its_colours(mixed, ax):
    model, X = mixed
    plot.matrix(model, X, ax=ax)
    shown = X.loc[labels(ax.yaxis), labels(ax.xaxis)]
    numbers, levels = (image.get_array() for image in ax.images)
    assert_allclose(numbers, shown.iloc[:, :4])
    key = dict(zip(labels(ax.child_axes[-1].yaxis), rgb(distinct(3)), strict=True))
    assert_allclose(levels, [[key[x] for x in row] for row in shown.iloc[:, 4:].to_numpy()])


@pytest.mark.parametrize("family", ["poisson", "ordinal", "categorical"])
@pytest.mark.parametrize("storage", ["dense", "zero", "missing"])
def test_bins_are_means_of_observed_cells(counts, monkeypatch, family, storage):
    monkeypatch.setattr("lbmx.data.matrix._PIECE", 40)
    rng = np.random.default_rng(0)
    X = np.where(rng.random((23, 11)) < 0.3, np.nan, rng.integers(3, size=(23, 11)))
    rows, columns = np.arange(23) % 2, np.arange(11) % 3
    X[np.ix_([0, 2, 4, 6], [0, 3])] = np.nan  # the whole first bin
    given = {
        "dense": X,
        "zero": sp.csc_array(X),
        "missing": sp.coo_array((X[~np.isnan(X)], np.nonzero(~np.isnan(X))), X.shape),
    }[storage]
    made = lbmx.families.BY_NAME[family](*[3] * (family != "poisson"))
    unstored = "missing" if storage == "missing" else "zero"
    model = imitation(counts.model, rows, columns, made, unstored=unstored)

    (panel,) = picture(model, given, 6).panels
    padded = np.pad(X[model.row_order_][:, model.column_order_], (0, 1), constant_values=np.nan)
    boxes = padded.reshape(6, 4, 6, 2, 1)
    if family == "categorical":
        boxes = np.where(np.isnan(boxes), np.nan, boxes == np.arange(3))
    with pytest.warns(RuntimeWarning, match="empty slice"):
        assert_allclose(panel.values, np.nanmean(boxes, (1, 3)).squeeze(), atol=1e-12)
    assert_allclose(panel.colours()[0, 0], rgb([MISSING])[0])


def test_ordered_levels_name_the_scale(counts, ax):
    levels = ["low", "$mid$", "high"]
    X = pd.DataFrame([["low", "high"], ["$mid$", None]])
    model = imitation(counts.model, [0, 1], [0, 0], lbmx.families.ordinal(levels))
    plot.matrix(model, X, ax=ax)
    assert_array_equal(ax.images[0].get_array().filled(-1), [[0, 2], [1, -1]])
    assert labels(ax.images[0].colorbar.ax.yaxis) == levels
    assert [text.get_text() for text in plot.blocks(model, ax=ax).texts] == ["$mid$"] * 2


def test_sparse_stays_sparse(counts, ax):
    n = 100_000
    X = sp.random_array((n, n), density=1 / n, rng=0, data_sampler=lambda size: np.ones(size))
    model = imitation(counts.model, np.arange(n) % 3, np.arange(n) % 2)
    tracemalloc.start()
    plot.matrix(model, X, bins=250, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert ax.images[0].get_array().sum() * 400**2 == pytest.approx(n)


def test_other_data_is_refused(counts):
    model, X = counts
    with pytest.raises(ValueError, match=r"not the fitted data, of shape \(42, 12\)"):
        plot.matrix(model, X[:5])
    with pytest.raises(ValueError, match="rows must be those of the fit, in the same order"):
        plot.matrix(model, X[::-1])
    with pytest.raises(ValueError, match="each of the 42 rows"):
        plot.matrix(model, X, classes=[0, 1])
    with pytest.raises(TypeError, match="first argument is a fitted block model; got DataFrame"):
        plot.matrix(X, model)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_observed_over_expected(counts, form, ax):
    X = counts.X.to_numpy(float)
    model = lbmx.LatentBlockModel((3, 2), family="poisson", degree_corrected=True).fit(X)
    expected = np.outer(model.effects_["row"], model.effects_["column"])
    X[3, 4] = expected[3, 4] = np.nan
    X, expected = (x[model.row_order_][:, model.column_order_] for x in (X, expected))
    given = form(X[np.argsort(model.row_order_)][:, np.argsort(model.column_order_)])
    assert_allclose(
        plot.matrix(model, given, relative=True, ax=ax).images[0].get_array().data, X / expected
    )
    binned = picture(model, given, 6, relative=True).panels[0].values
    observed, expected = (np.nansum(x.reshape(6, 7, 6, 2), (1, 3)) for x in (X, expected))
    assert_allclose(binned, observed / expected)


def test_groups_of_equal_width(counts, graph):
    model, X = copy.copy(counts.model), counts.X
    solution = model._fitted.solution
    uneven = solution.memberships[0], np.eye(2)[1 * (np.arange(12) == 5)]
    outcome = replace(model._fitted.outcome, solution=replace(solution, memberships=uneven))
    model._adopt(replace(model._fitted, outcome=outcome))
    shown = picture(model, X, 44, equal_widths=True)
    ordered = X.to_numpy()[shown.rows][:, shown.columns]
    assert_array_equal(shown.panels[0].values, ordered.repeat([2] * 11 + [22], 1))
    assert shown.cluster_edges[0].tolist() == [0, 6, 12]
    assert shown.places[-1] == 9
    with pytest.raises(ValueError, match="not of a graph"):
        plot.matrix(*graph, equal_widths=True)


def test_real_numbers_less_their_effects():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(42, 12)) + rng.normal(size=(42, 1)) + 5) * np.geomspace(1, 1e3, 12)
    X[3, 4] = np.nan
    effects = "row", "column", "column_scale"
    model = lbmx.LatentBlockModel((1, 1), family="gaussian", effects=effects).fit(X)
    own = model.effects_
    left = (X - own["column"]) / own["column_scale"] - own["row"][:, None]
    assert_allclose(picture(model, X, 450).panels[0].values, left, atol=1e-9)
    assert_array_equal(picture(model, X, 450, relative=False).panels[0].values, X)


def test_linked_tables_have_a_panel_each(linked, ax):
    model, X = linked
    ants, birds = plot.linked(model, X, ax=ax)
    assert (ants.get_ylabel(), birds.get_xlabel()) == ("plants", "birds")
    table = X["plants", "birds"].reindex(model.names_["plants"]).to_numpy()
    expected = table[model.order_["plants"]][:, model.order_["birds"]]
    np.testing.assert_array_equal(birds.images[0].get_array().filled(np.nan), expected)
    alone = plot.matrix(model, X, table=("plants", "birds"), ax=ants.figure.add_subplot())
    assert_array_equal(alone.images[0].get_array().filled(np.nan), expected)
    with pytest.raises(ValueError, match="`table` must be one of"):
        plot.matrix(model, X, table=("plants", "bees"))


@pytest.mark.slow
def test_batches_strays_and_irrelevant_columns(nuisances, ax):
    model, X = nuisances
    plot.matrix(model, X, names=True, ax=ax)
    batches = rgb(distinct(2))[1 * (X["shift"][labels(ax.yaxis)] == "pm")]
    assert_allclose(ax.images[1].get_array()[:, 0], batches)
    places = pd.Series(ax.get_xticks(), labels(ax.xaxis))
    assert np.ptp(places[X.columns[10:-1]]) < 4
    ring = places["c5"], labels(ax.yaxis).index("r3") + 0.5
    assert_allclose(ax.collections[0].get_offsets(), [ring])
    assert "irrel.\n(30)" in labels(plot.blocks(model, ax=ax.figure.add_subplot()).xaxis)
    assert set(lbmx.diagnostics.markers(model, X, 40)["name"]) == set(X.columns[:10])

    points = plot.factors(model, ax=ax.figure.add_subplot()).collections[1].get_offsets()
    assert_allclose(points[:, 0], model.row_factors_[model.labels_ == 1, 0])
