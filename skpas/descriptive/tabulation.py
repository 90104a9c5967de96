"""Encoding of a frame's columns as integer codes, and their contingency tables."""

from collections.abc import Collection, Iterable
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._data.encoding import (
    MISSING,
    EncodedColumn,
    check_level_spellings,
    factorize_nonblank_values,
    parse_number,
    remap_codes,
)
from skpas._data.frames import Frame, quote_name
from skpas._data.missing import find_complete_rows
from skpas._data.missing_codes import NO_MISSING_CODES_KEY, check_no_missing_codes, get_checked_columns
from skpas._data.outcomes import encode_outcome
from skpas._data.participants import Participants
from skpas._data.scales import is_score_name
from skpas._diagnostics import Diagnostic, to_diagnostic
from skpas._utils.text import format_level
from skpas.descriptive.participants import get_code_columns, select_participant_rows, take_rows
from skpas.exceptions import DataError
from skpas.scale import SCHEMES, SchemeLike, format_score_ranges, format_value_counts, to_scheme


def format_levels(column: EncodedColumn) -> list[str]:
    return list(map(format_level, column.unique_values))


def is_pas_outcome(outcome: EncodedColumn) -> bool:
    """Return whether an outcome is known to be the PAS. Numbers from 1 to 8 in a column such as ``fois`` are not."""
    return is_score_name(outcome.column_name) if outcome.column_name else outcome.scheme is not None


def describe_categories(outcome: EncodedColumn) -> str:
    """Name an outcome's categories, least severe first."""
    if outcome.scheme is None:
        return ", ".join(format_levels(outcome))
    if outcome.scheme == SCHEMES["full"]:
        return "PAS 1 to 8" if is_pas_outcome(outcome) else "1 to 8"
    categories = zip(outcome.scheme.labels, map(format_score_ranges, outcome.scheme.groups), strict=True)
    return "PAS " + " | ".join(label if label == scores else f"{label} = {scores}" for label, scores in categories)


def encode_outcome_column(
    frame: Frame, column: str, scheme: SchemeLike | None, require_order: bool = True
) -> EncodedColumn:
    """Encode the outcome on its whole scale, with the scheme that a `PASRecoder` recorded, if any."""
    values, recorded = frame.get_column(column), frame.recorded_schemes.get(str(column))
    if recorded is not None and isinstance(values, pd.Categorical) and tuple(values.categories) == recorded.labels:
        if scheme is not None and to_scheme(scheme) != recorded:
            message = (
                f"Column {column!r} is already recoded with the scheme {recorded.name!r}, which conflicts with "
                f"{to_scheme(scheme).name!r}. Omit the scheme, or pass the raw scores."
            )
            raise DataError(message, "conflicting_schemes", column=column)
        scheme = recorded
    outcome = encode_outcome(f"Column {column!r}", values, scheme, require_order=require_order)
    is_declared = scheme is None and isinstance(values, pd.Categorical) and values.ordered
    if is_declared and not require_order and outcome.scheme == SCHEMES["full"] and not is_score_name(str(column)):
        return encode_factor_column(frame, column)  # Another scale, whose numbers happen to be valid PAS scores.
    is_inferred = scheme is None and outcome.scheme in (None, SCHEMES["full"])
    return outcome._replace(column_name=str(column)) if is_inferred else outcome


def encode_factor_column(frame: Frame, column: str, check_spelling: bool = True) -> EncodedColumn:
    """Encode a grouping column: a categorical in the order of its categories, any other in sorted order."""
    values = frame.get_column(column)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufb":
        codes, numbers = factorize_sorted(values)
        return EncodedColumn(column, codes, numbers.tolist())
    is_temporal = isinstance(values, np.ndarray) and values.dtype.kind in "mM"
    codes, unique_values = factorize_nonblank_values(pd.array(values) if is_temporal else values)
    if check_spelling:
        check_level_spellings(f"Column {column!r}", codes, unique_values)
    if isinstance(values, pd.Categorical):
        return EncodedColumn(column, codes.astype(np.intp), unique_values)
    try:
        levels = sorted(unique_values)
    except TypeError:
        levels = sorted(unique_values, key=format_level)
        if ambiguous_labels := [first for first, second in pairwise(map(format_level, levels)) if first == second]:
            message = (
                f"Column {column!r} holds {ambiguous_labels[0]} both as a number and as text, which would split one "
                "group in two. Convert the column to one type, for example with .astype(str)."
            )
            raise DataError(message, "mixed_level_types", column=column) from None
    return EncodedColumn(column, remap_codes(codes, unique_values, levels), levels)


def encode_ordered_column(frame: Frame, column: str) -> np.ndarray:
    """Return codes that ascend with a column of numbers, dates or ordered categories, or are `MISSING`."""
    values = frame.get_column(column)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufb":
        check_missing_codes(frame, column, values)
        return factorize_sorted(values)[0]
    if values.dtype.kind in "mM" or (isinstance(values, pd.Categorical) and values.ordered):
        return encode_factor_column(frame, column).codes
    codes, unique_values = factorize_nonblank_values(values)
    numbers = list(map(parse_number, unique_values))
    invalid_indices = [index for index, number in enumerate(numbers) if number is None]
    if invalid_indices and (invalid_values := format_value_counts(codes, unique_values, invalid_indices)):
        message = (
            f"Column {column!r} holds values that are not numbers: {invalid_values}. Correct them, set them to NaN, or "
            "declare their order with pandas.Categorical(..., categories=[...], ordered=True)."
        )
        raise DataError(message, "non_numeric_value", column=column)
    row_numbers = np.array([*numbers, None], dtype=float)[codes]
    check_missing_codes(frame, column, row_numbers)
    return factorize_sorted(row_numbers)[0]


def check_missing_codes(frame: Frame, column: str, numbers: np.ndarray) -> None:
    """Raise an error if a column's `numbers` hold a missing-value code, unless the frame declares that it has none."""
    if column in get_checked_columns(frame):
        return
    try:
        check_no_missing_codes(column, quote_name(column), numbers)
    except DataError as error:
        diagnostic = to_diagnostic(error)
        hint = f"Set it to NaN; or, if the value is real, set frame.attrs[{NO_MISSING_CODES_KEY!r}] = [{column!r}]."
        raise DataError(diagnostic.message, error.code, hint, diagnostic.cli_hint, **diagnostic.fields) from None


def factorize_sorted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes and ascending levels. Integers in a short range, such as identifiers, take a counting sort."""
    if values.dtype.kind == "i" and len(values) and values.min() >= 0 and values.max() <= 4 * len(values):
        is_used = np.bincount(values) > 0
        codes = values.astype(np.intp, copy=False) if is_used.all() else (is_used.cumsum() - 1).take(values)
        return codes, is_used.nonzero()[0]
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) and levels[-1] != levels[-1]:
        levels, codes = levels[:-1], np.where(np.isnan(values), MISSING, codes)
    return codes, levels


def parse_column_names(by: str | Iterable[str] | None, outcome: str) -> list[str]:
    """Return the grouping columns as a list. Each must differ from the others and from `outcome`."""
    names = [] if by is None else [str(by)] if isinstance(by, str | Real) else list(map(str, by))
    if duplicates := [name for index, name in enumerate(names) if name in (str(outcome), *names[:index])]:
        message = f"Column {duplicates[0]!r} is named twice. Pass a different column for each parameter."
        raise DataError(message, "repeated_column_argument", column=duplicates[0])
    return names


def count_code_pairs(row_codes: np.ndarray, column_codes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the contingency table of two arrays of non-negative codes."""
    cell_codes = np.multiply(row_codes, shape[1], dtype=np.intp)
    cell_codes += column_codes
    return np.bincount(cell_codes, minlength=shape[0] * shape[1]).reshape(shape)


def merge_equal_rows(rows: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, sorted, and the sum of each one's `weights`, or else its count."""
    rows = rows[order := np.lexsort(rows.T)]
    start_indices = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    weights = np.ones_like(order) if weights is None else weights[order]
    return rows[start_indices], np.add.reduceat(weights, start_indices)


def combine_codes(factors: Iterable[EncodedColumn], row_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the selected rows' codes for the observed combinations of `factors`, in order, and one row of each."""
    group_codes, group_count = np.zeros(len(row_indices), dtype=np.intp), 1
    for factor in factors:
        group_codes *= len(factor.unique_values)
        group_codes += take_rows(factor.codes, row_indices)
        group_codes, levels = factorize_sorted(group_codes)
        group_count = len(levels)
    key_rows = np.empty(group_count, dtype=np.intp)
    key_rows[group_codes] = row_indices
    return group_codes, key_rows


def check_result_names(by: Iterable[str], result_names: Collection[str]) -> None:
    """Raise an error if a grouping column would overwrite a column of the result."""
    if conflicts := [name for name in by if name in result_names]:
        message = f"Column {conflicts[0]!r} in `by` has the name of a result column. Rename it."
        raise DataError(message, "reserved_column_name", column=conflicts[0])


def format_keys(values: Any) -> list[str]:
    """Return the labels of a grouping column's values, with dates in ISO format."""
    return list(map(format_level, (pd.Index(values).astype(str) if values.dtype.kind in "mM" else values).tolist()))


class GroupedCounts(NamedTuple):
    """An outcome's counts, ``(groups, categories)``, for the observed combinations of grouping columns, in order.

    `key_rows` has one row of the frame for each group. `outcome`, `group_codes` and `participants` describe the
    complete rows.
    """

    outcome: EncodedColumn
    counts: np.ndarray
    key_rows: np.ndarray
    notes: list[Diagnostic]
    group_codes: np.ndarray
    participants: Participants | None


def count_by_group(
    frame: Frame,
    column: str,
    by: list[str],
    scheme: SchemeLike | None,
    require_order: bool = True,
    participants: Participants | None = None,
) -> GroupedCounts:
    """Tabulate an outcome by the grouping columns."""
    outcome = encode_outcome_column(frame, column, scheme, require_order)
    factors = [encode_factor_column(frame, name) for name in by]
    codes = {column: outcome.codes} | {factor.name: factor.codes for factor in factors}
    is_complete, notes = find_complete_rows(codes | get_code_columns(participants))
    row_indices = np.flatnonzero(is_complete)
    group_codes, key_rows = combine_codes(factors, row_indices)
    outcome = outcome._replace(codes=take_rows(outcome.codes, row_indices))
    counts = count_code_pairs(group_codes, outcome.codes, (len(key_rows), len(outcome.unique_values)))
    participants = select_participant_rows(participants, row_indices)
    return GroupedCounts(outcome, counts, key_rows, notes, group_codes, participants)
