"""Every benchmark in its quick mode. What they find is checked, never their times."""

import pytest

from experiments.benchmarks.__main__ import SUITES, main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared")]
# The first two take too long, and tests/linked covers the others.
LEFT_OUT = "huge", "searches", "plants", "layers", "one_table", "features", "intervals", "gaps"
LEFT_OUT += ("wide",)  # tests/test_host.py counts programs
LEFT_OUT += ("tables",)  # its data come with the extra `benchmark`


@pytest.mark.parametrize("suite", [name for name in SUITES if name not in LEFT_OUT])
def test_a_suite_measures_something(suite, tmp_path):
    table = main([suite, "--quick", "--out", str(tmp_path)])[suite]
    assert (tmp_path / f"{suite}.csv").exists()
    if suite == "accelerator":
        assert len(table) == 4
        assert (table["agreement"] > 0.95).all()
    elif suite == "corpus":
        assert (table[["lbmx", "pipeline"]] > 0.2).all(axis=None)
    elif "ratio" in table:
        assert (table[["ours", "theirs"]] > 0).all(axis=None)
        assert suite != "ratings" or table["ratio"].max() < 0.975
        assert suite != "streaming" or not table["other labels"].any()
        assert (table.filter(like="AMI") > 0.5).all(axis=None)
    elif suite == "fits":
        assert (table.set_index("tool").loc[["lbmx", "scikit-learn"], "NMI"] > 0.9).all()
    elif suite == "labelled":
        assert (table["best level"] >= table["lbmx"]).all()
        assert table["pipeline"].min() > 0.4
    elif suite == "sizes":
        assert table["found"].tolist() == table["planted"].tolist()
    elif suite == "optima":
        assert (table["times"] >= table["of"] - 1).all()
    else:
        assert (table.filter(like="least") > 0.5).all(axis=None)


def test_a_slow_tool_is_stopped_and_says_so():
    table = main(["searches", "--quick", "--alone", "--cap", "0.01"])["searches"]
    assert table["note"].tolist() == ["stopped at 0.01 s"]
