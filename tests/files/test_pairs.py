"""Long tables, edge lists, GML and GraphML."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lbmx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path):
    def read(text, name="pairs.txt", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return lbmx.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "who,film,stars\nann,Up,5\nann,Heat,0\nbob,Up,3\ncy,Heat,NA\n",
        "ann\tUp\t5\nann\tHeat\t0\nbob\tUp\t3\ncy\tHeat\t?\n",
        "stars,who,film\n5,ann,Up\n0,ann,Heat\n3,bob,Up\n,cy,Heat\n",
        ",who,film,stars\n0,ann,Up,5\n1,ann,Heat,0\n2,bob,Up,3\n3,cy,Heat,\n",
        "level_0,level_1,0\nann,Up,5\nann,Heat,0\nbob,Up,3\ncy,Heat,\n",
    ],
)
def test_long_table(read, text):
    matrix = read(text)
    assert_array_equal(matrix.data.toarray(), [[5, 0], [3, 0], [0, np.nan]])
    assert matrix.data.nnz == 4  # The zero was observed.
    assert (list(matrix.row_names), list(matrix.column_names)) == (
        ["ann", "bob", "cy"],
        ["Up", "Heat"],
    )
    assert not matrix.graph


RATED = "userId,movieId,rating,timestamp\n1,50,4.5,9\n1,7,3,8\n2,50,1,7\n"


@pytest.mark.parametrize(
    ("name", "unstored", "twice"),
    [("rating", "missing", None), ("n_plays", "zero", 3), ("value", "unknown", None)],
)
def test_the_header_says_what_absent_and_repeated_pairs_are(read, name, unstored, twice):
    text = RATED.replace("rating", name)
    matrix = read(text)
    assert_array_equal(matrix.data.toarray(), [[3, 4.5], [0, 1]])
    assert (list(matrix.column_names), matrix.unstored) == (["7", "50"], unstored)
    assert read(text, unstored="zero").unstored == "zero"
    text += "2,50,2,6\n"
    if twice:
        assert read(text).data[1, 1] == twice
    else:
        with pytest.raises(ValueError, match=r"repeated, such as '2' and '50'.*--repeats"):
            read(text)
    assert [read(text, repeats=x).data[1, 1] for x in ("sum", "mean", "last")] == [3, 1.5, 2]


def test_a_header_settles_ratings_whatever_text_stands_beside_them(read):
    text = "user,film,rating,review\nann,Up,5,fine\nann,Heat,2,dull\nbob,Up,3,\n"
    assert read(text).data.toarray().tolist() == [[5, 2], [3, 0]]
    with pytest.raises(ValueError, match="--skip-lines 5"):
        read(text + "Total,,10,\n")


def test_a_rating_given_twice_alike_counts_once(read):
    assert read(RATED + "1,7,3,2\n").data[0, 0] == 3


def test_a_fit_takes_absent_ratings_as_missing_and_remembers(read, tmp_path):
    rng = np.random.default_rng(0)
    places = zip(*np.nonzero(rng.random((30, 20)) < 0.3), strict=True)
    text = "".join(f"u{i},f{j},{3 + i % 2 + rng.integers(2)}\n" for i, j in places)
    matrix = read("user,film,stars\n" + text)
    lbmx.LatentBlockModel((2, 1), random_state=0).fit(matrix).save(tmp_path / "m.lbmx")
    model = lbmx.load(tmp_path / "m.lbmx")
    assert model.predict_cells(["u0", "u1"], ["f1"] * 2).mean() == pytest.approx(4, abs=0.5)
    assert model.impute(matrix.data).min() > 2
    with pytest.raises(ValueError, match=r"unstored='zero'.*unstored='missing'"):
        lbmx.LatentBlockModel(2).fit(read("user,film,x\n" + text))


@pytest.mark.parametrize(
    "text",
    [
        "0\t1\n1\t3\n",
        "node1,node2\n0,1\n3,1\n",
        "# FromNodeId\tToNodeId\n0\t1\n1\t3\n1\t0\n3\t1\n",
        "% sym unweighted\n0 1 \n3 1 \n",
        "0 1 {}\n1 3 {}\n",
        "0.0e+00 1.0e+00\n1.0e+00 3.0e+00\n",
        "0 1\n1 0\n3 1\n1 3\n",
    ],
)
def test_a_gap_among_ids_is_no_node(read, text):
    matrix = read(text, graph=True)
    assert_array_equal(matrix.data.toarray(), [[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    assert list(matrix.row_names) == ["0", "1", "3"]
    assert (matrix.graph, matrix.directed) == (True, False)


def test_a_declared_size_keeps_isolated_nodes(read):
    matrix = read("# Nodes: 5 Edges: 2\n0\t1\n1\t3\n")
    assert matrix.data.sum(0).tolist() == [1, 2, 0, 1, 0]


@pytest.mark.parametrize(
    ("header", "directed"),
    [
        ("from,to", None),
        ("Source,Target", None),
        ("sender_id,receiver_id", True),
        ("predator,prey", True),
        ("gene_a,gene_b", False),
    ],
)
def test_edges_that_go_one_way_take_their_direction_from_the_header(read, header, directed):
    text = f"{header}\nfox,hare\nowl,hare\nhare,grass\n"
    if directed is None:
        with pytest.raises(ValueError, match="--directed or --undirected"):
            read(text)
    else:
        assert read(text).data.nnz == (3 if directed else 6)
    assert [read(text, directed=x).data.nnz for x in (True, False)] == [3, 6]


def test_scattered_ids_are_names(read):
    matrix = read("1 99999999999\n1 500\n", graph=True)
    assert list(matrix.row_names) == ["1", "500", "99999999999"]


def test_direction(read):
    chain = "a b\nb c\n"
    assert read(chain, directed=True).data.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    matrix = read(chain + "b a\n", graph=True)
    assert matrix.directed
    assert matrix.data.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]
    matrix = read(chain + "b a\n", directed=False)
    assert "1 repeated pair(s) taken once" in matrix.source
    assert matrix.data.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_weights_repeats_and_loops(read):
    text = "weight;target;source\n1,5;b;a\n2;b;a\n4;c;c\n1;c;b\n"
    with pytest.raises(ValueError, match="--repeats sum"):
        read(text, directed=False)
    matrix = read(text, directed=False, repeats="sum")
    assert matrix.data.toarray().tolist() == [[0, 3.5, 0], [3.5, 0, 1], [0, 1, 4]]
    assert "1 loop" in matrix.source


def test_names_that_differ_in_spelling(read):
    text = "node1,node2\nAnn,bob\nann,cy\n"
    with pytest.raises(ValueError, match=r"'Ann' and 'ann'.*--spellings"):
        read(text)
    assert list(read(text, spellings="merge").row_names) == ["Ann", "bob", "cy"]
    assert read(text, spellings="keep").shape == (4, 4)


def test_adjacency_columns_follow_the_rows(read):
    matrix = read(",b,a,c\na,1,0,2\nb,0,1,0\nc,0,2,0\n", graph=True)
    assert matrix.data.tolist() == [[0, 1, 2], [1, 0, 0], [2, 0, 0]]


@pytest.mark.parametrize(
    ("name", "write"),
    [("g.gml", nx.write_gml), ("g.graphml", nx.write_graphml), ("g.gml.gz", nx.write_gml)],
)
def test_graph_formats(tmp_path, name, write):
    graph = nx.karate_club_graph()
    graph.add_node("alone", club="none")
    write(graph, tmp_path / name)
    matrix = lbmx.read(tmp_path / name, label="club")
    assert_array_equal(matrix.data.toarray(), nx.to_numpy_array(graph))
    assert list(matrix.row_names) == list(map(str, graph))
    assert list(matrix.classes) == [club for _, club in graph.nodes(data="club")]
    assert matrix.directed is False
    assert lbmx.read(tmp_path / name, drop="weight").data.max() == 1


def test_what_networkx_writes_as_an_edge_list(tmp_path):
    graph = nx.karate_club_graph()
    nx.write_edgelist(graph, tmp_path / "g.edgelist")
    matrix = lbmx.read(tmp_path / "g.edgelist", graph=True)
    assert_array_equal(matrix.data.toarray(), nx.to_numpy_array(graph))
