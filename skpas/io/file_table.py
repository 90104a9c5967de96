"""The header and data rows of a file, in one form for every format, and the conversion of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skpas._data.identifiers import is_identifier_name, is_participant_column
from skpas._data.scales import is_score_name
from skpas._data.wide_patterns import WidePattern
from skpas._utils.text import format_count, format_level
from skpas.exceptions import DataError
from skpas.io.cells import Cell, Rows, count_nonempty, parse_cell
from skpas.io.declarations import Declarations, convert_declared_levels
from skpas.io.header_detection import Header, find_column_indices, find_header
from skpas.io.read_log import ReadLog, format_rows
from skpas.io.row_completion import fill_rows
from skpas.io.row_filtering import select_data_rows
from skpas.io.source import Sheet, StoredVariable, check_cell_count
from skpas.io.type_inference import RawColumn, Role, convert_levels
from skpas.io.value_labels import convert_variable
from skpas.scale import SCORES


@dataclass
class FileTable:
    """A table whose cells are not converted yet.

    Attributes
    ----------
    location : str
        The file, sheet and header row, for the log.
    header : list of Cell
    rows : dict of int to list of Cell
    matches : dict of int to tuple of str
        The field values of each column that matches the wide pattern, by index.
    sheet : Sheet
        Empty for a format that stores its column names.
    variables : list of StoredVariable
        One for each column of a format that stores its column names.
    assumes_decimal_point : bool
    """

    location: str
    header: list[Cell]
    rows: Rows = field(default_factory=dict)
    matches: dict[int, tuple[str, ...]] = field(default_factory=dict)
    sheet: Sheet = field(default_factory=lambda: Sheet([]))
    variables: list[StoredVariable] = field(default_factory=list)
    assumes_decimal_point: bool = False

    def convert_column(
        self,
        name: str,
        indices: list[int],
        declarations: Declarations,
        log: ReadLog,
        role: Role = None,
        is_lenient: bool = False,
    ) -> Any:
        """Convert the columns at `indices`, end to end, as one column.

        If `is_lenient`, an invalid column stays text, and only an identifier's notes are logged.
        """
        if self.variables and self.variables[indices[0]].is_weight and not declarations.keep_rows:
            return np.ones(len(self.rows), dtype=np.int64)  # The rows are repeated, so the weight must not apply again.
        cells = [row[index] for index in indices for row in self.rows.values()]
        source_names = [format_level(self.header[index]) for index in indices] if indices[0] in self.matches else []
        row_numbers, role = list(self.rows) * len(indices), role or declarations.get_role(name)
        column = RawColumn(
            name, cells, row_numbers, role, declarations.decimal, log, self.assumes_decimal_point, source_names
        )
        if is_lenient and not column.is_identifier:
            column.log = ReadLog()
        try:
            self._check_merged_cells(column, indices, is_lenient)
            self._check_encoding(column)
            column, variable = self._clear_missing_codes(column, indices, declarations)
            if levels := declarations.get_levels(name):
                return convert_declared_levels(column, levels, variable.value_labels)
            if declarations.keep_rows and role == "numeric":
                texts = [cell for cell in column.nonmissing_cells if parse_cell(cell) is None]
                column = column.clear_cells(texts, "no number, read as missing", "non_numeric_cells", is_warning=True)
            values = convert_variable(column, variable)
        except DataError:
            if not is_lenient:
                raise
            return convert_levels(column)
        if not is_lenient:
            declarations.check_missing_codes(column, values)
        return values

    def _check_merged_cells(self, column: RawColumn, indices: list[int], is_lenient: bool) -> None:
        if row_numbers := sorted(
            {row + 1 for row, index in self.sheet.merged_cells if index in indices and row + 1 in self.rows}
        ):
            if column.is_score and not is_lenient:
                message = f"Column {column.name!r} has a score in a merged cell ({format_rows(row_numbers)})."
                hint = "The number of swallows that it represents is ambiguous. Unmerge it, and give each row a score."
                raise DataError(message, "merged_score", hint, column=column.name)
            message = f"a merged cell's value was given to each of its rows ({format_rows(row_numbers)})."
            column.add_note(message, "merged_cells")

    def _check_encoding(self, column: RawColumn) -> None:
        encoding = self.sheet.guessed_encoding
        if encoding and not all(format_level(cell).isascii() for cell in (column.name, *column.counts)):
            message = f"the file is not UTF-8, and its letters were guessed to be {encoding}."
            hint = 'If the text looks wrong, save the file as "CSV UTF-8", or pass'
            column.add_note(message, "guessed_encoding", f"{hint} encoding=.", f"{hint} --encoding.", is_warning=True)

    def _clear_missing_codes(
        self, column: RawColumn, indices: list[int], declarations: Declarations
    ) -> tuple[RawColumn, StoredVariable]:
        """Remove the codes that the file or the caller declares missing, from the cells and the value labels."""
        variable = _merge_variables([self.variables[index] for index in indices] if self.variables else [], column)
        codes = {*column.counts, *variable.value_labels, *variable.levels}
        file_codes = set(filter(variable.is_missing, codes)) if variable.missing_ranges else set()
        caller_codes = declarations.select_missing_codes(column, codes)
        column = column.clear_cells(file_codes, "a code that the file declares missing", "declared_missing")
        column = column.clear_cells(caller_codes, "a code that was declared missing", "declared_missing")
        missing_codes = file_codes | caller_codes
        labels = {code: label for code, label in variable.value_labels.items() if code not in missing_codes}
        levels = tuple(level for level in variable.levels if level not in missing_codes)
        return column, variable._replace(value_labels=labels, levels=levels)


def _merge_variables(variables: Sequence[StoredVariable], column: RawColumn) -> StoredVariable:
    """Return the metadata that the score columns of a wide file share. A code must have one meaning in all."""
    if len(variables) < 2:
        return variables[0] if variables else StoredVariable([], {}, [])
    labels = {code: label for variable in variables for code, label in variable.value_labels.items()}
    ranges = list(dict.fromkeys(bounds for variable in variables for bounds in variable.missing_ranges))
    levels = max((variable.levels for variable in variables), key=len)
    levels = tuple(dict.fromkeys([*levels, *(level for variable in variables for level in variable.levels)]))
    merged = StoredVariable([], labels, ranges, variables[0].measure, levels)
    for name, variable in zip(column.source_names, variables, strict=True):
        has_other_label = any(
            labels[code].casefold() != text.casefold() for code, text in variable.value_labels.items()
        )
        if has_other_label or any(
            merged.is_missing(code) and not variable.is_missing(code) and code in SCORES for code in set(variable.cells)
        ):
            message = f"Column {name!r} has other value labels or missing values than the other score columns."
            raise DataError(message, "inconsistent_value_labels", "Give them all the same definitions.", column=name)
    return merged


def select_table(
    path: Path,
    content: list[Sheet] | dict[str, StoredVariable],
    names: list[str],
    pattern: WidePattern | None,
    sheet_name: str | None,
    declarations: Declarations,
    log: ReadLog,
) -> FileTable:
    """Find the header that has `names` or matches `pattern`, and return it with its completed rows of data."""
    if isinstance(content, dict):
        header, table = None, FileTable(repr(path.name), list(content), variables=list(content.values()))
    else:
        header = find_header(content, names, pattern, sheet_name, log)
        check_cell_count(path, header.sheet.cell_count)
        location = f"sheet {header.sheet.name!r} of {path.name!r}" if header.sheet.name else repr(path.name)
        table = FileTable(f"{location}, under the header in row {header.row_number}", header.cells, sheet=header.sheet)
    header_names = list(map(format_level, table.header))
    if pattern:
        table.matches = pattern.match_columns(header_names)
        if not table.matches:
            raise pattern.make_unmatched_error(header_names)
    roles = list(map(declarations.get_role, header_names))
    score_indices = set(table.matches) or {index for index, role in enumerate(roles) if role == "score"}
    score_indices = score_indices or {index for index, name in enumerate(header_names) if is_score_name(name)}
    if header:
        indices = {header_names[index]: index for index in table.matches}
        indices = indices or find_column_indices(table.header, names, not names, ReadLog())
        factor_indices = {
            index
            for index, name in enumerate(header_names)
            if roles[index] == "factor" or declarations.get_levels(name)
        }
        table.rows = select_data_rows(header, indices, score_indices, factor_indices, declarations.keep_rows, log)
        table.assumes_decimal_point = _has_decimal_points(table)
        unnamed_indices = [index for index, name in enumerate(header_names) if not name]
        if unnamed_count := sum(any(row[index] != "" for row in table.rows.values()) for index in unnamed_indices):
            log.add_note(f"Left out {format_count(unnamed_count, 'column')} with no name.", "unnamed_columns")
    else:
        table.rows = _select_stored_rows(path, table.variables, log)
    identifier_indices = [index for index, role in enumerate(roles) if role == "identifier"]
    identifier_indices += [
        index for index, name in enumerate(header_names) if not roles[index] and is_identifier_name(name)
    ]
    identifier_indices = [index for index in identifier_indices if index not in score_indices]
    if not identifier_indices and 0 not in score_indices:
        codes = {row[0] for row in table.rows.values()}
        identifier_indices = [0] if header_names[0] and is_participant_column(header_names[0], codes - {""}) else []
    is_sheet = header is not None
    fill_rows(table.rows, table.header, identifier_indices, score_indices, declarations.keep_rows, is_sheet, log)
    if declarations.keep_rows:
        _restore_empty_rows(table, header, log)
    return table


def _restore_empty_rows(table: FileTable, header: Header | None, log: ReadLog) -> None:
    """Reinsert the empty rows above the last row of data, so that the rows align with those of the file."""
    column_count = len(next(iter(table.rows.values())))
    table.rows = {
        number: table.rows.get(number) or [""] * column_count
        for number in range(header.row_number + 1 if header else 1, max(table.rows) + 1)
        if number in table.rows or header is None or not count_nonempty(header.sheet.rows[number - 1])
    }
    log[:] = [diagnostic for diagnostic in log if diagnostic.code != "empty_rows"]


def _select_stored_rows(path: Path, variables: list[StoredVariable], log: ReadLog) -> Rows:
    all_rows = dict(enumerate(zip(*(variable.cells for variable in variables), strict=True), start=1))
    if not (rows := {number: list(row) for number, row in all_rows.items() if count_nonempty(row)}):
        raise DataError(f"{path.name!r} has variables, but no rows of data. Export the data again.", "empty_data")
    log.add_empty_rows(sorted(all_rows.keys() - rows.keys()))
    return rows


def _has_decimal_points(table: FileTable) -> bool:
    """Return whether the file is comma-separated, or tab-separated with a number whose point can only be decimal."""
    if table.sheet.separator != "\t":
        return table.sheet.separator == ","
    cells = [cell for cell in set().union(*table.rows.values()) if isinstance(cell, str) and "." in cell]
    return any(parse_cell(cell, ".") is not None and parse_cell(cell, ",") is None for cell in cells)
