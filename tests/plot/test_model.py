"""The figures that need only the model show its numbers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lbmx import diagnostics, plot
from lbmx.inference.sampling import Draws
from lbmx.selection.fitting import Start
from lbmx.views.panel import Panel, edges, written
from tests import kinds
from tests.fitted_models import with_outcome, with_search


def test_blocks(counts, ax):
    rates = counts.model.params_["rate"]
    plot.blocks(counts.model, ax=ax)
    assert_allclose(ax.collections[0].get_array(), rates)
    assert_allclose([float(text.get_text()) for text in ax.texts], rates.ravel(), atol=0.051)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["0 (14)", "1 (14)", "2 (14)"]
    with pytest.raises(ValueError, match=r"one of \['rate'\]; got 'mean'"):
        plot.blocks(counts.model, "mean")


def test_values_that_differ_by_rounding_get_one_colour():
    rates = Panel("", np.array([[1.00000015, 1.00000035, np.nan]]), edges([1]), edges([1, 1, 1]))
    assert_allclose(*rates.colours()[0, :2], atol=1e-5)
    assert written(rates).tolist() == [["1.00", "1.00", ""]]


def test_blocks_of_a_mixed_table(mixed, ax):
    params = mixed.model.params_
    mesh, bands = plot.blocks(mixed.model, "variance", ax=ax).collections[:2]
    assert_allclose(mesh.get_array(), params["gaussian"]["variance"])
    widths = [np.ptp(path.vertices[:, 0]) for path in bands.get_paths()]
    assert_allclose(widths, 2 * params["categorical"]["probabilities"].ravel(), atol=1e-6)


def test_block_graph(graph, mixed, ax):
    chances = graph.model.params_["probability"]
    plot.block_graph(graph.model, threshold=0.01, ax=ax)
    widths = [link.get_linewidth() for link in ax.patches]
    assert_allclose(widths, 7 * chances[[0, 1], [1, 2]] / chances[1, 2], rtol=1e-4)
    assert_allclose(ax.collections[0].get_linewidths(), 7, rtol=1e-4)

    other = plot.block_graph(mixed.model, threshold=0.5, ax=ax.figure.add_subplot())
    assert (len(other.collections[0].get_offsets()), len(other.patches)) == (6, 4)


def test_criterion_over_one_size(graph, ax):
    search = graph.model.search_
    plot.criterion(graph.model, "bic", ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), search[["clusters", "bic"]])
    assert ax.collections[0].get_offsets()[:, 0].tolist() == [3]


def test_criterion_over_two_sizes(counts, ax):
    with pytest.raises(ValueError, match="made no search"):
        plot.criterion(counts.model)
    marks, ring = plot.criterion(with_search(counts.model), ax=ax).collections
    assert marks.get_offsets().tolist() == [[1, 2], [2, 2], [1, 3], [2, 3]]
    assert_allclose(marks.get_array(), [30, 20, 10, 0])
    assert ring.get_offsets().tolist() == [[2, 3]]


def test_convergence(counts, ax):
    model = counts.model
    assert_array_equal(plot.convergence(model, ax=ax).lines[0].get_ydata(), model.history_)
    with pytest.raises(ValueError, match="Only a sampler"):
        plot.convergence(model, "rate")

    rates = np.random.default_rng(0).random((2, 9, 3, 2))
    draws = Draws(({"rate": rates},), (rates[..., 0], rates[:, :, 0]))
    sampled = with_outcome(model, solution=replace(model._fitted.solution, draws=draws))
    lines = plot.convergence(sampled, "rate", ax=ax).lines[1:]
    assert len(lines) == 12
    assert_allclose(lines[-1].get_ydata(), sampled.draws_["rate"][1, :, 2, 1])


def test_uncertainty(counts, mixed, ax):
    solution = counts.model._fitted.solution
    shares = solution.memberships[0].copy()
    shares[counts.model.row_order_[0]] = 0.6, 0.1, 0.3
    soft = replace(solution, memberships=(shares, solution.memberships[1]))
    plot.uncertainty(with_outcome(counts.model, solution=soft), ax=ax)
    assert_allclose([each.get_data().values[13] for each in ax.patches], [0.6, 0.7, 1], rtol=1e-6)

    assert plot.uncertainty(mixed.model, "categorical", ax=ax).get_xlim() == (0, 4)
    with pytest.raises(ValueError, match="'rows', 'gaussian', 'categorical'"):
        plot.uncertainty(mixed.model, "columns")


@pytest.fixture
def restarted(counts):
    """The fit, as if one start had found it, and three had ended elsewhere, two of them alike."""
    best = counts.model._fitted.solution.partition
    others = [
        replace(best, labels=(np.roll(best.labels[0], 1) % k, best.labels[1])) for k in (1, 2, 2)
    ]
    ends = zip([best, *others], (-10.0, -40.0, -20.0, -20.0), strict=True)
    return with_outcome(counts.model, starts=[Start(*end, 5, True) for end in ends])


def test_starts(restarted, graph, ax):
    plot.starts(restarted, bins=4, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [1, 0, 2, 1]
    assert ax.get_legend().get_title().get_text() == "4 starts, 3 distinct partition(s)"
    with pytest.raises(ValueError, match="keeps no starts"):
        plot.starts(graph.model)


def test_solution_plane(restarted, ax):
    marks, ring = plot.solution_plane(restarted, ax=ax).collections
    places = diagnostics.solution_plane(restarted)[["x", "y"]].to_numpy()
    assert_allclose(marks.get_offsets(), places[[1, 2, 0]], atol=1e-9)
    assert_allclose(marks.get_array(), [30, 10, 0])
    assert marks.get_sizes().argmax() == 1
    assert_allclose(ring.get_offsets(), places[:1])


def test_merge_tree(graph, ax):
    merges = diagnostics.merge_tree(*graph)
    first, last = plot.merge_tree(*graph, ax=ax).collections[0].get_segments()
    assert_allclose([first[1, 1], last[1, 1]], graph.model.icl_ - merges["icl"], atol=1e-3)
    leaves = [int(ax.get_xticklabels()[int(x)].get_text()[0]) for x in first[1:3, 0]]
    assert leaves == merges.loc[0, ["kept", "absorbed"]].tolist()


def test_rounding_does_not_fill_the_trace(counts, ax):
    flat = replace(counts.model._fitted.solution, history=np.array([-900.001, -900, -900.002]))
    limits = plot.convergence(with_outcome(counts.model, solution=flat), ax=ax).get_ylim()
    assert np.ptp(limits) == pytest.approx(2)


@pytest.mark.slow
def test_the_residuals_of_texts_are_those_of_their_links(ax):
    model, X = kinds.fitted(kinds.topics)
    links = diagnostics.residuals(model, X).query("table == 'links'")
    drawn = plot.residuals(model, X, ax=ax).collections[0].get_array()
    assert_allclose(drawn.filled(np.nan).ravel(), links["dispersion"])


@pytest.mark.slow
def test_the_residuals_over_time_are_those_of_every_period(ax):
    model, X = kinds.fitted(kinds.dynamic)
    drawn = plot.residuals(model, X, table=model.times_[-1], ax=ax).collections[0].get_array()
    assert_allclose(drawn.filled(np.nan).ravel(), diagnostics.residuals(model, X)["dispersion"])
