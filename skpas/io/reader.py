"""`read_table`: reads a file, selects its rows and columns, and converts each column."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from skpas._data.missing_codes import NO_MISSING_CODES_KEY
from skpas._data.scales import is_score_name
from skpas._data.wide_patterns import SCORE_COLUMN, WidePattern
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count
from skpas.exceptions import DataError
from skpas.io.declarations import Declarations, normalize_names
from skpas.io.file_table import FileTable, select_table
from skpas.io.formats import read_file
from skpas.io.header_detection import find_column_indices, make_name_key, make_unknown_column_error
from skpas.io.read_log import ReadLog
from skpas.io.reshape import GENERATED_IDENTIFIER, find_participant_names, stack_scores
from skpas.io.source import ReadOptions, check_cell_count
from skpas.io.spss_weights import compute_row_repeats

_MAX_RESHAPED_CELLS = 100_000_000


def read_table(
    path: str | os.PathLike[str],
    columns: str | Iterable[str] | None = None,
    *,
    scores: str | Iterable[str] = (),
    identifiers: str | Iterable[str] = (),
    factors: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    wide: str | None = None,
    missing: Iterable[Any] | Mapping[str | None, Iterable[Any]] | None = None,
    levels: Mapping[str, Iterable[Any]] | None = None,
    others: Literal["drop", "lenient", "strict"] = "drop",
    keep_rows: bool = False,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from a text, spreadsheet, SPSS, Stata, SAS or Parquet file of up to 20 MB.

    Titles, empty rows and totals are dropped, markers such as ``N/A`` become missing values, and levels that differ
    only in letter case or spaces become one. A cell that could be read in two ways is an error that gives its row.

    Parameters
    ----------
    path : str or path
        A ``.csv``, ``.tsv``, ``.txt``, ``.xlsx``, ``.xls``, ``.ods``, ``.sav``, ``.dta``, ``.sas7bdat`` or
        ``.parquet`` file.
    columns : str or list of str, optional
        The columns to return, under these names. The header is the first row that holds them all, whatever their
        letter case or outer spaces. By default every named column is returned.
    scores : str or list of str
        Columns of PAS scores (or 0 and 1, or the labels of a scheme). Any other number is an error.
    identifiers : str or list of str
        Columns that name participants. They stay text, so that ``007`` is not ``7``. A column with a name such as
        ``id`` or ``participant`` is detected as one.
    factors : str or list of str
        Columns to keep as text, even if most of their cells are numbers.
    numeric : str or list of str
        Columns to read as numbers, even if the file labels their values or declares them nominal.
    wide : str, optional
        The pattern of several score columns, as in `reshape_scores`. The other arguments then name columns of the
        reshaped table, whose scores are in ``pas``.
    missing : list, or dict of str to list, optional
        Codes for missing values, in every column but identifiers (also the key None), or by column. An undeclared code
        such as 999, far outside a column's other values, is an error; ``{"age": []}`` declares that there is none.
    levels : dict of str to list, optional
        All the levels of a column, in order: a factor's reference level or a response's mildest category first.
    others : {"drop", "lenient", "strict"}
        What to do with the file's other columns when `columns` is given. ``"strict"`` appends them, read in the same
        way. ``"lenient"`` appends them for inspection, with no notes or errors: one that cannot be read stays text.
    keep_rows : bool
        Whether to return every row down to the last with a value, as predictions need. Empty rows, totals, notes
        and the empty scores of `wide` then stay, weights repeat no row, and text in a `numeric` column is missing,
        with a warning.
    sheet : str, optional
        A workbook's sheet. By default, the one that holds the columns.
    decimal : {".", ","}, optional
        The decimal mark of numbers stored as text. It is needed only where ``1,234`` is ambiguous.
    separator, encoding : str, optional
        The field separator and encoding of a text file. By default they are detected.

    Returns
    -------
    pandas.DataFrame
        ``attrs["notes"]`` is a list of strings that say what was read, dropped and merged. None quotes an identifier.

    Raises
    ------
    DataError
        If the file is too large or unreadable, lacks a column, or has a cell that cannot be read with certainty.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "swallows.csv")
    ...     _ = path.write_text("Spring audit;;\\nID;Volume ;PAS\\n007;2,5;1\\n008;10;8\\n")
    ...     swallows = read_table(path, ["id", "volume", "pas"], scores="pas")
    >>> swallows
        id  volume  pas
    0  007     2.5    1
    1  008    10.0    8
    >>> swallows.attrs["notes"][0]
    "Read 2 rows from 'swallows.csv', under the header in row 2."
    """
    path, log, options = Path(path).expanduser(), ReadLog(), ReadOptions(sheet, decimal, separator, encoding)
    if others not in ("drop", "lenient", "strict"):
        message = f'others must be "drop", "lenient" or "strict", not {others!r}.'
        raise DataError(message, "invalid_parameter", parameter="others")
    roles = {"score": scores, "identifier": identifiers, "factor": factors, "numeric": numeric}
    declarations = Declarations(roles, missing, levels, decimal, keep_rows)
    pattern = None if wide is None else WidePattern(wide)
    requested_names = normalize_names(() if columns is None else columns)
    requested_keys = set(map(make_name_key, requested_names))
    names = requested_names + [name for key, name in declarations.names.items() if key not in requested_keys]
    others = others if requested_names else "strict"
    created_keys = {SCORE_COLUMN, *map(make_name_key, pattern.fields)} if pattern else set()
    file_names = [name for name in names if make_name_key(name) not in created_keys]

    table = select_table(path, read_file(path, options), file_names, pattern, sheet, declarations, log)
    if pattern:
        frame = _read_wide_table(path, table, pattern, names, file_names, others, declarations, log)
    else:
        indices = find_column_indices(table.header, names, others != "drop", log)
        frame = _convert_columns(table, indices, names, others, declarations, log)
        if not keep_rows and (weights := _compute_weights(path, table, frame.shape[1], log)) is not None:
            frame = frame.take(frame.index.repeat(weights)).reset_index(drop=True)
    summary = Diagnostic(f"Read {format_count(len(table.rows), 'row')} from {table.location}.", "read_summary")
    frame.attrs["notes"] = [summary, *log]
    if checked_names := [name for name in frame if declarations.has_no_missing_codes(name)]:
        frame.attrs[NO_MISSING_CODES_KEY] = checked_names
    log.emit_warnings()
    return frame


def _convert_columns(
    table: FileTable, indices: dict[str, int], names: list[str], others: str, declarations: Declarations, log: ReadLog
) -> pd.DataFrame:
    """Convert the columns at `indices`. Those not in `names` are converted leniently, unless `others` is "strict"."""
    values = {
        name: table.convert_column(
            name, [index], declarations, log, is_lenient=others != "strict" and name not in names
        )
        for name, index in indices.items()
    }
    return pd.DataFrame(values, index=range(len(table.rows)))


def _compute_weights(path: Path, table: FileTable, column_count: int, log: ReadLog) -> np.ndarray | None:
    """Return the frequency weight of each data row, if the file has weights."""
    for name, variable in zip(table.header, table.variables, strict=False):
        if variable.is_weight:
            return compute_row_repeats(path, str(name), variable, list(table.rows), column_count, log)
    return None


def _read_wide_table(
    path: Path,
    table: FileTable,
    pattern: WidePattern,
    names: list[str],
    file_names: list[str],
    others: str,
    declarations: Declarations,
    log: ReadLog,
) -> pd.DataFrame:
    """Return the reshaped table. `names` are the requested columns, and `file_names` those that it does not create."""
    header = [("" if index in table.matches else cell) for index, cell in enumerate(table.header)]
    if GENERATED_IDENTIFIER not in map(make_name_key, header):
        file_names = [name for name in file_names if make_name_key(name) != GENERATED_IDENTIFIER]
    if not set(map(make_name_key, file_names)) <= set(map(make_name_key, header)):
        raise make_unknown_column_error(
            [*header, *pattern.fields, SCORE_COLUMN], file_names, table.sheet.guessed_encoding
        )
    # Every column is read, since any of them can identify the participants.
    indices = find_column_indices(header, file_names, True, log)
    other_columns = _convert_columns(table, indices, file_names, others, declarations, log)
    scores = table.convert_column(SCORE_COLUMN, list(table.matches), declarations, log, role="score")
    scores = scores.array if isinstance(scores, pd.Series) else scores
    if not declarations.keep_rows and (weights := _compute_weights(path, table, len(header), log)) is not None:
        row_indices = np.arange(len(table.rows)).repeat(weights)
        scores = scores.take((np.arange(len(table.matches))[:, None] * len(table.rows) + row_indices).ravel())
        other_columns = other_columns.take(row_indices)
    participant_names = find_participant_names(other_columns)
    if others == "drop":
        kept_names = {*names, *participant_names, *filter(is_score_name, indices)}
        other_columns = other_columns[[name for name in indices if name in kept_names]]
    check_cell_count(path, len(scores) * other_columns.shape[1], _MAX_RESHAPED_CELLS)
    field_values = list(table.matches.values())
    frame = stack_scores(
        other_columns, scores, pattern, field_values, not participant_names, log, declarations.keep_rows
    )
    for field in pattern.fields:
        frame[field] = declarations.convert_field(field, frame[field], log)
    indices = find_column_indices(list(frame), names, others != "drop", ReadLog())
    return frame.iloc[:, list(indices.values())].set_axis(list(indices), axis="columns")
