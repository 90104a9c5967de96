"""The default display of a table: readable headings, rounded numbers, and intervals merged with their estimates."""

from collections.abc import Callable
from functools import partial
from math import isfinite

import pandas as pd

from skpas.table.formatting import MISSING_PLACEHOLDER, format_interval, format_number, format_p, format_ratio

_HEADINGS = {"std_error": "SE", "df": "df", "p_value": "p", "odds_ratio": "OR", "aic": "AIC", "bic": "BIC"}
_LIMIT_COLUMNS = {"estimate": ("conf_low", "conf_high"), "odds_ratio": ("or_low", "or_high")}
_FORMATTERS: dict[str, Callable[[float], str]] = {"p_value": format_p, "odds_ratio": format_ratio}


def build_default_display(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Return the headings and cells for a tidy frame, omitting statistic columns whose values are all missing."""
    columns = {str(name): column for name, column in frame.items()}
    limit_names = {name: pair for name, pair in _LIMIT_COLUMNS.items() if {name, *pair} <= columns.keys()}
    merged_names = {limit_name for pair in limit_names.values() for limit_name in pair}
    display: dict[str, list[str]] = {}
    for name, column in columns.items():
        is_statistic = name in {*_HEADINGS, "estimate", "statistic"}
        if name in merged_names or (is_statistic and len(column) and column.isna().all()):
            continue
        heading = _HEADINGS.get(name, name.replace("_", " ").capitalize() if name.islower() else name)
        limits = [columns[limit_name] for limit_name in limit_names.get(name, ())]
        if any(limit.notna().any() for limit in limits):
            heading += " (CI)"
            format_cell = partial(format_interval, format=_FORMATTERS.get(name, format_number))
            cells = list(map(format_cell, *map(_to_floats, [column, *limits])))
        elif column.dtype.kind == "f":
            values = _to_floats(column)
            cells = list(map(_FORMATTERS.get(name) or _select_formatter(values), values))
        else:
            cells = [
                MISSING_PLACEHOLDER if missing else str(value)
                for value, missing in zip(column, column.isna(), strict=True)
            ]
        display[make_unique_heading(heading, display)] = cells
    return display


def make_unique_heading(heading: str, display: dict[str, list[str]]) -> str:
    """Append spaces, which every format strips, until `heading` is not a key of `display`."""
    while heading in display:
        heading += " "
    return heading


def _to_floats(column: pd.Series) -> list[float]:
    return column.to_numpy(dtype=float, na_value=float("nan")).tolist()


def _select_formatter(values: list[float]) -> Callable[[float], str]:
    """Use no decimals for integers, and otherwise enough (2 to 7) for two significant digits of the largest value."""
    magnitudes = [abs(value) for value in values if isfinite(value)]
    if all(magnitude.is_integer() for magnitude in magnitudes):
        return partial(format_number, digits=0)
    return partial(format_number, digits=next((n for n in range(2, 8) if max(magnitudes) >= 10.0 ** (1 - n)), 2))
