"""Extraction of plot data from the tidy frame of a `Table`."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from skpas._utils.text import format_level
from skpas.exceptions import DataError
from skpas.table import Table


def get_validated_frame(table: object, required_columns: Collection[str], expected: str) -> pd.DataFrame:
    """Return the tidy frame of `table`. If it lacks `required_columns`, raise an error that asks for `expected`."""
    if isinstance(table, Table) and set(required_columns) <= set(frame := table.to_frame()):
        return frame
    actual = f"the table {table.title!r}" if isinstance(table, Table) else type(table).__name__
    raise DataError(f"This plot cannot draw {actual}. Pass {expected}.", "unsupported_table")


def get_columns_before(frame: pd.DataFrame, name: str) -> list[str]:
    """Return the columns to the left of `name`. In a tidy frame, the key columns precede the results."""
    return list(frame.columns[: frame.columns.get_loc(name)])


def format_interval_suffix(table: Table) -> str:
    """Return a suffix such as ``" (95% CI)"``, or an empty string if the table has no confidence level."""
    level = table.metadata.get("confidence_level")
    return f" ({100 * level:g}% CI)" if level else ""


def format_row_names(frame: pd.DataFrame, key_columns: Sequence[str]) -> list[str]:
    """Name each row by its values in `key_columns`. A number or a boolean is prefixed with its column's name."""
    columns = [
        [value if isinstance(value, str) else f"{name} = {format_level(value)}" for value in frame[name].tolist()]
        for name in key_columns
    ]
    separator = "; " if any("," in text for column in columns for text in column) else ", "
    return [separator.join(row) for row in zip(*columns, strict=True)] or ["All swallows"] * len(frame)


def pivot_by_category(frame: pd.DataFrame, *columns: str) -> tuple[list[str], list[str], list[np.ndarray]]:
    """Reshape a frame that has one row per group and category, with the category varying fastest.

    Returns
    -------
    groups, categories : list of str
    arrays : list of ndarray of shape (n_groups, n_categories)
        One for each of `columns`.
    """
    categories = list(map(format_level, dict.fromkeys(frame["category"].tolist())))
    groups = format_row_names(frame.iloc[:: len(categories)], get_columns_before(frame, "category"))
    return groups, categories, [frame[name].to_numpy(dtype=float).reshape(len(groups), -1) for name in columns]
