"""Plots of the observed score frequencies."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from skpas.descriptive.frequencies import frequency_table
from skpas.exceptions import DataError
from skpas.plots import _axes
from skpas.plots._axes import TEXT_STYLE, Legend
from skpas.plots._tables import get_validated_frame, pivot_by_category
from skpas.scale import SCHEMES, SchemeLike
from skpas.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_SEGMENT_WIDTH = 0.07  # the proportion of a bar that a three-digit count label needs


def frequencies(
    frame: Any,
    column: str = "pas",
    by: str | Sequence[str] | None = None,
    scheme: SchemeLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a stacked bar of the scores in each group, darker for higher. Unobserved scores keep their colours.

    Parameters
    ----------
    frame : DataFrame or Table
        The swallows, or the result of `skpas.frequency_table`.
    column, by, scheme
        As for `skpas.frequency_table`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from skpas.datasets import load_steele_2017
    >>> ax = frequencies(load_steele_2017(), "category", by="group")
    >>> [text.get_text() for text in ax.get_yticklabels()]
    ['control (n = 80)', 'experimental (n = 80)']
    """
    table = _get_frequency_table(frame, column, by, scheme)
    groups, categories, (counts,) = pivot_by_category(table.to_frame(), "count")
    totals = counts.sum(axis=1)
    proportions = counts / totals[:, None]
    has_scores = table.metadata.get("is_pas") and tuple(categories) == SCHEMES["full"].labels
    legend = Legend(categories, "PAS" if has_scores else "Category")
    names = [f"{name} (n\xa0=\xa0{total:,.0f})" for name, total in zip(groups, totals, strict=True)]
    ax = _axes.prepare_row_axes(ax, names, 0.36, 0.6 + legend.height)
    bars = []
    for index, color in enumerate(_axes.get_category_colors(categories)):
        widths, offsets = proportions[:, index], proportions[:, :index].sum(axis=1)
        bars.append(ax.barh(range(len(groups)), widths, 0.72, offsets, color=color, edgecolor="white", lw=0.5))
        segments = zip((f"{count:.0f}" for count in counts[:, index]), widths, strict=True)
        labels = [label if width >= _MIN_SEGMENT_WIDTH * max(len(label), 2) / 3 else "" for label, width in segments]
        text_color = "black" if color[1] > 0.55 else "white"
        ax.bar_label(bars[-1], labels, label_type="center", color=text_color, fontsize=_axes.FONT_SIZE - 1)
    ax.set_xlim(0, 1)
    _axes.format_percent_axis(ax.xaxis, "Share of swallows")
    legend.add_to_axes(ax, bars)
    return ax


def cumulative_logits(
    frame: Any,
    column: str = "pas",
    by: str | Sequence[str] | None = None,
    scheme: SchemeLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's observed log odds of being above each cut. Under proportional odds the lines are parallel.

    Unobserved categories define no cut. Where a group has no swallow on one side of a cut, its log odds are
    infinite and it has no point.

    Parameters
    ----------
    frame : DataFrame or Table
        The swallows, or the result of `skpas.frequency_table`.
    column, by, scheme
        As for `skpas.frequency_table`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from skpas.datasets import load_steele_2017
    >>> ax = cumulative_logits(load_steele_2017(), "category", by="group")
    >>> ax.lines[0].get_ydata().round(2)
    array([ 0.05, -1.31, -2.07])
    """
    table = _get_frequency_table(frame, column, by, scheme)
    groups, categories, (counts,) = pivot_by_category(table.to_frame(), "count")
    observed_indices = np.flatnonzero(counts.sum(axis=0))
    if len(observed_indices) < 2:
        message = "Every swallow is in one category, so there is no cut to draw. Pass a scheme that separates them."
        raise DataError(message, "single_category", column=column)
    below = counts[:, observed_indices].cumsum(axis=1)[:, :-1]
    above = counts.sum(axis=1, keepdims=True) - below
    logits = np.log(np.where(above > 0, above, np.nan) / np.where(below > 0, below, np.nan))
    names = [name + " (no finite odds)" * bool(np.isnan(row).all()) for name, row in zip(groups, logits, strict=True)]
    cuts = [f"{categories[lower]} | {categories[upper]}" for lower, upper in pairwise(observed_indices)]
    cut_labels, legend = [_axes.wrap_label(cut, 70 // len(observed_indices)) for cut in cuts], Legend(names, width=84)
    ax = _axes.prepare_axes(ax, 2.8 + legend.height + _axes.measure_height(cut_labels))
    lines = [ax.plot(row, **style)[0] for row, style in zip(logits, _axes.make_line_styles(len(groups)), strict=True)]
    ax.set_xticks(range(len(cuts)), cut_labels, **TEXT_STYLE)
    ax.set_xlim(-0.4, len(cuts) - 0.6)
    ax.set_xlabel("Cut between categories", **TEXT_STYLE)
    ax.set_ylabel("Log odds of being above the cut", **TEXT_STYLE)
    legend.add_to_axes(ax, lines, handle_length=2.6)
    return ax


def _get_frequency_table(frame: Any, column: str, by: Sequence[str] | None, scheme: SchemeLike | None) -> Table:
    if not isinstance(frame, Table):
        frame = frequency_table(frame, column, by, scheme, participant=False)  # These plots draw no interval.
    elif by is not None or scheme is not None:
        message = "by and scheme must be None when frame is a Table. Pass them to frequency_table()."
        raise DataError(message, "invalid_parameter", parameter="scheme" if by is None else "by")
    get_validated_frame(frame, ("category", "count"), "a DataFrame, or the result of frequency_table")
    return frame
