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


def test_numeric_pairs_need_a_layout(read):
    text = "userId,movieId,rating,time\n1,50,4.5,9\n1,7,3,8\n2,50,1,7\n2,50,1,6\n"
    with pytest.raises(ValueError, match=r"--graph.*--layout long.*--layout table"):
        read(text)
    with pytest.warns(UserWarning, match="1 repeated cell"):
        matrix = read(text, layout="long", drop="time")
    assert_array_equal(matrix.data.toarray(), [[3, 4.5], [0, 2]])
    assert list(matrix.column_names) == ["7", "50"]


@pytest.mark.parametrize(
    "text",
    [
        "0\t1\n1\t3\n",
        "from,to\n0,1\n1,3\n",
        "# Nodes: 4 Edges: 2\n# FromNodeId\tToNodeId\n0\t1\n1\t3\n",
        "% sym unweighted\n% 2 4 4\n0 1 \n1 3 \n",
        "0 1 {}\n1 3 {}\n",
        "0.0e+00 1.0e+00\n1.0e+00 3.0e+00\n",
        "0 1\n1 0\n3 1\n1 3\n",
    ],
)
def test_numbered_nodes_keep_their_positions(read, text):
    matrix = read(text, graph=True)
    assert_array_equal(matrix.data.toarray(), [[0, 1, 0, 0], [1, 0, 0, 1], [0] * 4, [0, 1, 0, 0]])
    assert list(matrix.row_names) == ["0", "1", "2", "3"]
    assert (matrix.graph, matrix.directed) == (True, False)


def test_scattered_ids_are_names(read):
    matrix = read("1 99999999999\n1 500\n", graph=True)
    assert list(matrix.row_names) == ["1", "500", "99999999999"]


def test_direction(read):
    chain = "a b\nb c\n"
    assert read(chain, directed=True).data.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    matrix = read(chain + "b a\n", graph=True)
    assert matrix.directed
    assert matrix.data.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]
    with pytest.warns(UserWarning, match="1 repeated edge"):
        matrix = read(chain + "b a\n", directed=False)
    assert matrix.data.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_weights_repeats_and_loops(read):
    with pytest.warns(UserWarning, match="1 repeated edge.*weights added"):
        matrix = read("weight;target;source\n1,5;b;a\n2;b;a\n4;c;c\n1;c;b\n")
    assert matrix.data.toarray().tolist() == [[0, 3.5, 0], [3.5, 0, 1], [0, 1, 4]]
    assert "1 loop" in matrix.source


def test_near_duplicate_names_are_pointed_out(read):
    with pytest.warns(UserWarning, match="'Ann' and 'ann'"):
        assert read("from,to\nAnn,bob\nann,cy\n").shape == (4, 4)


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
