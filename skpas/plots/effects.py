"""Plots of a fitted model's odds ratios and predicted probabilities."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skpas.exceptions import DataError
from skpas.plots import _axes
from skpas.plots._axes import FOREGROUND_COLOR, REFERENCE_COLOR, TEXT_STYLE, Legend
from skpas.plots._tables import (
    format_interval_suffix,
    format_row_names,
    get_columns_before,
    get_validated_frame,
    pivot_by_category,
)
from skpas.table import Table, format_interval, format_ratio

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINT_STYLE: dict[str, Any] = {"marker": "o", "ls": "", "ms": 6, "mec": FOREGROUND_COLOR, "mew": 0.6, "clip_on": False}
_MAX_AXIS_RATIO = 1e12  # A ratio above this, or below its reciprocal, is clipped and marked with an arrow.


def odds_ratios(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a forest plot on a log axis, with each odds ratio and its interval printed beside it.

    Parameters
    ----------
    fitted : model, Pipeline, search or Table
        A fitted model, or its ``summary()`` or ``contrasts()``. Thresholds, intercepts and SDs are omitted.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> ax = odds_ratios(OrdinalPAS("category ~ group").fit(datasets.load_steele_2017()))
    >>> ax.get_xscale(), ax.get_yticklabels()[0].get_text()
    ('log', 'group: experimental vs control')
    """
    table = fitted if isinstance(fitted, Table) else _unwrap_model(fitted).summary()
    names, ratios = _extract_odds_ratios(table)
    limits = _compute_log_limits(ratios)
    ax = _axes.prepare_row_axes(ax, names, 0.3, 0.7)
    ax.set(xscale="log", xlim=limits)
    ax.axvline(1, color=REFERENCE_COLOR, linewidth=0.8)
    clipped, rows, color = ratios.clip(*limits), np.arange(len(ratios)), _axes.make_palette(1)[0]
    ax.hlines(rows, clipped[:, 1], clipped[:, 2], color=color, linewidth=1.6)
    ax.plot(np.where(clipped[:, 0] == ratios[:, 0], clipped[:, 0], np.nan), rows, "s", color=color, markersize=6)
    for limit, arrow in zip(limits, "<>", strict=True):
        if len(clipped_rows := rows[(clipped == limit).any(axis=1)]):
            ax.plot([limit] * len(clipped_rows), clipped_rows, arrow, color=color, clip_on=False)
    ticks = _select_log_ticks(*limits)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks], **TEXT_STYLE)
    ax.set_xticks([], minor=True)
    measure = "Ratio of odds ratios" if table.metadata.get("ratio_of_odds_ratios") else "Odds ratio"
    measure += f" for {event}" if (event := table.metadata.get("event")) is not None else ""
    ax.set_xlabel(_axes.wrap_label(f"{measure}{format_interval_suffix(table)}, log scale", 56), **TEXT_STYLE)
    value_axis = ax.secondary_yaxis("right")
    value_labels = [format_interval(ratio, low, high, format_ratio) for ratio, low, high in ratios.tolist()]
    value_axis.set_yticks(rows, value_labels, **TEXT_STYLE)
    value_axis.tick_params(length=0, pad=8)
    value_axis.spines["right"].set_visible(False)
    return ax


def probabilities(fitted: Any, by: Any = None, at_least: int | str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each category's predicted probability, with its interval, at each value of `by`.

    Parameters
    ----------
    fitted : model, Pipeline, search or Table
        A fitted model, or its ``margins()``.
    by, at_least
        As for the model's ``margins``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> ax = probabilities(OrdinalPAS("category ~ group").fit(datasets.load_steele_2017()), by="group")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['A', 'B', 'C', 'D']
    """
    if isinstance(fitted, Table) and (by is not None or at_least is not None):
        message = "by and at_least must be None when fitted is a Table. Pass them to margins()."
        raise DataError(message, "invalid_parameter", parameter="at_least" if by is None else "by")
    table = fitted if isinstance(fitted, Table) else _unwrap_model(fitted).margins(by, at_least)
    frame = get_validated_frame(table, ("category", "estimate"), "a fitted model, or its margins()")
    groups, categories, (estimate, low, high) = pivot_by_category(frame, "estimate", "conf_low", "conf_high")
    n_categories, legend = len(categories), Legend(categories, "Category")
    ax = _axes.prepare_row_axes(ax, groups, 0.2 + 0.115 * n_categories, 0.6 + legend.height * (n_categories > 1))
    points = []
    for index, color in enumerate(_axes.get_category_colors(categories)):
        rows = np.arange(len(groups)) + (index - (n_categories - 1) / 2) / (n_categories + 1.5)
        ax.hlines(rows, low[:, index], high[:, index], color=FOREGROUND_COLOR, linewidth=0.9)
        points += ax.plot(estimate[:, index], rows, color=color, **_POINT_STYLE)
    for row in range(1, len(groups)):
        ax.axhline(row - 0.5, color="#dddddd", linewidth=0.8)
    for row in np.flatnonzero(np.isnan(estimate).all(axis=1)).tolist():
        ax.text(0.01, row, "no estimate", va="center", transform=ax.get_yaxis_transform(), **TEXT_STYLE)
    max_probability = np.fmax.reduce(np.fmax(high, estimate), None, initial=0.05)
    ax.set_xlim(0, 1 if n_categories > 1 else min(1.0, 1.1 * max_probability))
    suffix = format_interval_suffix(table) if np.isfinite(low).any() else ""
    title = f"Predicted {'probability' if n_categories > 1 else categories[0]}{suffix}"
    _axes.format_percent_axis(ax.xaxis, _axes.wrap_label(title, 56))
    if n_categories > 1:
        legend.add_to_axes(ax, points)
    return ax


def _unwrap_model(fitted: Any) -> Any:
    # Imported here because scikit-learn is slow to import, and plotting a Table does not need it.
    from skpas.estimators.pipeline import unwrap_inference_model

    return unwrap_inference_model(fitted)


def _extract_odds_ratios(table: Table) -> tuple[list[str], np.ndarray]:
    """Return the names of the rows that are odds ratios, and their estimates and limits, of shape (n_rows, 3)."""
    frame = get_validated_frame(table, ("logit", "odds_ratio"), "a fitted model, or its summary() or odds contrasts()")
    if "contrast" in frame:
        names = pd.Series(format_row_names(frame, get_columns_before(frame, "logit")), frame.index)
    else:
        is_coefficient = pd.Series(table.metadata.get("row_types", "coefficient"), frame.index) == "coefficient"
        names = pd.Series(table.metadata.get("row_labels", frame["term"]), frame.index)[is_coefficient]
        frame = frame[is_coefficient]
    if frame.empty:
        raise DataError("The model has no predictor, so it has no odds ratio. Add one to the formula.", "no_predictor")
    if frame["logit"].nunique() > 1:
        names = names.where(frame["logit"] == "all", names + " [" + frame["logit"].str.replace(" ", "\xa0") + "]")
    return names.tolist(), frame[["odds_ratio", "or_low", "or_high"]].to_numpy(dtype=float)


def _compute_log_limits(ratios: np.ndarray) -> tuple[float, float]:
    """Return axis limits that contain 1 and every ratio within `_MAX_AXIS_RATIO`."""
    log_ratios = np.log([0.8, 1.25, *ratios[(ratios > 1 / _MAX_AXIS_RATIO) & (ratios < _MAX_AXIS_RATIO)]])
    margin = 0.06 * np.ptp(log_ratios)
    return math.exp(log_ratios.min() - margin), math.exp(log_ratios.max() + margin)


def _select_log_ticks(low: float, high: float) -> list[float]:
    """Return round tick values between `low` and `high`, including 1, whose labels do not overlap."""
    decades = math.log10(high / low)
    if decades < 0.7:
        ticks = [0.25, 0.5, 0.8, 1, 1.25, 2, 4] if decades < 0.5 else [0.25, 0.5, 1, 2, 4]
    elif decades < 2.4:
        mantissas = (1, 2, 5) if decades < 1.6 else (1, 3)
        ticks = [mantissa * 10.0**exponent for exponent in range(-3, 4) for mantissa in mantissas]
    else:
        ticks = [10.0**exponent for exponent in range(-12, 13) if exponent % math.ceil(decades / 3.5) == 0]
    return [tick for tick in ticks if low <= tick <= high]
