"""Figures that explain a clustering of words."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

_MOST_IN_LEGEND = 20
_LONGEST_TEXT = 30


def nmi_by_layer(
    curves: Mapping[str, Sequence[float]], all_layers: float | None = None, against: str = "labels"
) -> Figure:
    """Each layer's NMI, one curve for each way to cluster it, and a line for all layers at once.

    Examples
    --------
    >>> len(nmi_by_layer({"raw": [0.2, 0.5], "PCA": [0.3, 0.5]}, 0.6).axes[0].lines)
    3
    """
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, values in curves.items():
        axes.plot(np.arange(1, len(values) + 1), values, "o-", markersize=4, label=name)
    if all_layers is not None:
        axes.axhline(all_layers, color="black", linestyle="--", label="all layers at once")
    axes.set(xlabel="Layer", ylabel=f"NMI with the {against}", ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def factor_map(reduction: Any, words: Sequence[str], groups: Sequence[Any]) -> Figure:
    """The words on a fitted reduction's first two components, with some outer ones named.

    Examples
    --------
    >>> from lbmx.multiway import MFA
    >>> fitted = MFA(2).fit(np.random.default_rng(0).normal(size=(4, 2, 3)))
    >>> factor_map(fitted, ["arm", "leg", "oak", "elm"], [0, 0, 1, 1]).axes[0].get_xlabel()[:11]
    'Component 1'
    """
    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    points = np.zeros((len(words), 2))
    points[:, : reduction.scores_.shape[1]] = reduction.scores_[:, :2]
    axes.scatter(
        points[:, 0], points[:, 1], c=_colour(figure, groups), s=14, alpha=0.75, linewidths=0
    )
    shares = reduction.explained_variance_ratio_
    for k, name in enumerate((axes.set_xlabel, axes.set_ylabel)[: len(shares)]):
        name(f"Component {k + 1} ({shares[k]:.1%})")
    # One name to a cell of a coarse grid keeps the names off each other.
    places = points / np.maximum(np.ptp(points, axis=0), 1e-30) * (6, 9)
    cells = np.round(places)
    centred = np.abs(places - cells).sum(1)
    for i in {tuple(cells[i]): i for i in np.argsort(-centred)}.values():
        axes.annotate(_text(words[i]), points[i], ha="center", fontsize=7, parse_math=False)
    return figure


def top_words(
    reduction: Any, words: Sequence[str], groups: Sequence[Any], count: int = 20
) -> Figure:
    """The words that contribute most to each of a fitted reduction's first three components.

    Examples
    --------
    >>> from lbmx.multiway import MFA
    >>> fitted = MFA(2).fit(np.random.default_rng(0).normal(size=(4, 2, 3)))
    >>> len(top_words(fitted, ["arm", "leg", "oak", "elm"], [0, 0, 1, 1]).axes)
    2
    """
    contributions = 100 * reduction.row_contributions_[:, :3].T
    figure = Figure((1.5 + 3 * len(contributions), 4.8), layout="constrained")
    colours = _colour(figure, groups)
    panels = figure.subplots(1, len(contributions), squeeze=False)[0]
    for k, (axes, shares) in enumerate(zip(panels, contributions, strict=True)):
        top = np.argsort(-shares, kind="stable")[:count]
        axes.barh(range(len(top)), shares[top], color=colours[top])
        axes.set_yticks(range(len(top)), [_text(words[i]) for i in top], parse_math=False)
        axes.set(title=f"Component {k + 1}", xlabel="Contribution (%)")
        axes.invert_yaxis()
    return figure


def layer_contributions(
    reduction: Any, nmi: Sequence[float] | None = None, against: str = "labels"
) -> Figure:
    """Each layer's contribution to a fitted reduction's first component, beside its own NMI.

    Examples
    --------
    >>> from lbmx.multiway import MFA
    >>> fitted = MFA(2).fit(np.random.default_rng(0).normal(size=(4, 2, 3)))
    >>> round(sum(bar.get_height() for bar in layer_contributions(fitted).axes[0].patches))
    100
    """
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    shares = 100 * reduction.block_contributions_[:, 0].astype(float)
    layers = np.arange(1, len(shares) + 1)
    axes.bar(layers, shares, color="lightsteelblue")
    axes.set(xlabel="Layer", ylabel="Contribution to component 1 (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if nmi is not None:
        twin: Axes = axes.twinx()
        twin.plot(layers, nmi, "o-", color="firebrick", markersize=4)
        twin.set_ylabel(f"NMI of the layer with the {against}", color="firebrick")
        twin.set_ylim(0, 1.02)
    return figure


def _colour(figure: Figure, groups: Sequence[Any]) -> np.ndarray:
    """Each item's colour. Adds the legend to `figure`."""
    names, codes = np.unique(np.asarray(groups), return_inverse=True)
    palette = mpl.colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = palette(np.arange(len(names)) % palette.N)
    if len(names) <= _MOST_IN_LEGEND:
        patches = [Patch(color=colour) for colour in colours]
        legend = figure.legend(patches, [""] * len(names), loc="outside right upper", frameon=False)
        # Set afterwards, since a legend drops names that start with an underscore.
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=_text(name), parse_math=False)
    return colours[codes]


def _text(value: Any) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
