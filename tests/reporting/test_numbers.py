"""Every number on the page, recomputed from the raw cells and the labels.

The oracle is a long table of cells, and pandas. A table of the page that it does not know fails.
"""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import lbmx
from lbmx.reporting import payload
from tests.kinds import (
    counts,
    curves,
    dynamic,
    fitted,
    graph,
    linked,
    mixed,
    ratings,
    topics,
    undirected,
    units,
)
from tests.reporting.browsers import ChromiumTab

# These come from the fit and not from the cells, and `test_page.py` checks them.
OF_THE_FIT = re.compile(
    "The levels|Models that|Sizes that|Items that|Fitted |The words of|Stray|Loadings|Effects of"
)


def long_table(model, X, scene):
    """A line for each observed cell and `feature`, with its clusters `k` and `l`, and its `set`."""
    if isinstance(X, dict):
        key = list(X)[scene]
        model, X = model.table(key), X[key]
    rows, columns = model.row_table(), model.column_table()
    if "time" in rows:
        rows, columns = (x[x["time"] == model.times_[scene]] for x in (rows, columns))
        X = X[scene]
    if isinstance(X, list):
        X = pd.DataFrame(X).groupby([0, 1]).size().unstack(fill_value=0)
    if isinstance(X, lbmx.NamedMatrix):
        layers = np.moveaxis(np.atleast_3d(X.data), 2, 0)
        frames = [pd.DataFrame(x, X.row_names, X.column_names) for x in layers]
    else:
        frames = [X]
    names = [""] if len(frames) == 1 else list(map(str, model.times_))
    cells = pd.concat(
        x.rename_axis(index="row", columns="column")
        .astype(object)
        .stack()
        .dropna()
        .reset_index(name="value")
        .assign(feature=name)
        for x, name in zip(frames, names, strict=True)
    )
    worded = cells["value"].map(type).eq(str).to_numpy()
    words = cells[worded]
    marks = [words.assign(feature=x, value=words["value"] == x) for x in set(words["value"])]
    cells = pd.concat([cells[~worded], *marks]).astype({"value": float})
    cells = cells[cells["row"] != cells["column"]].reset_index(drop=True)
    rows, columns = rows.set_index("name"), columns.set_index("name")
    cells["k"], cells["l"] = (
        cells["row"].map(rows["cluster"]),
        cells["column"].map(columns["cluster"]),
    )
    cells["set"] = cells["column"].map(columns["set"]) if "set" in columns else ""
    return cells, rows, columns


def agrees(text, value):
    """To the digits that the page shows, which are two at least."""
    if text == "over 100":
        return value >= 100
    if text == "" or np.isnan(value):
        return text == "" and np.isnan(value)
    shown = float(text.replace(",", "").rstrip("%")) / (100 if "%" in text else 1)
    return shown == pytest.approx(value, rel=0.05 if "%" in text else 0.005, abs=1e-9)


class Oracle:
    """The expected figures of each line of each table, by the table's title."""

    def __init__(self, model, X, scene):
        self.model, self.classes = model, getattr(X, "classes", None)
        self.cells, self.rows, self.columns = long_table(model, X, scene)
        self.graph = self.rows.index.equals(self.columns.index)
        self.symmetric, self.checked = self.graph and X.equals(X.T), 0
        self.key = list(X)[scene] if isinstance(X, dict) else None
        self.leading = {}  # by set, the measure that a comparison uses
        if self.classes is not None:
            batches = np.where(np.arange(36) < 20, "am", "pm")
            self.rows = self.rows.assign(Class=self.classes, Batch=batches)

    def side(self, noun):
        if noun in ("rows", "nodes", "plants"):
            return self.rows
        own = self.columns
        return own[own["set"] == noun.split()[0]] if "set" in own else own

    def block(self, k, l, part):
        cells = self.cells[self.cells["set"] == part]
        by_column = cells.groupby("column")["value"]
        standard = (cells["value"] - by_column.transform("mean")) / by_column.transform(
            "std", ddof=0
        )
        inside = (cells["k"] == k) & (cells["l"] == l)
        own, pairs = cells[inside], 2 if self.symmetric and k == l else 1
        mean, shares = own["value"].mean(), own.groupby("feature")["value"].mean()
        alone = cells["value"][cells["k"] == k].mean() * cells["value"][cells["l"] == l].mean()
        found = dict.fromkeys(["mean", "share of yes", "share linked"], mean)
        found |= {f"share of {level}": share for level, share in shares.items()}
        return found | {
            "cells": len(own) / max(len(shares), 1) / pairs,
            "total": own["value"].sum() / pairs,
            "standardised mean": standard[inside].mean(),
            "observed over expected": mean * cells["value"].mean() / (alone or np.nan),
            "commonest value": set(shares.index[shares == shares.max()]),
        }

    def explained(self):
        cells, by = self.cells, ["column", "feature"]
        own, overall = (cells.groupby(x)["value"].transform("mean") for x in ([*by, "k"], by))
        between, total = (
            np.square(x - overall).groupby(cells["column"]).sum() for x in (own, cells["value"])
        )
        return (between / total).mean()

    def parameter(self, name, k, l, part):
        model = self.model.table(self.key) if self.key else self.model
        name = name.split(" ", 1)[1]
        if not hasattr(model, "summary"):
            return None if name.startswith("topics") else model.params_[name][k, l]
        k, l = sorted((k, l)) if self.symmetric else (k, l)
        lines = model.summary().query("row_cluster == @k and column_cluster == @l")
        lines = lines[lines["set"] == part] if part else lines
        found = lines["estimate"][lines["parameter"] == name]
        return found.item() if len(found) and name != "position" else None

    def figure(self, name, k, l, part):
        if name.lower().startswith(("fitted", "adjusted")):
            return self.parameter(name, k, l, part)
        return self.block(k, l, part)[name[0].lower() + name[1:]]

    def contrast(self, name, one, other):
        column, _, feature = name.partition(": ")
        cells = self.cells[(self.cells["column"] == column) & (self.cells["feature"] == feature)]
        a, b = (cells["value"][cells["k"].isin(x)] for x in (one, other))
        squares = sum(np.square(x - x.mean()).sum() for x in (a, b))
        with np.errstate(divide="ignore"):
            gap = (a.mean() - b.mean()) / np.sqrt(squares / (len(a) + len(b) - 2))
        assert a.mean() > b.mean()
        return [a.mean(), b.mean(), round(gap, 1) if gap < 100 else 100]

    def expected(self, title, line, subject):
        """`subject` is what is open: clusters of rows, a row's name, or a block."""
        first, (heading, _, part) = next(iter(line.values())), title.partition(": ")
        number = {name: int(x[0]) for name, text in line.items() if (x := re.match(r"\d+", text))}
        rows, cells, head = self.rows, self.cells, list(line)
        incoming = "receive" in title
        if noun := re.fullmatch("Clusters of the (.*)", title):
            side = self.side(noun[1])
            own = side[side["cluster"] == int(first)]
            found = {"Size": len(own), "Share": len(own) / len(side)}
            for name, share in re.findall(r"(\w+) \((.*?)\)", line.get("Known classes", "")):
                assert agrees(share, (own["Class"] == name).mean())
            return found | {"Unsure": (own["probability"] < 0.9).sum()}
        if named := re.fullmatch("Table of the (.*?) ?blocks", title):
            k, l = (number[name] for name in head[:2])
            return {name: self.figure(name, k, l, named[1]) for name in head[2:]}
        if title in ("Sent and received", "Links of each cluster"):
            k, others = number["Cluster"], rows["cluster"].unique()
            sent = sum(self.block(k, l, "")["total"] for l in others)
            received = sum(self.block(l, k, "")["total"] for l in others)
            within = self.block(k, k, "")["total"]
            return {"Sent": sent, "Total": sent, "Received": received, "Within": within}
        if title == "Links between clusters":
            k, l = (number[name] for name in head[:2])
            total = self.block(k, l, "")["total"]
            return {"Total": total, "Share of sent": total / cells["value"][cells["k"] == k].sum()}
        if title in ("Flows between clusters", "Who moved, and when", "Its clusters over time"):
            return self.moves(title, line, subject)
        if title in ("Known classes", "Batches"):
            own = rows["cluster"][rows[head[0]] == first]
            found = {f"In {k}": (own == k).sum() for k in subject}
            size = (own == subject[0]).sum()
            return found | {"Members": size, "Share": size / (rows["cluster"] == subject[0]).sum()}
        if title == "Markers":
            others = set(rows["cluster"]) - {subject[0]}
            return dict(zip(head[1:], self.contrast(first, subject[:1], others), strict=True))
        if title.startswith("Higher in cluster"):
            one, other = ([int(name[3:])] for name in head[1:3])
            return dict(zip(head[1:], self.contrast(first, one, other), strict=True))
        if re.fullmatch(
            "(Unsure )?(members|rows|columns|nodes|plants|ants|birds|\\w+ columns).*", title, re.I
        ):
            own = (rows if first in rows.index else self.columns).loc[first]
            share = min(round(own["probability"], 2), 0.89 if own["probability"] < 0.9 else 1)
            found = {name: {own[name]} for name in ("Class", "Batch") if name in line}
            return found | ({} if "Unsure" in title else {"Probability": share})
        if isinstance(subject, str):
            own = cells[
                (cells["column" if incoming else "row"] == subject) & (cells["set"] == part)
            ]
            if head[0] == "Name":
                return {"Value": own["value"][own["row" if incoming else "column"] == first].mean()}
            own = own[own["k" if incoming else "l"] == number[head[0]]]
            shares = own.groupby("feature")["value"].mean()
            found = {"Commonest": set(shares.index[shares == shares.max()]), "Share": shares.max()}
            mean = own["value"].mean()
            return found | {"Total": own["value"].sum(), "Mean": mean, "Share of yes": mean}
        if title == "Its figures":
            return {"Value": self.figure(first, *subject)}
        assert heading in ("Its blocks", "Their blocks") or heading.startswith("What "), title
        found = {}
        for name in head[1:]:
            own, measure = subject[0], name
            if name.startswith("In "):
                own, measure = int(name[3:]), self.leading[part]
            ends = (number[head[0]], own) if incoming else (own, number[head[0]])
            found[name] = self.figure(measure, *ends, part)
        if len(subject) == 1:
            self.leading[part] = head[1]
        return found

    def moves(self, title, line, subject):
        labels = pd.DataFrame(
            self.model.row_labels_, self.rows.index, [f"2024-01-0{t}" for t in "123"]
        )
        if title == "Flows between clusters":
            made = (labels.shift(axis=1) == int(line["From"])) & (labels == int(line["To"]))
            return {"Moves": made.to_numpy().sum(), "Movers": made.any(axis=1).sum()}
        if title == "Who moved, and when":
            at = line["Name"], line["Time"]
            return {"From": labels.shift(axis=1).loc[at], "To": labels.loc[at]}
        (cluster,) = set(labels.loc[subject, line["From"] : line["Until"]])
        return {"Cluster": cluster}

    def check(self, tables, subject=()):
        """The lines of each table, by its title."""
        for title, (head, *lines) in tables:
            for texts in () if OF_THE_FIT.match(title) else lines:
                line = dict(zip(head, texts, strict=True))
                for name, value in self.expected(title, line, subject).items():
                    if name in line and value is not None:
                        right = (
                            line[name] in value
                            if isinstance(value, set)
                            else agrees(line[name], value)
                        )
                        assert right, (title, line, name, value)
                        self.checked += 1
        return {title: lines for title, (_, *lines) in tables}


@pytest.fixture(scope="module")
def tab(browser):
    yield (tab := ChromiumTab(browser))
    tab.close()
    assert tab.faults == []


def follow(tab, selector):
    tab.run("selector => document.querySelector(selector).click()", selector)


def check_level(tab, oracle):
    tables = oracle.check(tab.tables(".columns > div"))
    noun = next(iter(tables)).split()[-1]
    assert sum(int(line[1]) for line in tables[f"Clusters of the {noun}"]) == len(oracle.rows)
    follow(tab, ".clusters td button")
    tables |= oracle.check(tab.tables("aside"), [0])
    assert {x[0] for x in tables["Members"]} == set(oracle.rows.query("cluster == 0").index)
    if oracle.rows["cluster"].max():
        tab.choose("Compare with", "1")
        tables |= oracle.check(tab.tables("aside"), [0, 1])
        follow(tab, ".clusters td button")
    follow(tab, 'aside [aria-label="Members"] td button')
    tables |= oracle.check(tab.tables("aside"), tab.text("aside h2"))
    follow(tab, ".blockTables td button")
    part = oracle.cells["set"].iloc[0]
    oracle.check(tab.tables("aside"), (0, 0, part))
    return tables


QUICK = counts, graph
KINDS = units, ratings, mixed, undirected, linked, curves, topics, dynamic


EACH_KIND = pytest.mark.parametrize(
    "kind", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in KINDS)]
)


@EACH_KIND
def test_every_number_is_that_of_the_cells(kind, tab, tmp_path):
    model, X = fitted(kind)
    lbmx.report(model, X, path := tmp_path / "page.html")
    tab.open(path)

    said = re.findall(r"account for (\S+) of the variance", tab.text("#opening"))
    oracles = [Oracle(model, X, scene) for scene in range(len(X) if kind is linked else 1)]
    for text, oracle in zip(said, oracles, strict=True):
        assert agrees(text, oracle.explained())

    size = oracles[0].rows["cluster"].max() + 1
    levels = [model] if kind is ratings else [model, model.cut(size - 1)]  # it has no hierarchy
    for level, scene in zip(levels, (0, int(kind in (linked, dynamic))), strict=False):
        if level is not model:
            tab.run("x => { location.hash = x; }", f"level={size - 2}&scene={scene}")
            tab.says("at a glance")
        oracle = Oracle(level, X, scene)
        tables = check_level(tab, oracle)
        assert oracle.checked > 15
        if level is model and kind is not topics:
            assert tables["Higher in cluster 0"] + tables["Higher in cluster 1"]
            assert oracle.graph or tables["Markers"]
        if kind is dynamic and level is model:
            assert len(tables["Who moved, and when"]) == 10


@EACH_KIND
def test_the_plots_draw_every_kind_of_fit(kind):
    model, X = fitted(kind)
    scene = int(kind in (linked, dynamic))
    table = {linked: ("plants", "ants"), dynamic: pd.Timestamp("2024-01-02")}.get(kind)
    oracle, (blocks, cells, *others) = Oracle(model, X, scene), Figure().subplots(5)
    lbmx.plot.blocks(model, X=X, table=table, ax=blocks)
    lbmx.plot.matrix(model, X, table=table, ordered=False, ax=cells)
    lbmx.plot.blocks(model, table=table, ax=others[0])
    lbmx.plot.block_graph(model, table=table, ax=others[1])
    lbmx.plot.uncertainty(model, ax=others[2])
    if kind is not ratings:  # its blocks are bands, and its pixels are positions
        part = oracle.cells["set"].iloc[0]
        for (k, l), mean in np.ndenumerate(blocks.collections[0].get_array()):
            assert mean == pytest.approx(oracle.block(k, l, part)["mean"], abs=1e-5)
        own = oracle.cells[oracle.cells["set"] == part].groupby(["row", "column"])["value"].mean()
        shown = cells.images[0].get_array()
        assert shown.sum() - oracle.graph * shown.trace() == pytest.approx(own.sum(), rel=1e-5)


def test_binned_cells_change_no_number(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(payload, "MOST_CELLS", 10)
    monkeypatch.setattr(payload, "MOST_BINS", 100)
    model, X = fitted(counts)
    lbmx.report(model, X, path := tmp_path / "page.html")
    tab.open(path)
    assert "holds bins of 4" in tab.text(".stage + .note")
    assert check_level(tab, Oracle(model, X, 0))["Higher in cluster 0"]


@pytest.mark.slow
def test_the_darkest_block_of_linked_tables_has_the_most_links(tab, tmp_path):
    model, X = fitted(linked)
    lbmx.report(model.cut(2), X, path := tmp_path / "page.html")
    tab.open(path, "#level=2&scene=1")
    drawn = tab.wait("""() => {
      const trace = document.querySelector('[aria-label="The blocks"] .plot').data?.[0];
      return trace && [trace.z, trace.hovertext];
    }""")
    oracle = Oracle(model, X, 1)
    for value, text in zip(*map(np.ravel, drawn), strict=True):
        k, l = map(int, re.match(r"Block (\d), (\d)", text).groups())
        assert value == pytest.approx(oracle.block(k, l, "")["mean"])
    assert np.min(drawn[0]) == 0


@pytest.mark.slow
def test_a_move_leads_to_the_mover_at_that_time(tab, tmp_path):
    model, X = fitted(dynamic)
    lbmx.report(model, X, path := tmp_path / "page.html")
    tab.open(path)
    tab.press('[aria-label="Who moved, and when"] td button', "r7")
    tab.says(f"At 2024-01-03 it is in cluster {model.row_labels_[7, 2]} of the rows")
    tab.choose("Time", "2024-01-01")
    tab.says(f"At 2024-01-01 it is in cluster {model.row_labels_[7, 0]} of the rows")
    assert (
        tab.run("() => document.querySelector('.stage .plot').data[0].z.flat()").count(0)
        == (X[0] == 0).to_numpy().sum()
    )
    tab.press('[aria-label="Moves over time"] .trace.bars:nth-of-type(2) .point:nth-of-type(2)')
    tab.says(f"Cluster 1 of the rows{(model.row_labels_[:, 1] == 1).sum()} of the 36")
    assert "scene=1" in tab.run("() => location.hash")
    fitted_curves = dict(tab.tables(".tables"))["Fitted over time"]
    assert [line[0] for line in fitted_curves[1:]] == [f"2024-01-0{t}" for t in "123"]
    assert all(map(agrees, fitted_curves[1][2:4], model.row_weights_[0]))
    assert lbmx.report(model, [frame[::-1] for frame in X]).html == lbmx.report(model, X).html


@pytest.mark.slow
def test_a_dynamic_fit_with_sizes_calls_its_rates_adjusted(tab, tmp_path):
    plain, X = fitted(dynamic)
    sized = lbmx.DynamicBlockModel((2, 2), family="poisson", effects="row", random_state=0).fit(X)
    for model, name in (plain, "fitted rate"), (sized, "adjusted rate"):
        lbmx.report(model, X, path := tmp_path / "page.html")
        tab.open(path)
        assert dict(tab.tables(".blockTables"))["Table of the blocks"][0][-1] == name
    assert "poisson" in tab.text("#facts")
    assert (
        lbmx.plot.blocks(sized, "rate", ax=Figure().subplots()).figure.axes[1].get_ylabel() == name
    )


@pytest.mark.slow
def test_search_finds_a_topics_words(tab, tmp_path):
    model, X = fitted(topics)
    lbmx.report(model, X, path := tmp_path / "page.html")
    tab.open(path)
    tab.search("engine")
    tab.press(".matches li")
    assert set(tab.text("aside h2").split(": ")[1].split(", ")) == {"loud", "slow", "engine"}
    topic, lines = int(tab.text("aside h2")[6]), dict(tab.tables("aside"))["Where it is used"][1:]
    shares = model.params_["topic_shares"][..., topic]
    assert len(lines) == shares.size
    assert all(agrees(share, shares[int(k[0]), int(l[0])]) for k, l, share in lines)
    with pytest.raises(ValueError, match="not the fitted records"):
        lbmx.report(model, [("stranger", "c0", "")])
