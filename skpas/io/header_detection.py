"""Selection of the sheet, the header row, and the index of each requested column."""

from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cache
from itertools import islice
from typing import NamedTuple

from skpas._data.wide_patterns import SCORE_COLUMN, WidePattern, format_wide_hints, propose_wide_pattern
from skpas._utils.text import format_count, format_level, format_list
from skpas.exceptions import DataError
from skpas.io.cells import Cell, count_nonempty, is_word, make_comparison_key, normalize_text, parse_cell
from skpas.io.multirow_header import flatten_header
from skpas.io.read_log import ReadLog
from skpas.io.source import Sheet

_MAX_SEARCHED_ROWS = 200


class Header(NamedTuple):
    """The row of `sheet` that contains the column names. `row_number` starts at 1, as in a spreadsheet."""

    sheet: Sheet
    row_number: int

    @property
    def cells(self) -> list[Cell]:
        """The cells of the header row."""
        return self.sheet.rows[self.row_number - 1]

    def count_data_cells(self) -> int:
        """Return the number of non-empty cells below the header."""
        return sum(map(count_nonempty, self.sheet.rows[self.row_number :]))

    def is_plausible(self) -> bool:
        """Return whether the row is unlike data: no word recurs below it, and any numbers are consecutive.

        Consecutive numbers are valid column names, as trial numbers and scores are.
        """
        numbers = _parse_numbers(self.cells)
        if len(numbers) == 1 or numbers != [numbers[0] + offset for offset in range(len(numbers))]:
            return False
        return not self._count_recurring_words()

    def is_data_row(self) -> bool:
        """Return whether the row cannot be a header. A level can equal its column's name, so that alone is allowed."""
        if _parse_numbers(self.cells):
            return not self.is_plausible()
        if self.has_word_above_number():
            return False
        has_numbers = any(map(_parse_numbers, self.sheet.rows[self.row_number :][:1]))
        return self._count_recurring_words() >= (1 if has_numbers else 2)

    def _count_recurring_words(self) -> int:
        """Return the number of columns in which this row's word recurs below it, other than in a copy of the row."""
        keys = list(map(make_comparison_key, self.cells))
        rows = self.sheet.rows[self.row_number :][:_MAX_SEARCHED_ROWS]
        rows = [row for row in rows if list(map(make_comparison_key, row)) != keys]
        return sum(
            is_word(name) and any(row[index : index + 1] == [name] for row in rows)
            for index, name in enumerate(self.cells)
        )

    def has_word_above_number(self) -> bool:
        """Return whether a word in this row has a number directly below it."""
        next_row = next(filter(count_nonempty, self.sheet.rows[self.row_number :]), [])
        return any(
            is_word(name) and parse_cell(cell) is not None for name, cell in zip(self.cells, next_row, strict=False)
        )


def make_name_key(name: Cell) -> str:
    """Return the comparison key of a column name or sheet name, which need not be normalized."""
    return make_comparison_key(normalize_text(format_level(name)))


def find_header(
    sheets: list[Sheet], names: list[str], pattern: WidePattern | None, sheet_name: str | None, log: ReadLog
) -> Header:
    """Return the header of the only sheet that has all `names`, or of the largest sheet if `names` is empty.

    With `pattern`, the header is the row with the most matching names, and `names` are not checked.
    Sheets with no data, and then hidden sheets, are considered only if no other sheet matches.
    """
    candidates = sheets
    if sheet_name is not None:
        candidates = [sheet for sheet in sheets if make_name_key(sheet.name or "") == make_name_key(sheet_name)]
    if not candidates:
        choices = format_list((repr(sheet.name) for sheet in sheets), "or", max_items=13)
        raise DataError(f"The workbook has no sheet {sheet_name!r}. Use {choices}.", "unknown_sheet", parameter="sheet")
    if pattern:
        headers = _find_wide_headers(candidates, pattern)
    elif not (headers := _find_long_headers(candidates, names)):
        raise _make_header_error(candidates, names)
    headers = [header for header in headers if header.count_data_cells()] or headers[:1]
    headers = [header for header in headers if not header.sheet.is_hidden] or headers
    selected = headers[0] if len(headers) == 1 else max(headers, key=Header.count_data_cells)
    selected_keys = set(map(make_name_key, selected.cells))
    matches = [
        header for header in headers if names or pattern or set(map(make_name_key, header.cells)) == selected_keys
    ]
    if len(matches) > 1:
        message = f"The sheets {format_list(repr(header.sheet.name) for header in matches)} all have the columns."
        hint = "Select one with {}, or put all the rows on one sheet and delete the others."
        raise DataError(message, "ambiguous_sheet", hint.format("sheet="), hint.format("--sheet"), parameter="sheet")
    if not (names or pattern) and selected.is_data_row():
        raise _make_missing_header_error(selected)
    if unread_count := sum(1 for sheet in sheets if sheet.name != selected.sheet.name and sheet.rows):
        log.add_note(f"Left out {format_count(unread_count, 'other sheet')}.", "unread_sheets")
    return selected


def _find_long_headers(sheets: list[Sheet], names: list[str]) -> list[Header]:
    headers = []
    for sheet in sheets:
        number = _find_header_row(sheet.rows, names) if names else None
        # A requested name that occurs twice can be in the last row of a multirow header.
        keys = list(map(make_comparison_key, sheet.rows[number - 1])) if number else []
        if not number or any(keys.count(make_name_key(name)) > 1 for name in names):
            number = _find_header_row((sheet := flatten_header(sheet)).rows, names)
        if number:
            headers.append(Header(sheet, number))
    return headers


def _find_wide_headers(sheets: list[Sheet], pattern: WidePattern) -> list[Header]:
    """Return each sheet's row with the most matches. One match, as a codebook has, counts only if no row has more."""
    is_match = cache(lambda cell: bool(pattern.split_name(format_level(cell))))
    best_rows = [_find_best_row([sheet], lambda row: sum(map(is_match, row))) for sheet in sheets]
    if not (max_count := max(count for count, _ in best_rows)):
        header = _find_likely_header(sheets)
        raise pattern.make_unmatched_error(list(map(format_level, header.cells)))
    return [header for count, header in best_rows if count >= min(max_count, 2)]


def _find_best_row(sheets: list[Sheet], count_matches: Callable[[list[Cell]], int]) -> tuple[int, Header]:
    """Return the highest count of the leading rows, and the first row that has it. A flattened header comes first."""
    counts = (
        (count_matches(row), Header(variant, number))
        for sheet in sheets
        for variant in (flatten_header(sheet), sheet)
        for number, row in enumerate(variant.rows[:_MAX_SEARCHED_ROWS], 1)
    )
    return max(counts, key=lambda entry: entry[0], default=(0, Header(sheets[0], 0)))


def _find_likely_header(sheets: list[Sheet]) -> Header:
    if not (headers := _find_long_headers(sheets, [])):
        raise DataError("The file has only empty cells. Save or export the data again.", "empty_file")
    return max(headers, key=Header.count_data_cells)


def _find_header_row(rows: list[list[Cell]], names: list[str]) -> int | None:
    """Return the number of the first row that has all `names`, or without `names`, of the most likely header."""
    if names:
        name_keys, get_key = set(map(make_name_key, names)), cache(make_comparison_key)
        return next((number for number, row in enumerate(rows, 1) if name_keys.issubset(map(get_key, row))), None)
    # A title row has fewer non-empty cells than the header, and a data row has more numbers.
    counts = dict(islice(((number, count) for number, count in enumerate(map(count_nonempty, rows), 1) if count), 50))
    candidates = [number for number, count in counts.items() if 2 * count > max(counts.values())]
    return max(candidates, key=lambda number: counts[number] - 2 * len(_parse_numbers(rows[number - 1])), default=None)


def _parse_numbers(row: list[Cell]) -> list[float]:
    return [number for number in map(parse_cell, row) if number is not None]


def _make_missing_header_error(header: Header) -> DataError:
    """Return an error that quotes no cell, since a row of data can contain a name."""
    message = f"No header was found: row {header.row_number}, the best candidate, resembles a row of data."
    return DataError(message, "missing_header", "Put a row of column names above the data.")


def _make_header_error(sheets: list[Sheet], names: list[str]) -> DataError:
    """Return the error for `names` that no single row contains, based on the row that contains the most of them."""
    name_keys = set(map(make_name_key, names))
    sheets = list(map(flatten_header, sheets))
    count, header = _find_best_row(sheets, lambda row: len(name_keys.intersection(map(make_comparison_key, row))))
    if not count:
        header = _find_likely_header(sheets)
    # One match can be a level that equals a column name, in a file with no header.
    is_header = count > 1 or (header.is_plausible() and (count or header.has_word_above_number()))
    if not (is_header or propose_wide_pattern(list(map(format_level, header.cells)))):
        return _make_missing_header_error(header)
    return make_unknown_column_error(header.cells, names, header.sheet.guessed_encoding)


def make_unknown_column_error(cells: Sequence[Cell], names: list[str], encoding: str | None = None) -> DataError:
    """Return the error for `names` that are not in the header `cells`, whose `encoding` may have been guessed."""
    key_to_name = {make_comparison_key(cell): format_level(cell) for cell in cells if cell != ""}
    descriptions = {name: repr(name) for name in names if make_name_key(name) not in key_to_name}
    for name in descriptions:
        for close_key in get_close_matches(make_name_key(name), key_to_name, n=1):
            descriptions[name] += f" (is it {key_to_name[close_key]!r}?)"
    message = (
        f"The file has no column {format_list(descriptions.values(), 'or')} in one row with the other names. Its most "
        f"likely header has {format_list((repr(name[:80]) for name in key_to_name.values()), max_items=21)}. Check the "
        "spelling, and keep all the names in one row."
    )
    column, header_names = next(iter(descriptions), ""), list(key_to_name.values())
    if encoding and not "".join(header_names).isascii():
        hint = f'The file is not UTF-8, and was read as {encoding}. Save it as "CSV UTF-8", or pass'
        hints = f'{hint} encoding=, as in encoding="cp1252".', f"{hint} --encoding, as in --encoding cp1252."
    elif SCORE_COLUMN not in key_to_name and (proposal := propose_wide_pattern(header_names, column)):
        message, hints = (
            f"The file has no column {format_list(map(repr, descriptions), 'or')}.",
            format_wide_hints(proposal),
        )
    else:
        hints = ("In a formula, a name with symbols goes in backticks, as in 'PAS ~ `Age (years)`'.",) * 2
    return DataError(message, "unknown_column", *hints, column=column)


def find_column_indices(cells: Sequence[Cell], names: list[str], include_others: bool, log: ReadLog) -> dict[str, int]:
    """Return the index in the header `cells` of each of `names` and, with `include_others`, of every other name."""
    column_indices = {}
    for name in names:
        matches = [index for index, cell in enumerate(cells) if make_comparison_key(cell) == make_name_key(name)]
        best_matches = [index for index in matches if format_level(cells[index]) == name] or matches
        if not matches:
            raise make_unknown_column_error(cells, names)
        if len(best_matches) > 1:
            message = f"Columns {format_list(index + 1 for index in matches)} of the file are all named {name!r}."
            raise DataError(message, "duplicate_column", "Rename or delete all but one.", column=name)
        if len(matches) > 1:
            message = f"Column {name!r} was read, and not another whose name differs only in letter case or spaces."
            log.add_note(message, "similar_column_names", is_warning=True, column=name)
        column_indices[name] = best_matches[0]
    requested_indices, name_counts = set(column_indices.values()), Counter(names)
    for index, cell in enumerate(cells):
        if include_others and cell != "" and index not in requested_indices:
            name = base_name = " ".join(format_level(cell).split())
            while name in column_indices:
                name_counts[base_name] = max(name_counts[base_name], 1) + 1
                name = f"{base_name} ({name_counts[base_name]})"
            if name != base_name:
                log.add_note(
                    f"A further column named {base_name!r} was read as {name!r}.", "renamed_column", column=name
                )
            column_indices[name] = index
    return column_indices
