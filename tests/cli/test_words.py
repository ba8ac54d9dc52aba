"""`lbmx words`, from the file to the results, with a tiny random encoder."""

import json

import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from lbmx.cli import app
from lbmx.metrics import ari
from lbmx.text import WordClusterer
from tests.text.tiny import LAYERS, topic_rows, write_checkpoint, write_table

FIGURES = "nmi_by_layer", "factor_map", "top_words", "layer_contributions"


@pytest.fixture
def run(tmp_path):
    model = write_checkpoint(tmp_path / "model")

    def run(file, *flags, status=0, clusters=("--clusters", 2)):
        command = ["words", file, *clusters, "--out", tmp_path / "out", "--model", model]
        result = CliRunner().invoke(app, [*map(str, [*command, *flags])], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def results(tmp_path):
    out = tmp_path / "out"
    return pd.read_csv(out / "clusters.csv"), json.loads((out / "summary.json").read_text())


@pytest.mark.slow
def test_labelled_words(run, tmp_path):
    # A formula stays text in the tables, and broken TeX in the figures.
    rows = [
        (word, f"={sentence}", label.replace("tree", r"$\tree$"))
        for word, sentence, label in topic_rows()
    ]
    output = run(write_table(tmp_path / "words.tsv", rows))
    clusters, summary = results(tmp_path)
    assert "NMI 1.000, ARI 1.000, accuracy 1.000" in output
    assert list(clusters["sentence"]) == [f"'{sentence}" for _, sentence, _ in rows]
    assert ari(clusters["label"], clusters["cluster"]) == 1
    assert clusters["probability"].between(0.5, 1).all()
    assert sorted(cluster["words"] for cluster in summary["clusters"]) == [["arm"], ["oak"]]
    layers = pd.read_csv(tmp_path / "out/layers.csv")
    assert list(layers["layer"]) == list(range(1, LAYERS + 1))
    assert layers["contribution"].sum() == pytest.approx(1, abs=1e-5)
    assert layers["nmi"][0] == 1
    for name in FIGURES:
        assert imread(tmp_path / f"out/{name}.png")[..., :3].std() > 0.05


def test_unlabelled_words_and_the_papers_recipe_on_kept_embeddings(run, tmp_path):
    table = pd.DataFrame([row[:2] for row in topic_rows()], columns=["word", "sentence"])
    table.to_csv(tmp_path / "words.csv", index=False)
    assert "Reusing" not in run(tmp_path / "words.csv")
    output = run(tmp_path / "words.csv", "--paper", "--seed", 3)
    assert "Reusing the embeddings" in output
    assert "NMI" not in output
    assert results(tmp_path)[1]["layers_compared_with"] == "clusters"
    model = WordClusterer(2, model=tmp_path / "model", recipe="paper", random_state=3).fit(table)
    assert list(results(tmp_path)[0]["cluster"]) == list(model.labels_)
    components = pd.read_csv(tmp_path / "out/components.csv", index_col="word")
    assert components.to_numpy() == pytest.approx(model.scores_, abs=1e-4)


def test_with_no_number_of_clusters(run, tmp_path):
    file, out = write_table(tmp_path / "words.tsv", topic_rows()), tmp_path / "out"
    assert "Chose 2 clusters" in run(file, clusters=())
    clusters, summary = results(tmp_path)
    levels, hierarchy = pd.read_csv(out / "levels.csv"), pd.read_csv(out / "hierarchy.csv")
    assert summary["scores"]["ari"] == 1
    assert list(levels["rows"][levels["chosen"]]) == [summary["n_clusters"]] == [2]
    assert list(hierarchy.drop(columns="word").nunique()) == list(levels["rows"])
    assert list(hierarchy["cluster_of_2"]) == list(clusters["cluster"])

    assert "'0' is not auto or a number" in run(file, clusters=("--clusters", 0), status=2)
    run(file)
    assert not (out / "levels.csv").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--clusters", 61], "61 clusters among 60"),
        (["--reduction", "umap"], "got 'umap'"),
        (["--pooling", "max"], "got 'max'"),
        (["--label", "topic"], "no column 'topic'"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(run, tmp_path, flags, message):
    assert message in run(write_table(tmp_path / "words.tsv", topic_rows()), *flags, status=1)
    assert not (tmp_path / "out").exists()


def test_the_input_is_never_overwritten(run, tmp_path):
    (tmp_path / "out").mkdir()
    file = write_table(tmp_path / "out/clusters.csv", topic_rows())
    assert "would replace the input" in run(file, status=1)
