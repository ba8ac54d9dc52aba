"""Column names that say what the column is for."""

import re

SOURCES = {"source", "from", "src", "node1", "node_1", "node_a", "from_node", "sender", "u"}
TARGETS = {"target", "to", "dst", "node2", "node_2", "node_b", "to_node", "receiver", "v"}
WEIGHTS = {"weight", "value", "count", "rating"}
LABELS = {"class", "classes", "label", "labels", "target", "cluster", "group", "species"}
ENTITIES = {
    *("id", "index", "name", "names", "rownames", "row_names", "unnamed_0", "level_0"),
    *("row", "col", "column", "sample", "subject", "patient", "respondent", "user", "item"),
    *("gene", "cell", "barcode", "doc", "document", "term", "word", "site", "node"),
    *("geneid", "entrez", "entrezid", "otu", "asv", "taxon"),
}
# Numbers that stand for something, and measure nothing.
KEYS = {
    "year",
    "yr",
    "zip",
    "zipcode",
    "zip_code",
    "postcode",
    "postal_code",
    "fips",
    "key",
    "pmid",
}
# These are keys only where no two rows share a value.
PLACES = {
    *("code", "no", "nr", "number", "plot", "station", "district", "county", "tract", "region"),
    *("school", "store", "participant", "case", "probe", "run", "day", "week", "month", "date"),
}
TIMES = {"time", "timestamp", "date", "datetime", "unixtime", "unix_time", "ts", "year", "epoch"}
# What featureCounts and BED-like tables put before their counts.
POSITIONS = {"chr", "chrom", "chromosome", "start", "end", "strand", "length"}


def word(name: str) -> str:
    """`# FromNodeId` as `from_node_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def names_things(name: str) -> bool:
    return word(name) in ENTITIES or word(name).endswith(("_id", "_name"))


def edge_ends(names: list[str]) -> list[int] | None:
    """The positions of a source and a target column, if the header has them."""
    words = [word(name).removesuffix("_id") for name in names]
    ends = [[j for j, name in enumerate(words) if name in end] for end in (SOURCES, TARGETS)]
    return [ends[0][0], ends[1][0]] if all(ends) else None


def names_key(name: str) -> bool:
    return word(name) in KEYS or word(name).endswith(("_code", "_no", "_key", "_year"))


def names_time(name: str) -> bool:
    return word(name) in TIMES or word(name).endswith(("timestamp", "_date", "_at"))
