"""Removal of the rows below the header that are not data: empty rows, units, repeated headers, totals and footnotes."""

import re
from collections import Counter
from functools import cache

from skpas.exceptions import DataError
from skpas.io.cells import Cell, Rows, count_nonempty, make_comparison_key
from skpas.io.header_detection import Header
from skpas.io.read_log import ReadLog, format_rows
from skpas.io.summary_rows import (
    find_footer,
    find_subtotals,
    find_summary_labels,
    find_unlabeled_summaries,
    is_strict_summary_label,
)

_UNIT = re.compile(
    r"\(.*\)|\[.*\]|[-–%]|ml|cc|mg|g|kg|mm|cm|ms|s|sec|seconds|min|days|weeks|months|years|yrs|score|1-8"
)


def select_data_rows(
    header: Header,
    column_indices: dict[str, int],
    score_indices: set[int],
    factor_indices: set[int],
    keep_rows: bool,
    log: ReadLog,
) -> Rows:
    """Return the data rows, padded to equal length, and log every row that is dropped."""
    body = enumerate(header.sheet.rows[header.row_number :], start=header.row_number + 1)
    rows = {number: row for number, row in body if count_nonempty(row)}
    log.add_empty_rows([number for number in range(header.row_number + 1, max(rows, default=0)) if number not in rows])
    row_lengths = {number: len(row) for number, row in rows.items()}
    column_count = max([len(header.cells), *row_lengths.values()])
    rows |= {n: row + [""] * (column_count - len(row)) for n, row in rows.items() if len(row) < column_count}

    def drop_rows(row_numbers: list[int], description: str, code: str, *hints: str, is_warning: bool = False) -> None:
        if row_numbers:
            message = f"Left out {format_rows(row_numbers)}: {description}, not data."
            log.add_note(message, code, *hints, is_warning=is_warning)
        for number in row_numbers:
            del rows[number]

    drop_rows(_find_repeated_headers(rows, header, column_indices), "the header again", "repeated_header")
    drop_rows([number for number in list(rows)[:1] if _is_unit_row(rows[number])], "units under the header", "unit_row")
    label_indices = {} if keep_rows else find_summary_labels(rows)
    if not keep_rows:
        footer = find_footer(rows, label_indices, count_nonempty(header.cells))
        drop_rows(footer, "totals or notes under the table", "footer_rows", is_warning=True)
        footer = find_unlabeled_summaries(rows, header.cells, score_indices, factor_indices)
        hints = (f"If a row is data, move it up or name its label's column in {o}." for o in ("factors=", "--factor"))
        drop_rows(footer, "summaries under the table", "footer_rows", *hints, is_warning=True)
        drop_rows(find_subtotals(rows, label_indices), "totals within the table", "subtotal_rows", is_warning=True)
    if not rows:
        raise DataError(f"The header in row {header.row_number} has no rows of data. Export them again.", "empty_data")
    if retained := [number for number in label_indices if any(map(is_strict_summary_label, rows.get(number, ())))]:
        # A total of scores usually exceeds 8 and raises, whereas a mean or a worst score can be a valid score.
        is_warning = any(make_comparison_key(rows[number][label_indices[number]]) != "total" for number in retained)
        message = f"Kept as data despite a word such as total or mean: {format_rows(retained)}."
        log.add_note(message, "possible_summary_rows", "Delete any that is a summary.", is_warning=is_warning)
    if header.sheet.separator:
        _check_row_lengths(rows, row_lengths, len(header.cells), log)
    return rows


def _find_repeated_headers(rows: Rows, header: Header, column_indices: dict[str, int]) -> list[int]:
    get_key = cache(make_comparison_key)
    index_to_key = {index: get_key(header.cells[index]) for index in column_indices.values()}
    first_key = next(iter(index_to_key.values()))
    first_name_variants = {cell for cell in set().union(*rows.values()) if get_key(cell) == first_key}
    header_keys = set(map(get_key, header.cells)) - {""}
    row_numbers = []
    for number, row in rows.items():
        if first_name_variants.isdisjoint(row) or not set(index_to_key.values()).issubset(map(get_key, row)):
            continue
        # A level can equal the name of its column, so one matching cell does not make a header.
        if len(header_keys.intersection(map(get_key, row))) < min(2, len(header_keys)):
            continue
        if any(get_key(row[index]) != key for index, key in index_to_key.items()):
            message = f"Row {number} repeats the column names of row {header.row_number} in a different order."
            raise DataError(message, "reordered_header", "Combine the rows into one table with one header.")
        row_numbers.append(number)
    return row_numbers


def _is_unit_row(row: list[Cell]) -> bool:
    return all(_UNIT.fullmatch(make_comparison_key(cell)) for cell in row if cell != "")


def _check_row_lengths(rows: Rows, row_lengths: dict[int, int], header_length: int, log: ReadLog) -> None:
    """Raise if an unquoted separator may have shifted values into the next column, and log rows that are short."""
    expected_length = max(header_length, Counter(row_lengths[number] for number in rows).most_common(1)[0][0])
    # If the last column can be empty, the length of a row is the only evidence of a shift.
    last_can_be_empty = any(row[header_length - 1] == "" for row in rows.values())
    for number, row in rows.items():
        if count_nonempty(row[header_length:]) or (row_lengths[number] > expected_length and last_can_be_empty):
            message = f"Row {number} has {row_lengths[number]} cells, but the header has {header_length}."
            hint = "Quote each value that contains the separator, give every column a name, or save the file as .xlsx."
            raise DataError(f"{message} Its values may be in the wrong columns.", "row_too_long", hint)
    if short_rows := [number for number in rows if row_lengths[number] < header_length]:
        message = f"Fewer cells than the header has: {format_rows(short_rows)}."
        log.add_note(f"{message} The last columns were taken to be empty there.", "short_rows")
