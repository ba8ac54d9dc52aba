"""`lbmx words`: cluster words in context."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option, echo

from lbmx.cli import flags

if TYPE_CHECKING:
    import pandas as pd

    from lbmx.text import Embeddings, WordClusterer

_TABLES = "clusters.csv", "components.csv", "layers.csv"
_FIGURES = "nmi_by_layer.png", "factor_map.png", "top_words.png", "layer_contributions.png"
FILES = *_TABLES, *_FIGURES, "levels.csv", "hierarchy.csv", "summary.json", "report.html"
_MOST_WORDS_SHOWN = 8


def words(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="TSV, CSV or Excel, with the columns word and sentence; start, end and label are "
            "optional.",
        ),
    ],
    out: flags.Out,
    clusters: Annotated[
        str, Option(metavar="K", help="The number of clusters, or auto to choose it.")
    ] = "auto",
    model: Annotated[
        str,
        Option(
            metavar="NAME",
            help="A BERT or RoBERTa, by Hugging Face name or folder; or a fastText .bin or .vec.",
        ),
    ] = "google-bert/bert-base-cased",
    paper: Annotated[
        bool, Option("--paper", help="The published recipe: the reduction, then k-means.")
    ] = False,
    reduction: Annotated[
        str, Option(metavar="NAME", help="mfa, statis, pca, cpca, gcca, mcia, ccswa, cp or tucker.")
    ] = "mfa",
    components: Annotated[
        int | None,
        Option(min=1, metavar="P", help="How many are clustered; by default 15, or 2 K."),
    ] = None,
    clusterer: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="kmeans, soft-kmeans, lbm, or a Gaussian mixture: spherical, diag, full.",
        ),
    ] = None,
    pooling: Annotated[str, Option(metavar="mean|first", help="Of a word's pieces.")] = "mean",
    label: flags.Label = None,
    encoding: flags.Encoding = None,
    spellings: flags.Spellings = None,
    seed: flags.Seed = 0,
) -> None:
    """Cluster words by their meaning in a sentence, from all layers of BERT or RoBERTa."""
    if clusters != "auto" and not (clusters.strip().isdecimal() and int(clusters)):
        raise BadParameter(f"{clusters!r} is not auto or a number from 1.", param_hint="--clusters")

    import os

    from lbmx.io.destination import Destination
    from lbmx.io.signatures import holds_embeddings
    from lbmx.io.words import read_words
    from lbmx.reporting import report
    from lbmx.text import WordClusterer
    from lbmx.text.store import encode_once

    # Without PyTorch, transformers announces that it has no models, which lbmx does not use.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    destination, kept = Destination.checked(out, "words", FILES, file), out / "embeddings.npz"
    if os.path.lexists(kept) and not holds_embeddings(kept):
        raise FileExistsError(f"{kept} is in the way; move it, or choose another --out")
    table = read_words(file, label, encoding=encoding, spellings=spellings)
    estimator = WordClusterer(
        clusters if clusters == "auto" else int(clusters),
        model=model,
        recipe="paper" if paper else "default",
        reduction=reduction.lower(),
        n_components=components,
        clusterer=clusterer and clusterer.lower(),
        pooling=pooling,
        random_state=seed,
    )
    estimator.check(len(table))
    spans = table[["start", "end"]].to_numpy()
    embeddings, reused = encode_once(kept, list(table["sentence"]), spans, model, pooling)
    if reused:
        echo(f"Reusing the embeddings in {kept}.")
    estimator.fit(embeddings)
    with destination.writing() as folder:
        summary = _write(folder, table, embeddings, estimator)
        report(estimator, table, folder / "report.html", title=file.name)

    if estimator.levels_ is not None:
        echo(
            f"Chose {estimator.n_clusters_} clusters; hierarchy.csv has every number from 1 to "
            f"{len(estimator.levels_)}."
        )
    for cluster in summary["clusters"]:
        echo(f"Cluster {cluster['cluster']} ({cluster['size']}): {', '.join(cluster['words'])}")
    if scores := summary["scores"]:
        echo("NMI {nmi:.3f}, ARI {ari:.3f}, accuracy {accuracy:.3f}".format(**scores))
    echo(f"The results are in {out}.")


def _write(
    folder: Path, table: "pd.DataFrame", embeddings: "Embeddings", fitted: "WordClusterer"
) -> dict[str, Any]:
    """Write every result, and return the summary."""
    import pandas as pd

    from lbmx import metrics
    from lbmx.io.output import write_csv, write_json
    from lbmx.text import cluster_layers, plots

    result, reduction = table.assign(cluster=fitted.labels_), fitted.reduction_
    if hasattr(fitted.clusterer_, "predict_proba"):
        memberships = fitted.predict_proba(embeddings)
        result["probability"] = memberships[result.index, fitted.labels_].round(6)
    count = fitted.scores_.shape[1]
    components = pd.DataFrame(reduction.scores_[:, :count]).rename(
        columns=lambda k: f"component_{k + 1}"
    )
    components.insert(0, "word", table["word"])

    # Without labels, the layers are compared with the clusters that all of them give together.
    labelled = "label" in table and table["label"].notna().any()
    against = "labels" if labelled else "clusters"
    classes = result["label" if labelled else "cluster"]
    known = classes.notna().to_numpy()
    scores = None
    if labelled:
        pair = classes[known].to_numpy(str), fitted.labels_[known]
        scores = {name: getattr(metrics, name)(*pair) for name in ("nmi", "ari", "accuracy")}
    layers = pd.DataFrame({"contribution": reduction.block_contributions_[:, 0]})
    layers.insert(0, "layer", layers.index + 1)
    for column, n_components in ("nmi", None), ("nmi_pca", count):
        found = cluster_layers(
            embeddings.layers,
            fitted.n_clusters_,
            n_components=n_components,
            random_state=fitted.random_state,
        )
        layers[column] = [metrics.nmi(classes[known], labels[known]) for labels in found]

    for name, frame in zip(_TABLES, (result, components, layers), strict=True):
        write_csv(frame, folder / name)
    if fitted.levels_ is not None:
        cuts = {f"cluster_of_{k}": fitted.cut(k).labels_ for k in fitted.levels_["rows"]}
        write_csv(fitted.levels_, folder / "levels.csv", "%.6f")
        write_csv(table[["word"]].assign(**cuts), folder / "hierarchy.csv")
    groups = classes.fillna("(no label)") if labelled else classes.map("cluster {}".format)
    curves = {"one layer": layers["nmi"], f"its {count} principal components": layers["nmi_pca"]}
    figures = (
        plots.nmi_by_layer(curves, scores["nmi"] if scores else None, against),
        plots.factor_map(reduction, list(table["word"]), groups),
        plots.top_words(reduction, list(table["word"]), groups),
        plots.layer_contributions(reduction, layers["nmi"], against),
    )
    for name, figure in zip(_FIGURES, figures, strict=True):
        figure.savefig(folder / name, dpi=120)

    summary = {
        "n_words": len(table),
        "n_labelled": int(known.sum()) if labelled else 0,
        "n_clusters": fitted.n_clusters_,
        "settings": fitted.get_params() | {"n_components": count},
        "scores": scores,
        "layers_compared_with": against,
        "clusters": [
            {
                "cluster": cluster,
                "size": len(members),
                "words": list(members.value_counts().index[:_MOST_WORDS_SHOWN]),
            }
            for cluster, members in result.groupby("cluster")["word"]
        ],
    }
    write_json(summary, folder / "summary.json")
    return summary
