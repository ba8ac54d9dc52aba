"""Matrices and graphs with awkward names, written by each format's own library, read back equal.

Otherwise they are refused, with the flag that settles it.
"""

import os
import re
import warnings

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import rdata
import scipy.io
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import lbmx

AWKWARD = [
    *("NA", "null", "007", "1e3", "-", "y", "TRUE", "2020-01-01", "3.10", "id", "total", "*"),
    *("a,b", "a;b", "two words", 'say "hi"', "O'Neil", "#1", "50%", "a|b", "a::b", "x:1", "{x}"),
    *("é", "東京", "Ω≈ç", "<b>", "a&b", "[1]", "back\\slash", "@home", "a\tb"),
]
SEEDS = range(int(os.environ.get("LBMX_SEEDS", 8)))  # set it higher for a longer hunt


def names(rng, count, prefix):
    plain = [f"{prefix}{i}" for i in range(count)]
    awkward = rng.choice(AWKWARD, rng.integers(1, count // 2), replace=False).tolist()
    return rng.permutation(np.array(awkward + plain[len(awkward) :], object)).tolist()


def draw_table(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(6, 25), rng.integers(4, 12)
    values = [
        rng.poisson(2, shape),
        rng.integers(0, 2, shape),
        rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7),
        np.where(rng.random(shape) < 0.1, np.nan, rng.poisson(2, shape)),
    ][seed % 4].astype(float)
    values[:, -1] = np.where(np.nan_to_num(values[:, -1]), values[:, -1], 1)
    sides = (pd.Index(names(rng, *side), dtype=object) for side in zip(shape, "rc", strict=True))
    return pd.DataFrame(values, *sides)


def long(table):
    rows, columns = np.indices(table.shape).reshape(2, -1)
    return pd.DataFrame(
        {"row": table.index[rows], "col": table.columns[columns], "value": table.to_numpy().ravel()}
    )


def named(table):
    return {"X": table.to_numpy(), "rows": list(table.index), "columns": list(table.columns)}


TABLES = {
    "t.csv": lambda x, path: x.to_csv(path),
    "t.tsv.gz": lambda x, path: x.to_csv(path, sep="\t", na_rep="NA"),
    "european.csv": lambda x, path: x.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "r.txt": lambda x, path: x.to_csv(path, sep=" ", index_label=False, na_rep="NA", quoting=2),
    "long.csv": lambda x, path: long(x).to_csv(path, index=False),
    "long.parquet": lambda x, path: long(x).to_parquet(path),
    "t.xlsx": lambda x, path: x.to_excel(path),
    "t.parquet": lambda x, path: x.to_parquet(path),
    "t.rds": lambda x, path: rdata.write_rds(path, x),
    "t.rda": lambda x, path: rdata.write_rda(path, {"x": x}),
    "t.h5ad": lambda x, path: anndata.AnnData(x).write_h5ad(path),
    "t.npz": lambda x, path: np.savez(path, **named(x)),
    "t.mat": lambda x, path: scipy.io.savemat(path, named(x)),
    "bare.txt": lambda x, path: np.savetxt(path, x),
    "bare.npy": lambda x, path: np.save(path, x),
    "bare.mtx": lambda x, path: scipy.io.mmwrite(path, sparse.coo_array(x)),
    "bare dense.mtx": lambda x, path: scipy.io.mmwrite(path, x.to_numpy()),
    "bare.svm": lambda x, path: dump_svmlight_file(
        x.fillna(0), np.zeros(len(x)), str(path), zero_based=False
    ),
}


def draw_graph(seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(int(rng.integers(8, 20)), 0.4, seed, directed=bool(seed % 2))
    nx.add_cycle(graph, list(graph))
    for *_, edge in graph.edges(data=True) if seed % 4 > 1 else ():
        edge["weight"] = float(rng.gamma(1) * 10.0 ** rng.integers(-7, 3))
    return nx.relabel_nodes(graph, dict(enumerate(names(rng, len(graph), "n"))))


GRAPHS = {
    "g.gml": nx.write_gml,
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.net": nx.write_pajek,
    "edges.csv": lambda x, path: nx.to_pandas_edgelist(x).to_csv(path, index=False),
    "edges.tsv": lambda x, path: nx.to_pandas_edgelist(x).to_csv(
        path, sep="\t", index=False, header=False
    ),
    "edges.xlsx": lambda x, path: nx.to_pandas_edgelist(x).to_excel(path, index=False),
    "adjacency.csv": lambda x, path: nx.to_pandas_adjacency(x).to_csv(path),
}


def read_back(path, expected, **options):
    """Whether it was read. If not, the user was told which flag to give."""
    with warnings.catch_warnings(action="error", category=UserWarning):
        try:
            found = lbmx.read(path, **options)
        except ValueError as told:
            assert re.search(r"--[a-z]+", str(told))  # noqa: PT017
            return False
    values = found.data.toarray() if sparse.issparse(found.data) else found.data
    if not path.name.startswith("bare"):
        found = pd.DataFrame(values, found.row_names, found.column_names)
        assert found.shape == expected.shape
        values = found.loc[expected.index, expected.columns]
    assert_allclose(values, expected, 1e-12)
    return True


@pytest.mark.parametrize("name", TABLES)
def test_matrices(tmp_path, name):
    read = 0
    for seed in SEEDS:
        table = draw_table(seed)
        TABLES[name](table, tmp_path / name)
        read += read_back(tmp_path / name, table.fillna(0) if name == "bare.svm" else table)
    assert read > len(SEEDS) / 2


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(tmp_path, name):
    read = 0
    for seed in SEEDS:
        graph = draw_graph(seed)
        if name == "g.net":  # networkx leaves a tab unquoted
            graph = nx.relabel_nodes(graph, {"a\tb": "a b"})
        GRAPHS[name](graph, tmp_path / name)
        read += read_back(
            tmp_path / name, nx.to_pandas_adjacency(graph), directed=graph.is_directed()
        )
    assert read > len(SEEDS) / 2
