"""`reshape_scores`: conversion of a table with several score columns to one row for each score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.encoding import is_blank
from skpas._data.frames import Frame
from skpas._data.identifiers import is_identifier_name, is_participant_name
from skpas._data.participants import find_participant_columns
from skpas._data.scales import is_score_name
from skpas._data.wide_patterns import SCORE_COLUMN, WidePattern
from skpas._utils.text import format_count, format_list
from skpas.exceptions import DataError
from skpas.io.read_log import ReadLog

GENERATED_IDENTIFIER = "id"


def reshape_scores(wide: Any, pattern: str, participant: str | Sequence[str] | bool | None = None) -> pd.DataFrame:
    """Convert a table with one row for each participant to one row for each score.

    Parameters
    ----------
    wide : pandas or polars DataFrame
        Each named level of a pandas index becomes a column.
    pattern : str
        The name of a score column, with each part that varies replaced by a field in braces. Letter case is ignored. A
        field can list its values, as in ``{time:pre|post}``, which names with no separator need.
    participant : str, list of str or False, optional
        The column or columns that identify participants. By default, if no column or field does, the rows are numbered
        from 1 in a new column ``id``. False adds no column.

    Returns
    -------
    pandas.DataFrame
        One row for each non-empty score, by participant: the other columns, a categorical for each field with its
        levels in the order of the columns, and ``pas``.

    Raises
    ------
    DataError
        If `pattern` matches no column or splits a name in two ways, or a new column's name is in use.

    Examples
    --------
    >>> import pandas as pd
    >>> wide = pd.DataFrame({"age": [71, 64], "PAS_pre": [8, 3], "PAS_post": [2, None]})
    >>> reshape_scores(wide, "PAS_{time}")
       id  age  time  pas
    0   1   71   pre    8
    1   1   71  post    2
    2   2   64   pre    3
    """
    frame, parsed_pattern, log = Frame(wide), WidePattern(pattern), ReadLog()
    if not (matches := parsed_pattern.match_columns(frame.names)):
        raise parsed_pattern.make_unmatched_error(frame.names)
    other_names = [*frame.index_names, *(name for index, name in enumerate(frame.names) if index not in matches)]
    others = Frame(frame.to_pandas(other_names) if other_names else pd.DataFrame(index=range(len(frame))))
    if participant is not None and participant is not False:
        for name in participant if isinstance(participant, list | tuple) else [participant]:
            others.get_column(str(name))  # Raises for an unknown column.
    scores = _concatenate_scores([frame.get_column(frame.names[index]) for index in matches])
    adds_identifier = participant is None and not find_participant_names(others.data)
    long = stack_scores(others.data, scores, parsed_pattern, list(matches.values()), adds_identifier, log)
    if frame.is_pandas and wide.attrs:
        long.attrs = wide.attrs | {"notes": [*wide.attrs.get("notes", ()), *log]}
    log.emit_warnings()
    return long


def _concatenate_scores(columns: list[Any]) -> Any:
    """Return the columns end to end, with blank text as missing. Categoricals keep their order if they share it."""
    if all(isinstance(column, np.ndarray) and column.dtype.kind in "iuf" for column in columns):
        return np.concatenate(columns)
    series = list(map(pd.Series, columns))
    # An empty column has an arbitrary dtype, which must not change that of the result.
    dtype = next((column.dtype for column in series if column.notna().any()), float)
    if not isinstance(dtype, np.dtype):
        series = [column if column.notna().any() else pd.Series(index=column.index, dtype=dtype) for column in series]
    scores = pd.concat(series, ignore_index=True)
    return scores.mask(scores.isin([value for value in scores.unique() if is_blank(value)])).infer_objects().array


def stack_scores(
    others: pd.DataFrame,
    scores: Any,
    pattern: WidePattern,
    field_values: list[tuple[str, ...]],
    adds_identifier: bool,
    log: ReadLog,
    keep_rows: bool = False,
) -> pd.DataFrame:
    """Return the long table.

    Parameters
    ----------
    others : DataFrame of shape (n_rows, n_other_columns)
    scores : array of shape (n_score_columns * n_rows,)
        The score columns, end to end.
    pattern : WidePattern
    field_values : list of tuple of str
        The values of ``pattern.fields`` for each score column.
    adds_identifier : bool
        Whether to number the rows in the column `GENERATED_IDENTIFIER`, unless a field names the participants.
    log : ReadLog
    keep_rows : bool
        Whether an empty score has a row too.
    """
    _check_other_names(list(others), pattern, log)
    row_count, column_count = len(others), len(field_values)
    is_empty = np.asarray(pd.isna(scores)).reshape(column_count, row_count)
    is_kept = ~is_empty | keep_rows
    is_selected, score_counts = np.ascontiguousarray(is_kept.T), is_kept.sum(axis=0)
    columns: dict[str, Any] = {}
    if adds_identifier and not any(map(is_participant_name, pattern.fields)):
        columns[GENERATED_IDENTIFIER] = np.arange(1, row_count + 1).repeat(score_counts)
        message = f"No column names the participants, so the rows were numbered in {GENERATED_IDENTIFIER!r}."
        log.add_note(message, "generated_identifiers", column=GENERATED_IDENTIFIER)
    columns |= {name: column.array.repeat(score_counts) for name, column in others.items()}
    descriptions = []
    for field, values in zip(pattern.fields, zip(*field_values, strict=True), strict=True):
        codes, _ = pd.factorize(np.array([value.casefold() for value in values], dtype=object))
        levels = [values[index] for index in np.unique(codes, return_index=True)[1]]
        column_levels = pd.Categorical.from_codes(codes, levels)
        columns[field] = pd.Categorical.from_codes(
            np.tile(column_levels.codes, (row_count, 1))[is_selected], dtype=column_levels.dtype, validate=False
        )
        level_text = format_count(len(levels), "value") if is_identifier_name(field) else format_list(levels)
        descriptions.append(f"{field} ({level_text})")
    score_indices = np.arange(len(scores)).reshape(column_count, row_count).T[is_selected]
    columns[SCORE_COLUMN] = _restore_integers(scores.take(score_indices))
    empty_count = int(np.count_nonzero(is_empty))
    message = (
        f"Reshaped {format_count(column_count, 'score column')} by {format_list(descriptions)}: "
        f"{format_count(len(scores) - empty_count, 'score')}, and {format_count(empty_count, 'cell')} with none."
    )
    log.add_note(message, "reshaped")
    if unscored_count := int(np.count_nonzero(score_counts == 0)):
        log.add_note(f"Left out {format_count(unscored_count, 'row')} with no score.", "unscored_rows")
    return pd.DataFrame(columns, copy=False)


def _check_other_names(names: list[str], pattern: WidePattern, log: ReadLog) -> None:
    """Raise if a new column would replace one of `names`, and warn about score columns that the pattern omits."""
    new_names = {SCORE_COLUMN, *map(str.casefold, pattern.fields)}
    for name in names:
        if name.strip().casefold() in new_names:
            message = f"Reshaping creates a column {name!r}, but that name is in use. Rename the column or the field."
            raise DataError(message, "duplicate_column", column=name)
    if unmatched_names := [repr(name) for name in names if is_score_name(name)]:
        message = (
            f"The pattern {pattern.text!r} does not match {format_list(unmatched_names)}, so no score came from there."
        )
        # Listed values select columns deliberately, whereas an open field fails to match only if a name is irregular.
        is_warning = ":" not in pattern.text
        log.add_note(
            message, "unmatched_score_columns", "Rename any that belongs with the others.", is_warning=is_warning
        )


def find_participant_names(others: pd.DataFrame) -> list[str]:
    """Return the columns whose names denote participants, or that have a distinct identifier in each row."""
    names = [name for name in others if is_participant_name(name)]
    return names or [name for name in find_participant_columns(Frame(others)) if others[name].dropna().is_unique]


def _restore_integers(scores: Any) -> Any:
    """Undo the conversion to floats that the empty cells caused."""
    if isinstance(scores, pd.arrays.NumpyExtensionArray) and scores.dtype.kind == "f":
        scores = scores.to_numpy()
    if isinstance(scores, np.ndarray) and scores.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            integers = scores.astype(np.int64)
        return integers if np.array_equal(integers, scores) else scores
    return scores
