"""A study on a real Dask cluster of two processes, on loopback."""

import os

import joblib
import pandas as pd
import pytest
from sklearn.cluster import KMeans

from lbmx import studies
from lbmx.mixture import GaussianMixture
from lbmx.studies import journal

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **local
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


def test_a_study_on_dask_stops_resumes_and_gives_the_table_of_one_process(
    cluster, tmp_path, monkeypatch
):
    notes, path = tmp_path / "calls", tmp_path / "study.jsonl"

    def sign(X):
        with open(notes, "a") as file:
            print(os.getpid(), file=file)
        return X.mean(1) > 0.5

    def study(**options):
        notes.write_text("")
        methods = {
            "sign": sign,
            "batch": GaussianMixture(2, covariance_type="spherical"),
            "bad": KMeans(99),
        }
        designs = {name: studies.DESIGNS[name] for name in ("M1", "M5")}
        table = studies.run(designs, methods, n=30, d=100, replicates=6, **options)
        return table, [int(line) for line in notes.read_text().split()]

    def add(self, *entry, add=journal.Journal.add):
        if len(path.read_text().splitlines()) > 3:
            raise KeyboardInterrupt
        add(self, *entry)

    with joblib.parallel_config(backend="dask"):
        with monkeypatch.context() as patch:
            patch.setattr(journal.Journal, "add", add)
            with pytest.raises(KeyboardInterrupt):
                study(journal=path)
        kept = path.read_text()
        resumed, processes = study(journal=path)
    assert set() < set(processes) <= set(cluster.run(os.getpid).values())
    assert path.read_text().startswith(kept)
    assert len(path.read_text().splitlines()) == 1 + 24  # none twice, and no failure

    again, processes = study(journal=path)
    assert not processes
    alone, processes = study()
    assert processes == [os.getpid()] * 12
    assert alone.query("method == 'batch'").batched.all()
    for table in resumed, again:
        pd.testing.assert_frame_equal(table, alone)
