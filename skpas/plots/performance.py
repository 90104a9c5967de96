"""Plots of calibration, net benefit and statistical power."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skpas.exceptions import DataError
from skpas.plots import _axes
from skpas.plots._axes import FOREGROUND_COLOR, REFERENCE_COLOR, TEXT_STYLE, Legend
from skpas.plots._tables import format_interval_suffix, format_row_names, get_validated_frame
from skpas.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RISK_AXIS_TITLES = {
    "cross-validation": "Predicted risk, out of fold",
    "holdout": "Predicted risk, in held-out groups",
}
_BAND_STYLE: dict[str, Any] = {"alpha": 0.22, "linewidth": 0}


def calibration(validation: Table, bins: int = 10, *, ax: Axes | None = None) -> Axes:
    """Draw the observed proportion of events against the predicted risk: in quantile bins, and as a smooth curve.

    The curve has a pointwise confidence band. After ``cv="bootstrap"`` it is corrected for optimism, and the bins,
    which are labelled as apparent, are not.

    Parameters
    ----------
    validation : Table
        The result of `skpas.validate`.
    bins : int
        The number of bins. Tied risks stay in one bin, so there may be fewer.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets, validate
    >>> model = OrdinalPAS("pas ~ consistency + age", scheme="three-level")
    >>> calibration(validate(model, datasets.make_swallows(), random_state=0)).get_xlabel()
    'Predicted risk, out of fold'
    """
    from sklearn.calibration import calibration_curve

    result = _check_validation(validation)
    if not (isinstance(bins, int) and 1 < bins <= 100):
        raise DataError(f"bins must be an integer from 2 to 100, got {bins!r}.", "invalid_parameter", parameter="bins")
    risks, curve_table = result.risks, result.compute_calibration_curve()
    observed, predicted = calibration_curve(risks["event"].astype(int), risks["risk"], n_bins=bins, strategy="quantile")
    curve, kind = curve_table.to_frame(), validation.metadata["validation"]
    bin_label = f"{validation.metadata['n_swallows']:,} swallows in {len(observed)} groups"
    bin_label += ", apparent" if kind == "bootstrap" else ""
    legend = Legend([bin_label, _format_curve_label("Smooth curve", curve_table), "Perfect calibration"], width=58)
    ax = _axes.prepare_axes(ax, 4.0 + legend.height)
    point_style: dict[str, Any] = _axes.make_line_styles(1)[0] | {"ls": "", "color": FOREGROUND_COLOR}
    points = ax.plot(predicted, observed, **point_style, clip_on=False, zorder=3)
    line = _draw_curve(ax, curve["risk"], curve)
    limits = (0, min(1.0, 1.1 * np.nanmax([*predicted, *observed, *curve["risk"], *curve["estimate"], 0.01])))
    diagonal = ax.plot(limits, limits, "--", color=REFERENCE_COLOR, linewidth=1)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    _axes.format_percent_axis(ax.xaxis, _RISK_AXIS_TITLES.get(kind, "Predicted risk"))
    _axes.format_percent_axis(ax.yaxis, "Observed share with the event")
    legend.add_to_axes(ax, [*points, line, *diagonal], handle_length=2)
    return ax


def decision_curve(validation: Table, thresholds: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the net benefit of treating swallows whose risk reaches each threshold, against treating all or none.

    Parameters
    ----------
    validation : Table
        The result of `skpas.validate`, or of its ``compute_net_benefit()``.
    thresholds : array-like, optional
        The risks at which to compute it. By default, the plot ends where the model treats no swallow.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets, validate
    >>> model = OrdinalPAS("pas ~ consistency + age", scheme="three-level")
    >>> decision_curve(validate(model, datasets.make_swallows(), random_state=0)).get_ylabel()
    'Net benefit'
    """
    table, max_threshold = validation, 1.0
    if thresholds is not None or hasattr(validation, "risks"):
        result = _check_validation(validation)
        table = result.compute_net_benefit(thresholds)
        max_threshold = max(0.1, 1.1 * result.risks["risk"].max()) if thresholds is None else 1.0
    frame = get_validated_frame(table, ("threshold", "estimate", "treat_all"), "the result of skpas.validate")
    frame = frame[frame["threshold"] <= max_threshold].sort_values("threshold")
    legend = Legend([_format_curve_label("Model", table), "Treat all", "Treat none"], width=100)
    ax = _axes.prepare_axes(ax, 3.4 + legend.height)
    model_line = _draw_curve(ax, frame["threshold"], frame)
    all_line = ax.plot(frame["threshold"], frame["treat_all"], "--", color=FOREGROUND_COLOR, linewidth=1)[0]
    none_line = ax.axhline(0, color=REFERENCE_COLOR, linewidth=1, zorder=1)
    max_benefit = np.nanmax(frame[["estimate", "conf_high", "treat_all"]].to_numpy(), initial=0.01)
    ax.set(xlim=(0, frame["threshold"].max()), ylim=(-0.25 * max_benefit, 1.05 * max_benefit))
    _axes.format_percent_axis(ax.xaxis, "Threshold risk")
    ax.set_ylabel("Net benefit", **TEXT_STYLE)
    legend.add_to_axes(ax, [model_line, all_line, none_line], handle_length=2)
    return ax


def _check_validation(validation: object) -> Any:
    if not isinstance(getattr(validation, "risks", None), pd.DataFrame):
        raise DataError("validation has no predicted risks. Pass the result of skpas.validate.", "unsupported_table")
    return validation


def _format_curve_label(name: str, table: Table) -> str:
    correction = ", corrected for optimism" if table.metadata.get("validation") == "bootstrap" else ""
    return f"{name}{correction}{format_interval_suffix(table)}"


def _draw_curve(ax: Axes, x: pd.Series, frame: pd.DataFrame) -> Any:
    """Draw the estimates of `frame` against `x` inside their confidence band, and return the line."""
    color = _axes.make_palette(1)[0]
    ax.fill_between(x, frame["conf_low"], frame["conf_high"], color=color, **_BAND_STYLE)
    return ax.plot(x, frame["estimate"], color=color, linewidth=1.6)[0]


def power(table: Table, target: float | None = 0.8, *, ax: Axes | None = None) -> Axes:
    """Draw power against participants, with Monte Carlo intervals: a line for each scheme, analysis and odds ratio.

    Parameters
    ----------
    table : Table
        The result of `skpas.power`.
    target : float or None
        The power at which to draw a reference line.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> columns = {"participants": [20, 40], "scheme": "unsafe", "analysis": "all swallows", "n_failed": 0}
    >>> example = Table(columns | {"estimate": [0.5, 0.8], "conf_low": [0.4, 0.7], "conf_high": [0.6, 0.9]})
    >>> power(example).get_ylabel()
    'Power'
    """
    required_columns = ("participants", "scheme", "analysis", "estimate", "conf_low", "conf_high", "n_failed")
    frame = get_validated_frame(table, required_columns, "the result of skpas.power").reset_index(drop=True)
    if target is not None and not 0 < target < 1:
        raise DataError(f"target must be in (0, 1) or None, got {target!r}.", "invalid_parameter", parameter="target")
    key_columns = ["scheme", "analysis"]
    if "odds_ratio" in frame and frame["odds_ratio"].nunique() > 1:
        frame = frame.rename(columns={"odds_ratio": "OR"})
        key_columns.append("OR")
    curves = frame.groupby(pd.Series(format_row_names(frame, key_columns)), sort=False)
    failure_counts = curves["n_failed"].sum().astype(int).items()
    legend = Legend([f"{name} ({count:,} not fitted)" if count else name for name, count in failure_counts], width=84)
    ax = _axes.prepare_axes(ax, 3.2 + legend.height)
    lines = []
    for (_, rows), style in zip(curves, _axes.make_line_styles(len(curves)), strict=True):
        rows = rows.sort_values("participants")
        lines += ax.plot(rows["participants"], rows["estimate"], **style, clip_on=False)
        ax.vlines(rows["participants"], rows["conf_low"], rows["conf_high"], color=style["color"], linewidth=1)
    if target is not None:
        ax.axhline(target, color=REFERENCE_COLOR, linewidth=0.8, zorder=1)
    ax.set_ylim(0, 1)
    ax.locator_params("x", integer=True, steps=[1, 2, 5, 10])
    ax.set_xlabel("Participants", **TEXT_STYLE)
    _axes.format_percent_axis(ax.yaxis, "Power")
    legend.add_to_axes(ax, lines, handle_length=2.6)
    return ax
