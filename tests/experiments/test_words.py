"""The word study and the benchmarks of the reductions and the encoder, in their quick modes."""

import numpy as np
import pandas as pd
import pytest

from experiments.benchmarks import encoder, multiway
from experiments.words import study
from tests.text.tiny import topic_rows, write_checkpoint, write_table


@pytest.fixture
def inputs(tmp_path):
    table = write_table(tmp_path / "semcor3.tsv", topic_rows(70))
    return str(table), str(write_checkpoint(tmp_path / "tiny"))


@pytest.mark.parametrize(
    "methods",
    [["layers", "mfa", "default"], pytest.param(list(study.METHODS), marks=pytest.mark.slow)],
)
def test_the_study(inputs, tmp_path, capsys, methods):
    folders = ["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--models", inputs[1]]
    study.main(["--quick", *folders, "--methods", *methods])
    nmi = pd.read_csv(tmp_path / "out/scores.csv", index_col="method")["nmi"]
    assert set(methods) < set(nmi.index)
    assert nmi.between(0, 1).all()
    assert nmi[["mfa", "default", "best-of-layers"]].tolist() == [1, 1, 1]
    assert "MFA beats the best layer" in capsys.readouterr().out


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
