import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import lbmx
from lbmx.families import multivariate_gaussian
from lbmx.families.closed_forms import Units

FORMS = ("full", "diagonal", "low-rank")
CENTRE, SCALE = np.array([1e3, -5.0, 0.0]), 10.0


def family(form):
    return multivariate_gaussian(3, covariance=form, rank=1)


def covariances(params):
    if "covariance" in params:
        return np.asarray(params["covariance"])
    return np.asarray(params["variance"])[..., None] * np.eye(3)


def block_sums(closed_forms, cells):
    """The statistics of one block, in float32."""
    statistics = closed_forms.statistics(cells, Units(np.zeros(3), np.eye(3)))
    return np.array([len(cells), *(x.sum() for x in statistics)], np.float32)[:, None, None]


@pytest.fixture(scope="module")
def drawn():
    """Far from the origin, with missing cells, of which one has a single gap."""
    rng = np.random.default_rng(0)
    spikes = rng.normal(size=(3, 2, 3, 1))
    params = {
        "mean": CENTRE + SCALE * rng.normal(size=(3, 2, 3)),
        "covariance": SCALE**2 * (spikes @ spikes.swapaxes(2, 3) + np.eye(3)) / 2,
    }
    drawn = lbmx.simulate((60, 40), (3, 2), family("full"), params, missing=0.1, random_state=0)
    drawn.data[0, 0] = [CENTRE[0], np.nan, 1.0]
    return drawn


@pytest.fixture(scope="module")
def model(drawn):
    return lbmx.LatentBlockModel((3, 2), random_state=0).fit(drawn.data)


def check_recovery(model, drawn):
    assert adjusted_rand_score(drawn.row_labels, model.row_labels_) >= 0.95
    assert adjusted_rand_score(drawn.column_labels, model.column_labels_) >= 0.95
    rows = [np.bincount(model.row_labels_[drawn.row_labels == k]).argmax() for k in range(3)]
    columns = [model.column_labels_[drawn.column_labels == l][0] for l in range(2)]
    at = np.ix_(rows, columns)
    np.testing.assert_allclose(model.params_["mean"][at], drawn.params["mean"], atol=0.3 * SCALE)
    truth, found = drawn.params["covariance"], covariances(model.params_)[at]
    kept = np.eye(3) if "variance" in model.params_ else 1
    errors = np.linalg.norm(found - truth * kept, axis=(2, 3)) / np.linalg.norm(truth, axis=(2, 3))
    assert errors.max() < 0.3


def test_an_array_of_vectors_takes_the_family_and_is_recovered(model, drawn):
    assert model.family_ == multivariate_gaussian(3)
    check_recovery(model, drawn)


def test_the_elbo_is_that_of_scipys_densities_on_whole_cells(model, drawn):
    seen = ~np.isnan(drawn.data).any(2)
    s, t = model.row_proba_.astype(float), model.column_proba_.astype(float)
    elbo = sum(
        x.sum(0) @ np.log(weights) + stats.entropy(x, axis=1).sum()
        for x, weights in ((s, model.row_weights_), (t, model.column_weights_))
    )
    for k, l in np.ndindex(3, 2):
        distribution = stats.multivariate_normal(
            *(model.params_[x][k, l] for x in ("mean", "covariance"))
        )
        elbo += np.outer(s[:, k], t[:, l])[seen] @ distribution.logpdf(drawn.data[seen])
    assert model.elbo_ == pytest.approx(elbo, abs=0.05)


def test_new_rows_and_gaps(model, drawn):
    assert (model.predict(drawn.data) == model.row_labels_).all()
    assert model.transform(drawn.data).shape == (60, 6)
    filled = model.impute(drawn.data)
    mean = model.params_["mean"][model.row_labels_[0], model.column_labels_[0]]
    np.testing.assert_allclose(filled[0, 0], [CENTRE[0], mean[1], 1.0], atol=0.01)
    assert not np.isnan(filled).any()


@pytest.mark.parametrize("form", FORMS)
def test_closed_forms_give_the_declared_density_and_its_maximum(form):
    closed_forms, rng = family(form).closed_forms, np.random.default_rng(1)
    cells = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)) + 1
    sums = block_sums(closed_forms, cells)
    params = closed_forms.estimate(sums, np.ones((1, 1)), "likelihood")
    block = {name: x[0, 0] for name, x in params.items()}
    found = (sums * closed_forms.natural(params)).sum() - 45 * np.log(2 * np.pi)
    declared = jax.jit(lambda block: family(form).cell(block).log_prob(cells).sum())(block)
    assert found == pytest.approx(float(declared), abs=0.01)

    best = np.cov(cells.T, bias=True)
    if form == "diagonal":
        best = np.diag(np.diag(best))
    if form == "low-rank":
        best = PCA(1).fit(cells).get_covariance() * 29 / 30
    np.testing.assert_allclose(covariances(block), best, atol=1e-4)


@pytest.mark.parametrize("form", FORMS[:2])
def test_the_evidence_is_the_product_of_student_predictives(form):
    closed_forms, cells = (
        family(form).closed_forms,
        np.random.default_rng(2).normal(size=(8, 3)) * [1, 0.3, 2],
    )
    total = 0.0
    for x in [cells] if form == "full" else cells.T[..., None]:
        m = x.shape[1]
        mean, weight, freedom, scale = np.zeros(m), 0.01, m + 2, 0.06 * np.eye(m)
        for cell in x:
            df = freedom - m + 1
            total += stats.multivariate_t(mean, scale * (1 + 1 / weight) / df, df).logpdf(cell)
            scale = scale + weight / (weight + 1) * np.outer(cell - mean, cell - mean)
            mean, weight, freedom = mean + (cell - mean) / (weight + 1), weight + 1, freedom + 1
    found = closed_forms.evidence_terms(block_sums(closed_forms, cells)).sum() - 12 * np.log(
        2 * np.pi
    )
    assert found == pytest.approx(total, abs=1e-3)
    assert (
        abs(closed_forms.evidence_terms(np.zeros_like(block_sums(closed_forms, cells))).sum())
        < 1e-4
    )


def test_draws_expectations_and_mode_agree_with_the_posterior():
    closed_forms, cells = (
        family("full").closed_forms,
        np.random.default_rng(3).normal(size=(12, 3)) + 1,
    )
    sums, mean = block_sums(closed_forms, cells), cells.sum(0) / 12.01
    scale = 0.06 * np.eye(3) + cells.T @ cells - 12.01 * np.outer(mean, mean)
    draws = jax.device_get(
        jax.jit(closed_forms.draw)(jax.random.key(0), sums.repeat(20_000, 1), 1.0)
    )
    expected = stats.invwishart(17, scale).mean()
    np.testing.assert_allclose(draws["covariance"].mean((0, 1)), expected, atol=0.02)
    np.testing.assert_allclose(
        closed_forms.estimate(sums, 1.0, "mean")["covariance"][0, 0], expected, 1e-3
    )
    np.testing.assert_allclose(np.cov(draws["mean"][:, 0].T), expected / 12.01, atol=0.005)
    np.testing.assert_allclose(
        jax.jit(closed_forms.expected)(sums, 1.0)[:, 0],
        closed_forms.natural(draws).mean(1),
        0.03,
        0.02,
    )

    mode = closed_forms.estimate(sums, 1.0, "mode")["covariance"][0, 0]
    heights = [
        stats.invwishart(17, scale).logpdf(c * mode)
        + stats.multivariate_normal(mean, c * mode / 12.01).logpdf(mean)
        for c in (0.98, 1, 1.02)
    ]
    assert np.argmax(heights) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "engine"),
    [("full", engine) for engine in lbmx.engines.BY_NAME if engine != "vem"]
    + [("diagonal", "mean-field")],
)
def test_every_engine_recovers_the_blocks(drawn, model, form, engine):
    start = model.row_labels_.copy(), model.column_labels_
    start[0][:10] = 0
    other = lbmx.LatentBlockModel((3, 2), family=family(form), engine=engine, init=start)
    check_recovery(other.set_params(random_state=0).fit(drawn.data), drawn)


@pytest.mark.parametrize("engine", ["sgd-gibbs", "gibbs", "v-bayes", "mean-field"])
def test_a_low_rank_covariance_refuses_engines_by_name(drawn, engine):
    with pytest.raises(ValueError, match=f"LowRank.*does not support the engine '{engine}'"):
        lbmx.LatentBlockModel(2, family=family("low-rank"), engine=engine).fit(drawn.data)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"family": "multivariate_gaussian"}, (5, 4), r"takes an \(n, d, m\) array"),
        ({"family": "gaussian"}, (5, 4, 3), "multivariate_gaussian"),
        ({"family": multivariate_gaussian(2)}, (5, 4, 3), r"each cell has shape \(3,\)"),
        ({"family": multivariate_gaussian(covariance="low-rank")}, (5, 4, 2), "`rank` must be"),
        ({"family": family("low-rank"), "criterion": "icl_exact"}, (5, 4, 3), "Exact ICL"),
    ],
)
def test_bad_input_names_its_cause(options, shape, message):
    with pytest.raises(ValueError, match=message):
        lbmx.LatentBlockModel(2, **options).fit(np.random.default_rng(0).normal(size=shape))


def test_an_entry_that_repeats_another_is_floored_and_reported(drawn):
    data = drawn.data.copy()
    data[..., 2] = data[..., 1]
    with pytest.warns(UserWarning, match="no spread in some direction"):
        model = lbmx.LatentBlockModel((3, 2), random_state=0).fit(data)
    assert adjusted_rand_score(drawn.row_labels, model.row_labels_) >= 0.95


def test_saving_and_the_plot(model, reloaded, ax):
    panels = lbmx.plot.block_curves(reloaded(model), ax=ax).child_axes
    band = panels[1].collections[0].get_paths()[0].vertices[:, 1]
    top = model.params_["mean"][0, 1] + np.diag(model.params_["covariance"][0, 1]) ** 0.5
    assert band.max() == pytest.approx(top.max())
