"""Column names, headings and cells that several tables share."""

from collections.abc import Callable, Collection
from typing import Any

from skpas._model.results import FitResult
from skpas.inference.estimates import Columns
from skpas.summaries.method_notes import format_confidence_level
from skpas.table import format_interval, format_p, format_ratio


def prefix_conflicting_columns(columns: dict[str, Any], reserved_names: Collection[str]) -> dict[str, Any]:
    """Add the prefix ``by_`` to each predictor whose name is that of one of the table's result columns."""
    reserved_names = {*reserved_names, "category", "contrast"}
    return {f"by_{name}" if name in reserved_names else name: values for name, values in columns.items()}


def format_grid_value(value: object) -> str:
    """Return a level as text, or a number with at most 10 significant digits."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def get_interval_level(result: FitResult, level: float) -> float | None:
    """Return `level`, or None if the fit has no intervals or p-values."""
    return level if result.specification.supports_inference else None


def format_estimate_columns(
    data: Columns,
    heading: str,
    level: float | None,
    format_value: Callable[[float], str],
    names: tuple[str, str, str] = ("estimate", "conf_low", "conf_high"),
    include_p: bool = True,
) -> dict[str, list[str]]:
    """Return the display columns ``heading (95% CI)`` and ``p``, or only ``heading`` if `level` is None.

    `names` are the columns of `data` that hold the estimate and its lower and upper limits.
    """
    rows = zip(*(data[name].tolist() for name in names), strict=True)
    cells = [format_interval(estimate, low, high, format_value) for estimate, low, high in rows]
    if level is None:
        return {heading: cells}
    display = {f"{heading} ({format_confidence_level(level)} CI)": cells}
    return display | {"p": list(map(format_p, data["p_value"].tolist()))} if include_p else display


def format_odds_ratio_columns(data: Columns, level: float | None, heading: str = "OR") -> dict[str, list[str]]:
    """Return the display columns ``OR (95% CI)`` and ``p``, or only ``OR`` if `level` is None."""
    return format_estimate_columns(data, heading, level, format_ratio, ("odds_ratio", "or_low", "or_high"))
