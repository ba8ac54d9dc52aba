"""Each kind of model, with each thing that a user does with a fit."""

import inspect

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import lbmx
from lbmx import diagnostics
from lbmx.metrics import ari
from tests import kinds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = [
    kinds.units,
    kinds.graph,
    *(
        pytest.param(kind, marks=pytest.mark.slow)
        for kind in (kinds.mixed, kinds.linked, kinds.curves, kinds.topics, kinds.dynamic)
    ),
]
OF_THE_CELLS = {
    "check": {"n_replicates": 20},
    "residuals": {},
    "markers": {},
    "separation": {},
    "stability": {"n_resamples": 2},
}


def rows(model):
    labels = model.row_labels_ if hasattr(model, "row_labels_") else model.labels_
    return np.ravel(next(iter(labels.values())) if isinstance(labels, dict) else labels)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_predicts_the_fitted_rows(kind, tmp_path):
    model, X = kinds.fitted(kind)
    model.save(tmp_path / "model.lbmx")
    loaded = lbmx.load(tmp_path / "model.lbmx")
    np.testing.assert_array_equal(rows(loaded), rows(model))
    assert ari(rows(model), np.ravel(loaded.predict(X))) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_a_coarser_level_joins_clusters_and_has_a_page(kind, tmp_path):
    model, X = kinds.fitted(kind)
    size = rows(model).max()
    coarser = model.cut(size)
    assert len(set(rows(coarser))) == size
    assert len(set(zip(rows(model), rows(coarser), strict=True))) == size + 1
    lbmx.report(coarser, X, tmp_path / "report.html", title="One level up")
    assert "One level up" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", [*OF_THE_CELLS, "typical", "merge_tree"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_diagnostic_gives_a_table(kind, name):
    model, X = kinds.fitted(kind)
    diagnostic, settings = getattr(diagnostics, name), OF_THE_CELLS.get(name, {})
    assert diagnostic(model, X, **settings).select_dtypes("number").notna().any(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kinds.topics, kinds.dynamic])
def test_clear_groups_with_a_third_axis_are_stable(kind):
    table = diagnostics.stability(*kinds.fitted(kind), n_resamples=5, random_state=0)
    assert table["stability"].mean() > 0.95


@pytest.mark.parametrize("name", [name for name in lbmx.__all__ if name.endswith("BlockModel")])
def test_a_model_that_is_not_fitted_says_so(name):
    model = getattr(lbmx, name)()
    for member, method in inspect.getmembers(model, inspect.ismethod):
        if method.__module__.startswith("lbmx") and not member.startswith(("_", "fit")):
            needed = [
                x for x in inspect.signature(method).parameters.values() if x.default is x.empty
            ]
            with pytest.raises(NotFittedError):
                method(*(None for x in needed if x.kind is not x.VAR_KEYWORD))
