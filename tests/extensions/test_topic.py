import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import lbmx
from experiments.extensions.recovery import agreement, draw_texts, text_errors
from lbmx.engines import Gibbs
from lbmx.extensions import simulate_texts
from lbmx.selection.greedy import Search
from tests import oracle
from tests.linked.test_features import ENGINES

TINY = [(0, 0, "aa aa"), (0, 1, "bb"), (1, 1, "bb cc"), (2, 0, "aa"), (2, 2, None), (0, 0, "aa")]
LINKS = np.array([[1, 1, 0], [0, 1, np.nan], [1, 0, 1]])


@pytest.fixture(scope="module")
def drawn():
    return draw_texts(np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(drawn):
    return lbmx.TopicBlockModel(random_state=0).fit(drawn.data)


def urn(draws, size):
    """The log-probability of a sequence of (urn, colour), under Dirichlet(1/2) priors."""
    return sum(
        np.log(
            (draws[:i].count(draw) + 0.5) / ([x[0] for x in draws[:i]].count(draw[0]) + size / 2)
        )
        for i, draw in enumerate(draws)
    )


def words_given(z, w, count):
    """log p(TINY's words | labels), by summing over every word's topic."""
    tokens = [((z[i], w[j]), word) for i, j, text in TINY for word in (text or "").split()]
    blocks, words = zip(*tokens, strict=True)
    return special.logsumexp(
        [
            urn([*zip(blocks, topics, strict=True)], count)
            + urn([*zip(topics, words, strict=True)], 3)
            for topics in itertools.product(range(count), repeat=len(tokens))
        ]
    )


@pytest.mark.parametrize("count", [1, 2])
def test_the_bounds_against_enumeration(count):
    model = lbmx.TopicBlockModel(2, count, random_state=0)
    model.fit(TINY, unobserved=[(1, 2)])
    z, w = model.row_labels_, model.column_labels_
    weights = model.row_weights_, model.column_weights_
    exact = oracle.integrated(LINKS, "matrix", z, w, model.n_clusters_, oracle.flat_bernoulli, 4)
    exact += words_given(z, w, count)
    # With one topic nothing is left to approximate; with two, the factors miss the swap of topics.
    assert exact - (1e-3 if count == 1 else 4) < model.icl_ < exact + 1e-3

    density = oracle.DENSITIES["bernoulli"]
    pairs, links = oracle.complete(LINKS, "matrix", density, model.params_, weights)
    joint = links + [words_given(*pair, count) for pair in pairs]
    assert special.logsumexp(joint) - 6 < model.elbo_ < special.logsumexp(joint) + 1e-4
    if count == 1:
        s, t = model.row_proba_, model.column_proba_
        q = np.array([s[range(3), z].prod() * t[range(3), w].prod() for z, w in pairs])
        assert model.elbo_ == pytest.approx(q[q > 0] @ joint[q > 0] + stats.entropy(q), abs=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(do not agree|left empty)")
def test_the_sampler_against_enumeration():
    engine = Gibbs(burn_in=100, n_draws=5000, keep_labels=True)
    model = lbmx.TopicBlockModel(2, 2, engine=engine, random_state=0).fit(TINY, unobserved=[(1, 2)])
    pairs, links = oracle.joint(LINKS, "matrix", (2, 2), oracle.flat_bernoulli, 4)
    joint = links + [words_given(*pair, 2) for pair in pairs]
    for side, name in enumerate(["row_labels", "column_labels"]):
        labels = [pair[side] for pair in pairs]
        assert_allclose(
            oracle.together(model.draws_[name]), oracle.together(labels, joint), atol=0.02
        )
    assert np.abs(oracle.together(labels, links) - oracle.together(labels, joint)).max() > 0.04


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains do not agree")
@pytest.mark.parametrize("engine", ENGINES[1:])
def test_every_engine_recovers_the_groups(drawn, engine):
    model = lbmx.TopicBlockModel((3, 2), 4, engine=engine, random_state=0).fit(drawn.data)
    assert min(agreement(drawn, model, "").values()) == 1
    assert max(text_errors(drawn, model).values()) < 0.15
    assert engine not in ("cem", "v-bayes", "mean-field") or np.diff(model.history_).min() > -0.05


def test_new_rows_levels_and_diagnostics(model, drawn):
    records = pd.DataFrame(drawn.data).astype({"row": int})
    assert_array_equal(model.predict(records[records["row"] < 5]), model.row_labels_[:5])
    with pytest.raises(ValueError, match="The fit had no column 'new'"):
        model.predict([(0, "new", "text")])
    assert model.cut((2, 2)).params_["topic_shares"].shape == (2, 2, 4)
    assert lbmx.diagnostics.typical(model, drawn.data)["margin"].min() > 0
    assert lbmx.diagnostics.merge_tree(model, drawn.data)["gain"].max() < 0


def test_sizes_labels_and_parameters_are_recovered_from_the_words_alone(model, drawn):
    assert (model.n_clusters_, model.n_topics_) == ((3, 2), 4)
    assert min(agreement(drawn, model, "").values()) >= 0.95
    assert max(text_errors(drawn, model).values()) < 0.15
    assert model.search_.query("chosen")["icl"].item() == model.icl_ == model.search_["icl"].max()


@pytest.mark.slow
@pytest.mark.parametrize(("chances", "sizes"), [(0.3, (1, 1))])
def test_one_topic_is_chosen_where_the_words_tell_nothing(chances, sizes):
    shares, topics = np.ones((2, 2, 1)), np.ones((1, 30))
    drawn = simulate_texts((40, 30), shares, topics, probability=chances, random_state=0)
    model = lbmx.TopicBlockModel(random_state=0).fit(drawn.data)
    assert (model.n_clusters_, model.n_topics_) == (sizes, 1)


@pytest.mark.slow
def test_short_texts_that_pay_at_no_small_size():
    rng = np.random.default_rng(1)
    shares, topics = rng.dirichlet(np.full(4, 0.4), (4, 3)), rng.dirichlet(np.full(500, 0.1), 4)
    drawn = simulate_texts((120, 100), shares, topics, probability=0.1, length=6, random_state=rng)
    model = lbmx.TopicBlockModel(random_state=0).fit(drawn.data)
    assert min(agreement(drawn, model, "").values()) > 0.6


@pytest.mark.slow
def test_names_top_words_and_the_plot(ax):
    texts = "$\\x$ $\\x$ pear the the the", "loud loud engine the the the"
    records = [(f"r{i}", f"c{j}", texts[i < 3]) for i in range(8) for j in range(4)]
    frame = pd.DataFrame(records, columns=["row", "column", "text"]).iloc[:, ::-1]
    vectorizer = CountVectorizer(token_pattern=r"\S+")
    model = lbmx.TopicBlockModel((2, 1), 2, vectorizer=vectorizer, random_state=0).fit(frame)
    table = model.row_table().set_index("name")["cluster"]
    assert table.to_dict() == {f"r{i}": int(i < 3) for i in range(8)}
    assert model.top_words(1, relevance=0.2)["word"].tolist() == ["$\\x$", "loud"]
    assert model.top_words(1, relevance=1)["word"].tolist() == ["the", "the"]

    lbmx.plot.block_topics(model, ax=ax)
    widths = [[bar.get_width() for bar in bars] for bars in ax.containers]
    assert_allclose(np.transpose(widths), 0.9 * model.params_["topic_shares"][:, 0])
    assert "$\\x$" in ax.get_legend().texts[0].get_text()
    with pytest.raises(TypeError, match="a fitted DynamicBlockModel; got TopicBlockModel"):
        lbmx.plot.labels_over_time(model)


def test_the_judge_finds_that_planted_texts_fit(model):
    (chosen,) = model.candidates_.query("chosen").itertuples()
    assert (chosen.model, chosen.fits, chosen.icl) == (
        "links, and words from 4 topics",
        True,
        model.icl_,
    )
    assert len(model.candidates_) > 2


def bursty(seed=0):
    """Three groups write on their own subjects, and each writer has pet words besides."""
    rng, words, groups = (
        np.random.default_rng(seed),
        np.char.mod("w%d", np.arange(60)),
        np.arange(90) % 3,
    )
    chances = (1 + 8 * np.kron(np.eye(3), np.ones(20)))[groups] * rng.gamma(2, size=(90, 60))
    chances /= chances.sum(1, keepdims=True)
    pairs = np.argwhere(rng.random((90, 30)) < 0.5)
    return [(i, j, " ".join(rng.choice(words, 40, p=chances[i]))) for i, j in pairs], groups


@pytest.mark.slow
def test_writers_pet_words_make_no_clusters_and_are_flagged():
    records, groups = bursty()
    model = lbmx.TopicBlockModel(random_state=0).fit(records)
    assert lbmx.metrics.ari(groups, model.row_labels_) == 1
    assert "more than the model allows" in model.explanation_
    flagged = lbmx.diagnostics.check(model, records)["flagged"]
    assert flagged["words", "dispersion"]
    assert not flagged["links"].any()
    marks = lbmx.diagnostics.markers(model, records).query("table == 'words'")
    subjects = marks["name"].str[1:].astype(int) // 20
    assert (model.row_labels_[subjects] == marks["cluster"]).all()


@pytest.mark.slow
def test_planted_texts_pass_the_check(model, drawn):
    assert not lbmx.diagnostics.check(model, drawn.data)["flagged"].any()


def test_saving(model, reloaded):
    pd.testing.assert_frame_equal(reloaded(model).top_words(), model.top_words())


@pytest.mark.slow
def test_a_seed_repeats_the_fit_and_an_interrupt_keeps_the_best(drawn, monkeypatch):
    first, second = (lbmx.TopicBlockModel((3, 2), 2, random_state=3).fit(drawn.data) for _ in "ab")
    assert_array_equal(first.params_["topics"], second.params_["topics"])

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Search, "_neighbours", interrupt)
    with pytest.raises(KeyboardInterrupt), pytest.warns(UserWarning, match="interrupted"):
        first.set_params(n_clusters="auto", n_topics=3).fit(drawn.data)
    assert first.n_topics_ == 3


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [], "no record"),
        ({}, 5, "DataFrame or a list of tuples"),
        ({}, [(0, "aa")], "must have the columns"),
        ({}, [(0, None, "aa")], "Record 0 of `X` has no column"),
        ({}, [(0, 0, 4.5)], "4.5, not a string"),
        ({}, [(0, 0, "?")], "No words could be counted"),
        ({}, [(1, 2, "aa")], r"\(1, 2\) has a record, yet is `unobserved`"),
        ({"vectorizer": TfidfVectorizer()}, TINY, "count them"),
        ({"n_topics": 4}, TINY, "only 3 distinct words"),
        ({"n_clusters": (4, 1)}, TINY, "only 3 rows"),
        ({"n_clusters": 0}, TINY, "must be 1 or more"),
        ({"n_topics": 1.5}, TINY, "`n_topics` takes a whole number"),
        ({"word_prior": 0}, TINY, "word_prior"),
    ],
)
def test_bad_input_names_its_cause(settings, X, message):
    with pytest.raises(ValueError, match=message):
        lbmx.TopicBlockModel(**settings).fit(X, unobserved=[(1, 2)])


@pytest.mark.slow
def test_mixed_shares_are_recovered_where_each_topic_is_alone_in_some_block():
    shares = np.array([[[1, 0], [0, 1]], [[0.3, 0.7], [0.6, 0.4]]])
    topics = np.kron(np.eye(2), np.arange(1, 11))
    drawn = simulate_texts((40, 40), shares, topics, probability=0.5, random_state=0)
    model = lbmx.TopicBlockModel(2, 2, random_state=0).fit(drawn.data)
    assert max(text_errors(drawn, model).values()) < 0.06
    assert text_errors(drawn, model)["topic_shares"] < 0.02
