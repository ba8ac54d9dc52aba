"""Pajek, svmlight, CLUTO, bags of words and R; and files that declare what they hold."""

import gzip
from pathlib import Path

import anndata
import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

import lbmx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FORMATS = Path(__file__).parent / "formats"
X = np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, 0], [0, 0, 5]])
OLD = [("index", "S1"), ("type", "i1")]


@pytest.fixture
def read(tmp_path):
    def read(text, name="file.txt", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return lbmx.read(tmp_path / name, **options)

    return read


def dense(matrix):
    return matrix.data.toarray() if sparse.issparse(matrix.data) else matrix.data


CELLS = "1 1 1\n1 3 2\n2 2 3\n3 1 4\n4 3 5\n"
SAME = {
    "a1a": "+1 1:1 3:2 \n-1 2:3 # a note\n+1 1:4\n-1 3:5\n",
    "zero.svm": "0 0:1 2:2\n1 1:3\n0 0:4\n1 2:5\n",
    "sparse.mat": "4 3 5\n1 1 3 2\n2 3\n1 4\n3 5\n",
    "dense.mat": "4 3\r\n1 0 2\r\n0 3 0\r\n4 0 0\r\n0 0 5\r\n",
    "docword.x.txt": "4\n3\n5\n" + CELLS,
    "out.konect": "% bip positive\n% 5 4 3\n" + CELLS.replace("\n", " 1200000000\n"),
    "one percent.mtx": "%MatrixMarket matrix coordinate real general\n4 3 5\n" + CELLS,
    "market.txt": "%%MatrixMarket matrix coordinate real general\n4 3 5\n" + CELLS,
    "modes.net": "*Vertices 7 4\n*Edges\n1 5 1\n7 1 2\n2 6 3\n3 5 4\n4 7 5\n",
    "matrix.net": "*Vertices 7 4\n*Matrix\n1 0 2\n0 3 0\n4 0 0\n0 0 5\n",
}


@pytest.mark.parametrize("name", SAME)
def test_one_matrix_in_each_format(read, tmp_path, name):
    assert_array_equal(dense(read(SAME[name], name)), X)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(SAME[name].encode()))
    assert_array_equal(dense(lbmx.read(tmp_path / f"{name}.gz", transpose=True)), X.T)


@pytest.mark.parametrize("name", [name for name in SAME if name[-3:] not in ("a1a", "svm")])
def test_a_file_that_breaks_its_declared_size(read, name):
    with pytest.raises(ValueError, match=r"declares|[Tt]runcated"):
        read("9 9 9\n".join([SAME[name], ""]), name)
    if name != "modes.net":
        with pytest.raises(ValueError, match=r"declares|[Tt]runcated"):
            read("".join(SAME[name].splitlines(True)[:-1]), name)


def test_declared_sizes_keep_empty_rows_and_side_files_name_them(read, tmp_path):
    (tmp_path / "vocab.x.txt").write_text("ash\nelm\noak\nyew\n")
    matrix = read("5\n4\n5\n" + CELLS, "docword.x.txt")
    assert_array_equal(dense(matrix), np.pad(X, (0, 1)))
    assert list(matrix.column_names) == ["ash", "elm", "oak", "yew"]
    (tmp_path / "x.mat.rclass").write_text("p\nq\np\n")
    matrix = read("3 2 2\n1 1\n\n2 7\n", "x.mat")
    assert (dense(matrix).tolist(), list(matrix.classes)) == ([[1, 0], [0, 0], [0, 7]], list("pqp"))


def test_an_unknown_pajek_section_is_named(read):
    with pytest.raises(ValueError, match=r"\*triangles"):
        read("*Vertices 3\n*Edges\n1 2\n*Triangles\n1 2 3\n*Edges\n2 3\n")


def test_gct_and_adjacency_lists(read):
    text = "#1.2\n3\t2\nName\tDescription\tA\tB\ng\tna\t1\t2\nh\tna\t3\t4\n"
    with pytest.raises(ValueError, match="declares 3 lines"):
        read(text, drop=2)
    assert read(text + "i\tna\t5\t6\n", drop=2).shape == (3, 2)
    matrix = read("\n".join(nx.generate_adjlist(nx.star_graph(4))), "g.adjlist")
    assert_array_equal(dense(matrix), nx.to_numpy_array(nx.star_graph(4)))


def test_svmlight_labels_are_classes_and_never_cells(read):
    assert list(read(SAME["a1a"]).classes) == ["1", "-1", "1", "-1"]
    assert read("2 0:1 2:2\n1 1:3\n").classes is None


@pytest.mark.parametrize(
    ("head", "directed", "nodes"),
    [
        ("% asym unweighted\n% 2 5 5\n", True, 5),
        ("% sym unweighted\n", False, 3),
        ("# Directed graph: x.txt\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n", True, 3),
    ],
)
def test_a_declared_direction(read, head, directed, nodes):
    matrix = read(head + "1\t2\n2\t3\n")
    assert (matrix.graph, matrix.directed, matrix.shape[0]) == (True, directed, nodes)
    assert matrix.data.nnz == (2 if directed else 4)


def test_a_declared_bipartite_graph_is_not_folded(read):
    with pytest.raises(ValueError, match=r"bipartite.*omit --graph"):
        read(SAME["out.konect"], graph=True)


def test_pajek(read):
    matrix = read(
        '% made by hand\n*Network trees\n*Vertices 4\n1 "Scots pine" 0.1 0.2\n2 elm\n3 "elm"\n'
        "*Arcs\n1 2 2.5 c Red\n*Edges\n2 3\n*Arcslist\n4 1 3\n"
        "*Partition x\n*Vertices 4\n1\n1\n2\n2\n"
    )
    assert list(matrix.row_names) == ["Scots pine", "elm", "elm", "4"]
    assert dense(matrix).tolist() == [[0, 2.5, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0]]
    assert matrix.directed
    layers = '*Vertices 3\n*Edges :1 "a"\n1 2\n*Edges :2 "b"\n2 3\n'
    with pytest.raises(ValueError, match="--select"):
        read(layers)
    assert dense(read(layers, select="2")).sum(0).tolist() == [0, 1, 1]


GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" {} attr.type="double"><default>3</default></key>
<key id="c" for="node" attr.name="club" attr.type="string"><default>none</default></key>
<graph edgedefault="undirected"><node id="a"><data key="c">red</data></node><node id="b"/>
<node id="c"/><edge source="a" target="b"><data key="w">2</data></edge>
<edge source="b" target="c"/></graph></graphml>"""


@pytest.mark.parametrize(
    "key",
    ['for="edge" attr.name="Edge Weight"', 'for="all" attr.name="WEIGHT"', 'attr.name="value"'],
)
def test_graphml_defaults(read, key):
    matrix = read(GRAPHML.format(key), "g.graphml", label="club")
    assert dense(matrix)[1].tolist() == [2, 0, 3]
    assert list(matrix.classes) == ["red", "none", "none"]


def test_graphml_weights_by_another_name_and_undeclared_nodes(read):
    text = GRAPHML.format('for="edge" attr.name="trips"')
    with pytest.raises(ValueError, match="--values 'trips'"):
        read(text, "g.graphml")
    assert dense(read(text, "g.graphml", drop="trips")).max() == 1
    assert dense(read(text, "g.graphml", values="trips")).max() == 3
    with pytest.raises(ValueError, match="declares 2 nodes"):
        read(text.replace('<node id="c"/>', ""), "g.graphml")


def test_gml_exponents_and_modes(read, tmp_path):
    nodes = 'node [ id 0 label "a 1e5 b" ] node [ id 1 label "c" ]'
    matrix = read(f"graph [ {nodes} edge [ source 0 target 1 weight 2E+3] ]", "g.gml")
    assert (dense(matrix)[0, 1], matrix.row_names[0]) == (2000, "a 1e5 b")
    nx.write_gml(nx.bipartite.from_biadjacency_matrix(sparse.csr_array(X)), tmp_path / "b.gml")
    assert_array_equal(dense(lbmx.read(tmp_path / "b.gml", layout="table")), X)


def test_matrix_market_repeats(read):
    head = "%%MatrixMarket matrix coordinate {}\n2 2 2\n"
    twice = head.format("real general") + "2 1 1\n2 1 3\n"
    for text in twice, head.format("real symmetric") + "2 1 3\n1 2 1\n":
        with pytest.raises(ValueError, match="--repeats"):
            read(text)
        assert dense(read(text, repeats="sum"))[1, 0] == 4
    assert read(head.format("pattern symmetric") + "2 1\n2 2\n").graph
    assert dense(read(head.format("pattern symmetric") + "2 1\n1 2\n")).max() == 1
    with pytest.raises(ValueError, match="declares 3 entries"):
        read("%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n\n2\n\n")


def test_kinds_of_feature(tmp_path):
    kinds = ["Gene Expression", "Peaks", "Gene Expression", "Antibody Capture"]
    scipy.io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(X))
    (tmp_path / "features.tsv").write_text("".join(f"E\tG{i}\t{x}\n" for i, x in enumerate(kinds)))
    var = pd.DataFrame({"feature_types": kinds}, pd.Index(list("abcd"), dtype=object), dtype=object)
    anndata.AnnData(X.T.copy(), var=var).write_h5ad(tmp_path / "x.h5ad")
    for path, turn in (tmp_path, False), (tmp_path / "x.h5ad", True):
        assert_array_equal(dense(genes := lbmx.read(path, transpose=turn)), X[[0, 2]])
        assert "'Peaks', 'Antibody Capture' left out" in genes.source
        assert_array_equal(dense(lbmx.read(path, transpose=turn, select="Peaks")), X[[1]])
        assert_array_equal(dense(lbmx.read(path, transpose=turn, select="all")), X)


def test_declared_levels(read):
    head = (
        "@relation r\n@attribute a {y,n,maybe}\n@attribute b {NA,EU}\n@attribute c {3,1,2}\n@data\n"
    )
    frame = read(head + "y,NA,1\nn,EU,2\n?,NA,1\ny,NA,2\n", "t.arff").data
    assert [list(frame[name].cat.categories) for name in "abc"] == [
        ["y", "n", "maybe"],
        ["NA", "EU"],
        ["3", "1", "2"],
    ]
    assert frame.isna().sum().tolist() == [1, 0, 0]
    assert read(head + "maybe,NA,1\ny,EU,2\n", "t.arff", categorical="a,b,c").shape == (2, 3)
    with pytest.raises(ValueError, match="line 7: it has 4 values for 3"):
        read(head + "y,NA,1\nn,EU,2,5\n", "t.arff")


def r(name, **options):
    return lbmx.read(FORMATS / "objects.rda", select=f"kinds${name}", **options)


@pytest.mark.parametrize(
    "name", ["table", "frame", "by_column", "by_row", "triplets", "dense", "slam", None]
)
def test_rs_matrices(name):
    matrix = r(name) if name else lbmx.read(FORMATS / "counts.rds")
    assert_array_equal(dense(matrix), X)
    assert list(matrix.row_names) == ["w", "x", "y", "forêt"]
    assert list(matrix.column_names) == ["a", "b", "c"]


def test_rs_other_matrices():
    for name in "gaps", "real_gaps", "bare_gaps":
        assert_array_equal(r(name).data, np.where(X == 1, np.nan, X))
    for name in "logical", "pattern":
        assert_array_equal(dense(r(name)), X > 0)
    assert_array_equal(dense(r("symmetric")), X.T @ X)
    assert r("columns_only").row_names is None
    assert list(r("bare", label="type").classes) == list("ppqq")
    with pytest.raises(ValueError, match=r"'kinds\$bare'.*--select"):
        lbmx.read(FORMATS / "objects.rda")


def test_rs_frames_and_graphs():
    matrix = r("survey", categorical="size", row_names="day")
    assert_array_equal(matrix.data[["n", "wet"]], [[1.5, 1], [np.nan, np.nan], [3, 0]])
    assert matrix.data["size"].cat.codes.tolist() == [0, -1, 2]
    assert matrix.row_names[0].startswith("2020-01-01")
    assert list(r("twice").column_names) == ["a", "a"]
    assert r("edges", directed=False).data.nnz == 4
    graph = r("graph", label="side")
    assert_array_equal(dense(graph), X.T @ X * (1 - np.eye(3)))
    assert (list(graph.row_names), list(graph.classes)) == (list("abc"), list("ppq"))


def more(name, **options):
    return lbmx.read(FORMATS / "classes.rda", select=name, **options)


def test_rs_classes():
    large = more("large")
    assert_array_equal(large.data, [[2**40 + 1, 1], [np.nan, 2], [-3, 4]])
    assert list(large.row_names) == ["17", "4", "230"]
    assert_array_equal(more("large_matrix").data, [[1, 3], [2, 2**40]])
    for name in "crossed", "with_margins":
        assert more(name).data.tolist() == [[1, 1, 0], [0, 1, 1]]
        assert list(more(name).column_names) == ["ash", "elm", "oak"]
    for name in "distances", "dense_symmetric":
        assert dense(more(name)).tolist() == [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
        assert list(more(name).row_names) == list("abc")
    assert dense(more("twice")).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="--drop 'notes'"):
        more("nested")
    assert more("nested", drop="notes").data.tolist() == [[1.5, 1], [2.5, 0]]


ARFF = """% as Weka's examples are typed
@RELATION 'a b'
@attribute 'wind speed'\tREAL [0, 9] % knots
@attribute bought { t}
@attribute note string
@attribute day date "yyyy-MM-dd"
@attribute class{'no, never', yes}
@DATA
"""


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,t,'it\\'s 5%',2020-01-01,yes\n0,  ?\tx 2020-01-02,'no, never', % a note\n",
        "{0 1.5, 1 t, 2 x, 3 2020-01-01, 4 yes}\n{1 ?,2 y}\n",
    ],
)
def test_arff_dense_and_sparse(read, rows):
    matrix = read(ARFF + rows, "t.arff", label="class", drop="bought,note,day")
    assert (dense(matrix).tolist(), list(matrix.column_names)) == ([[1.5], [0]], ["wind speed"])
    assert list(matrix.classes) == ["yes", "no, never"]
    assert sparse.issparse(matrix.data) == rows.startswith("{")
    for wrong in "1,t,x,2020-01-01,maybe", "{7 1}", "{0 1, 0 2}", "{0 1", "1,t,x,y,yes,{2}":
        with pytest.raises(ValueError, match="line 11"):
            read(ARFF + rows + wrong, "t.arff")


def test_arff_baskets_are_ticks(read):
    text = "@relation r\n@attribute a {t}\n@attribute b { t}\n@data\n"
    assert dense(read(text + "t,?\n?,t\n", "t.arff")).tolist() == [[1, 0], [0, 1]]
    assert np.isnan(read(text + "t,?\n?,t\n", "t.arff", blank="missing").data).sum() == 2


@pytest.mark.parametrize("stored", ["dense", "sparse"])
def test_an_h5ad_from_before_0_7(tmp_path, stored):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        if stored == "dense":
            file["X"] = X
        else:
            for name in "data", "indices", "indptr":
                file[f"X/{name}"] = getattr(sparse.csr_array(X), name)
            file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=X.shape)
        file["obs"] = np.array(list(zip("wxyz", [0, 0, 1, 1], strict=True)), OLD)
        file["var"] = np.array(list(zip("abc", [0, 0, 0], strict=True)), [OLD[0], ("n", "i1")])
        file["uns/type_categories"] = np.array([b"p", b"q"])
    matrix = lbmx.read(tmp_path / "old.h5ad", label="type")
    assert_array_equal(dense(matrix), X)
    assert (list(matrix.row_names), list(matrix.classes)) == (list("wxyz"), list("ppqq"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.txt", '{"id": null, "format": "Biological Observation Matrix 1.0"}', "BIOM.*--to-tsv"),
        ("t.txt", "^DATABASE = Geo\n!Database_name = x\n", "SOFT.*tsv"),
        ("t.tsv", "##fileformat=VCFv4.2\n#CHROM\tPOS\n1\t5\n", "VCF.*plink"),
        ("t.txt", "dl n=2\ndata:\n0 1\n1 0\n", "UCINET.*edge list"),
        ("t.txt", "c a graph\np edge 2 1\ne 1 2\n", "DIMACS"),
        ("t.gmt", "set\tna\tA\tB\n", "sets.*table"),
    ],
)
def test_other_fields_formats_are_named(read, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, name)


def test_classes_are_those_of_the_rows_after_a_transposition(read, tmp_path):
    graph = nx.complete_bipartite_graph(2, 2)
    nx.set_node_attributes(graph, dict(enumerate(["oak", "elm", "ant", "bee"])), "kind")
    nx.write_graphml(graph, path := tmp_path / "web.graphml")
    found = lbmx.read(path, layout="table", label="kind", transpose=True)
    assert (list(found.row_names), list(found.classes)) == (["2", "3"], ["ant", "bee"])
    text = "@attribute a real\n@attribute b real\n@attribute class {p,q}\n@data\n{0 1}\n{1 2,2 q}\n"
    assert list(read(text, "t.arff", label="class").classes) == ["p", "q"]
    with pytest.raises(ValueError, match="--transpose does not apply"):
        read(text, "t.arff", label="class", transpose=True)
