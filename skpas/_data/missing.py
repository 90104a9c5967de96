"""Detection of missing values, and the complete-case filter."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count, format_list
from skpas.exceptions import DataError, DroppedRowsWarning, warn


class RowError(NamedTuple):
    """A boolean mask of unusable rows, and a clause that gives the cause.

    `cause` has no row count, so that equal causes of several folds can be merged. `detail` depends on the fit.
    """

    row_mask: np.ndarray
    cause: str
    detail: str = ""

    def format_message(self) -> str:
        return f"{self.cause} ({format_count(self.row_mask.sum(), 'row')}{self.detail and '; '}{self.detail})"


def get_missing_mask(encoded_values: np.ndarray) -> np.ndarray | None:
    """Return the mask of NaN floats or of negative integer codes, or None if there are none."""
    if encoded_values.dtype.kind == "f":
        return np.isnan(encoded_values) if math.isnan(encoded_values.min(initial=0)) else None
    return encoded_values < 0 if encoded_values.min(initial=0) < 0 else None


def find_complete_rows(
    columns: Mapping[str, np.ndarray], unit: str = "row", cells_per_row: int = 1, predictors: Collection[str] = ()
) -> tuple[np.ndarray, list[Diagnostic]]:
    """Apply the complete-case filter, with a `DroppedRowsWarning` if any row is incomplete.

    Parameters
    ----------
    columns : dict of str to ndarray of shape (n_rows * cells_per_row,)
        Floats or integer codes by column name. At least one is required.
    unit : str
        The noun for a row in messages.
    cells_per_row : int
        The number of entries that each row of the caller's frame has after the expansion of count columns.
    predictors : collection of str
        The columns that the caller could impute or omit, which the response and the identifiers are not.

    Returns
    -------
    is_complete : ndarray of bool
    diagnostics : list of Diagnostic
        One ``dropped_rows`` note with the warning's message, or none.

    Raises
    ------
    DataError
        If no row is complete.
    """
    n_cells = len(next(iter(columns.values())))
    if not n_cells:
        raise DataError(f"The data have no {unit}s. Check the filter or the file that produced them.", "empty_data")
    masks = {name: mask for name, values in columns.items() if (mask := get_missing_mask(values)) is not None}
    if not masks:
        return np.ones(n_cells, dtype=bool), []
    is_incomplete = np.logical_or.reduce(list(masks.values()))
    counts = ", ".join(f"{name}: {np.count_nonzero(mask) // cells_per_row:,}" for name, mask in masks.items())
    optional_columns = format_list(repr(name) for name in masks if name in predictors)
    if is_incomplete.all():
        message = f"Every {unit} has a missing value ({counts})."
        hint = "Fill in or omit the column with the most." if optional_columns else "Check how they were read."
        raise DataError(message, "no_complete_rows", hint, columns=list(masks))
    n_dropped, total = np.count_nonzero(is_incomplete) // cells_per_row, format_count(n_cells // cells_per_row, unit)
    message = f"{n_dropped:,} of {total} were left out for missing values ({counts})."
    note = Diagnostic(message, "dropped_rows", columns=list(masks), n_dropped=n_dropped)
    hint = optional_columns and f"To keep more rows, omit {optional_columns}"
    cli_hint, hint = hint and f"{hint}.", hint and f"{hint}, or use skpas.MultipleImputation(model)."
    warn(note.with_changes(hint=hint, cli_hint=cli_hint), DroppedRowsWarning)
    return ~is_incomplete, [note]


def find_usable_rows(row_errors: list[RowError], n_rows: int, purpose: str) -> np.ndarray:
    """Return the mask of rows without an error, and warn that the others are excluded from `purpose`."""
    if not row_errors:
        return np.ones(n_rows, dtype=bool)
    is_invalid = np.logical_or.reduce([error.row_mask for error in row_errors])
    n_dropped, causes = np.count_nonzero(is_invalid), "; ".join(map(RowError.format_message, row_errors))
    message = f"{n_dropped} of {n_rows} rows were left out of {purpose}: {causes}."
    warn(Diagnostic(message, "dropped_rows", n_dropped=n_dropped), DroppedRowsWarning)
    return ~is_invalid
