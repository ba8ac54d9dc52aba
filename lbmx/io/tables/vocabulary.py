"""Column names that say what the column is for."""

import re
from functools import lru_cache

# The two ends of an edge, and whether the names give it a direction. Programs write "source" and
# "from" over undirected edges too.
_ENDS = {
    **dict.fromkeys(("source target", "from to", "src dst", "src dest", "u v", "i j")),
    **dict.fromkeys(("sender receiver", "sender recipient", "origin destination"), True),
    **dict.fromkeys(("origin dest", "citing cited", "follower followee", "caller callee"), True),
    **dict.fromkeys(("predator prey", "consumer resource", "exporter importer"), True),
}
_MEANINGS = {
    "ratings": {"rating", "ratings", "stars", "mark", "marks", "grade", "grades"},
    "counts": {
        *("count", "counts", "n", "freq", "frequency", "quantity", "qty", "abundance", "reads"),
        *("views", "plays", "clicks", "visits", "purchases", "occurrences", "umi", "umis"),
    },
    "weights": {"weight", "weights", "value", "score"},
}
LABELS = {"class", "classes", "label", "labels", "target", "cluster", "group", "species"}
ENTITIES = {
    *("id", "index", "name", "names", "rownames", "row_names", "unnamed_0", "level_0", "id_ref"),
    *("row", "col", "column", "sample", "subject", "patient", "respondent", "user", "item"),
    *("customer", "product", "film", "movie", "book", "song", "artist", "student", "person"),
    *("gene", "protein", "cell", "barcode", "doc", "document", "term", "word", "site", "node"),
    *("geneid", "entrez", "entrezid", "otu", "asv", "taxon", "iid", "userid", "itemid", "movieid"),
}
# Numbers that stand for something, and measure nothing.
_KEYS = {"year", "yr", "zip", "zipcode", "postcode", "fips", "key", "pmid", "timestamp", "date"}
# These are keys too, where they lead a table.
PLACES = {
    *("code", "no", "nr", "number", "plot", "station", "district", "county", "tract", "region"),
    *("school", "store", "participant", "case", "probe", "run", "day", "week", "month"),
}
_TIMES = {"time", "timestamp", "date", "datetime", "unixtime", "unix_time", "ts", "year", "epoch"}


@lru_cache(64)
def word(name: str) -> str:
    """`# FromNodeId` as `from_node_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def names_things(name: str) -> bool:
    return word(name) in ENTITIES or word(name).endswith(("_id", "_name"))


def names_key(name: str) -> bool:
    return (own := word(name)) in _KEYS or own.endswith(("_id", "_code", "_no", "_key", "_year"))


def names_time(name: str) -> bool:
    return word(name) in _TIMES or word(name).endswith(("timestamp", "_date", "_at"))


def meaning(name: str) -> str | None:
    """Whether values of this name are "ratings", "counts" or "weights"."""
    first, last = word(name).partition("_")[0], word(name).rpartition("_")[2]
    if first in ("n", "num", "number") and first != last:
        return "counts"
    return next((kind for kind, words in _MEANINGS.items() if last in words), None)


def edge_ends(names: list[str]) -> tuple[list[int], bool | None] | None:
    """The positions of an edge's two ends, if the header has them, and whether it is directed."""
    words = [re.sub(r"(_node)?(_id|_name)?$", "", word(name), count=1) for name in names]
    for ends, directed in _ENDS.items():
        if all(end in words for end in ends.split()):
            return [words.index(end) for end in ends.split()], directed
    twins = re.fullmatch(r"(\w+?)_?(?:1 \1_?2|a \1_?b)", " ".join(words[:2]))
    if twins and names_things(twins[1]) and not any(x.startswith(twins[1]) for x in words[2:]):
        return [0, 1], False
    return None
