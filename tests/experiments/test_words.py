"""The word study and the benchmarks of the reductions and the encoder, in their quick modes."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from experiments.benchmarks import encoder, multiway
from experiments.words import benchmark, sets, study
from lbmx.io.words import read_words
from tests.text.tiny import WORDS, topic_rows, write_checkpoint, write_table


@pytest.fixture
def inputs(tmp_path):
    table = write_table(tmp_path / "semcor3.tsv", topic_rows(70))
    return str(table), str(write_checkpoint(tmp_path / "tiny"))


@pytest.mark.slow
def test_the_study(inputs, tmp_path, capsys):
    methods = list(study.METHODS)
    folders = ["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--models", inputs[1]]
    study.main(["--quick", *folders, "--methods", *methods])
    nmi = pd.read_csv(tmp_path / "out/scores.csv", index_col="method")["nmi"]
    assert set(methods) < set(nmi.index)
    assert nmi.between(0, 1).all()
    assert nmi[["mfa", "default", "best-of-layers"]].tolist() == [1, 1, 1]
    assert "MFA beats the best layer" in capsys.readouterr().out


def test_the_study_adds_fasttext(inputs, tmp_path):
    pytest.importorskip("gensim")
    (tmp_path / "tiny.vec").write_text("2 2\narm 1 0\noak 0 1\n")
    folders = ["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--models", inputs[1]]
    fasttext = ["--fasttext", str(tmp_path / "tiny.vec")]
    scores = study.main(["--quick", *folders, *fasttext, "--methods", "static"])
    assert scores.set_index("method")["nmi"][["fasttext", "fasttext-pca"]].tolist() == [1, 1]


def classes_of(half):
    return {f"{part}.{x}" for part, names in sets.HALVES[half].items() for x in names.split()}


def test_sets_stay_within_their_half_of_the_classes(shared):
    labels = read_words(shared / "data/words/pool.tsv")["label"].to_numpy(str)
    assert classes_of("development") == set(labels) - classes_of("held-out")
    for half in sets.HALVES:
        drawn = list(sets.draw_sets(labels, half, 48))
        assert {each.n_classes for each in drawn} == set(range(3, 9))
        assert len({(each.kind, each.sizes) for each in drawn}) == 6
        for each in drawn:
            names, counts = np.unique(labels[each.rows], return_counts=True)
            assert set(names) <= classes_of(half)
            assert len(names) == each.n_classes
            assert len(set(each.rows)) == len(each.rows)
            assert (len(set(counts)) == 1) == (each.sizes == "equal")
            assert {name[:4] for name in names} == set(sets.KINDS[each.kind])


def test_gaps_are_paired_by_set_and_encoders_are_not_counted_as_sets():
    lines = [
        {"model": model, "set": i, "method": method, "nmi": nmi}
        for model in "ab"
        for i, pair in enumerate([(0.2, 0.1), (0.5, 0.3), (0.9, 0.6)])
        for method, nmi in zip(["default", "paper"], pair, strict=True)
    ]
    gap = benchmark.summarise(pd.DataFrame(lines), "model").loc["default less paper", "all"]
    interval = ttest_rel([0.2, 0.5, 0.9], [0.1, 0.3, 0.6]).confidence_interval()
    assert (gap["mean"] - gap["±"], gap["mean"] + gap["±"]) == pytest.approx(tuple(interval))


@pytest.mark.slow
def test_the_benchmark_of_the_recipes(inputs, tmp_path, capsys):
    rng, rows = np.random.default_rng(0), []
    for word, label in zip(WORDS * 2, sorted(classes_of("held-out")), strict=False):
        rows += [(word, f"{word} {'x' * size}", label) for size in rng.integers(1, 30, 12)]
    pool = write_table(tmp_path / "pool.tsv", rows)
    folders = ["--pool", str(pool), "--out", str(tmp_path), "--models", inputs[1]]
    scores = benchmark.main([*folders, "--sets", "2", "--methods", "layers", "default"])
    assert scores.groupby("method")["nmi"].mean()[["best-layer", "default"]].min() > 0.8
    assert "default less best-layer" in capsys.readouterr().out


def test_layers_are_scored_by_their_mean_and_their_best(monkeypatch):
    labels, unrelated = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    monkeypatch.setitem(study.METHODS, "layers", lambda *_: [np.array([unrelated, labels])])
    scores = study.evaluate(None, labels, ["layers"], range(1)).set_index("method")
    assert scores["nmi"].to_dict() == {"layers": 0.5, "best-of-layers": 1}


def test_claims_are_judged_by_the_mean_gap():
    nmi = {"mfa": [0.5, 0.5], "layers": [0.3, 0.5], "best-of-layers": [0.6, 0.6], "cp": [0.4, 0.58]}
    assert study.judge(pd.DataFrame(nmi).T)["verdict"].to_dict() == {
        "MFA beats the average layer": "holds",
        "MFA beats the best layer": "fails",
        "MFA beats CP": "tie",
    }


@pytest.mark.slow
def test_the_benchmark_of_the_reductions():
    pytest.importorskip("tensorly")
    errors = multiway.main(["--quick"]).set_index(["method", "tool"])["error"]
    assert errors["MFA", "lbmx"] < 1e-4
    for method in "CP", "Tucker":
        assert errors[method, "lbmx"] == pytest.approx(errors[method, "TensorLy"], abs=0.01)


@pytest.mark.slow
def test_the_benchmark_of_the_encoder(inputs):
    pytest.importorskip("torch")
    table = encoder.main([inputs[0], "--model", inputs[1], "--quick"])
    assert len(table) == 3
    assert table["largest gap"].max() < 1e-4
