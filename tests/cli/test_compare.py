"""`lbmx compare` prints and writes a line for each engine."""

import pandas as pd
import pytest

from tests.fitted_models import count_table


@pytest.fixture
def command(tmp_path):
    count_table().assign(kind=["a", "b", "c"] * 13 + ["a", "b", ""]).to_csv(tmp_path / "counts.csv")
    return "compare", tmp_path / "counts.csv", "--label", "kind", "--rows", 3, "--columns", 2


def test_two_engines(run, command, counts, tmp_path):
    said = run(*command, "--engines", "vem,CEM+vem")
    table = pd.read_csv(tmp_path / "out/comparison.csv")
    assert list(table["engine"]) == ["vem", "cem > vem"]
    assert list(table["nmi"]) == list(table["agreement"]) == [1, 1]
    assert list(table["elbo"]) == pytest.approx([counts.model.elbo_] * 2, abs=0.01)
    assert "cem > vem" in (tmp_path / "out/comparison.tex").read_text()
    assert (tmp_path / "out/comparison.png").stat().st_size
    assert said.count(f"{counts.model.elbo_:.1f}") == 2


def test_an_unknown_engine(run, command):
    assert "--engine must be one of" in run(*command, "--engine", "em", status=1)
