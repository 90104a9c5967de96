"""Completion of rows whose values are written elsewhere: above them, or in a REDCap record's own row."""

from collections.abc import Collection, Sequence
from itertools import groupby, pairwise

from skpas._data.identifiers import NameRank, rank_name
from skpas._utils.text import format_count, format_level, format_list
from skpas.io.cells import Cell, Rows, is_word, make_comparison_key
from skpas.io.read_log import ReadLog, format_rows
from skpas.io.redcap import fill_redcap_rows, find_redcap_columns

_DITTO_MARKS = frozenset({'"', '""', "''", "〃", "“", "”", "„", "″", '-"-', "ditto", "Ditto", "idem", "Idem", "同上"})


def fill_rows(
    rows: Rows,
    header: Sequence[Cell],
    identifier_indices: Sequence[int],
    score_indices: Collection[int],
    keep_rows: bool,
    is_sheet: bool,
    log: ReadLog,
) -> None:
    """Fill cells of `rows` in place, except scores. Unless `keep_rows`, delete REDCap forms that hold no swallow.

    Only if `is_sheet` can a missing value be written, as NA, so only then is an empty cell beside an identifier filled.
    """
    names = {
        index: format_level(cell) for index, cell in enumerate(header) if cell != "" and index not in score_indices
    }
    if redcap_indices := find_redcap_columns(header):
        row_numbers = fill_redcap_rows(rows, names, redcap_indices, score_indices, log)
        if row_numbers and not keep_rows:
            message = f"REDCap export: left out {format_count(len(row_numbers), 'row')} of forms that have no score"
            log.add_note(f"{message} ({format_rows(row_numbers)}).", "redcap_rows")
            for number in row_numbers:
                del rows[number]
        return
    _fill_participant_runs(rows, names, identifier_indices, log)
    if not _DITTO_MARKS.isdisjoint(set().union(*rows.values())):
        _fill_ditto_marks(rows, names, log)
    if is_sheet and identifier_indices:
        identifier_index = min(identifier_indices, key=lambda index: rank_name(format_level(header[index])))
        if rank_name(format_level(header[identifier_index])) != NameRank.OTHER_ENTITY:
            _fill_participant_values(rows, header, identifier_index, score_indices, log)


def _fill_participant_values(
    rows: Rows, header: Sequence[Cell], identifier_index: int, score_indices: Collection[int], log: ReadLog
) -> None:
    """Fill in place each column that is written once for a participant's consecutive rows, or once for each visit."""
    runs = [list(run) for _, run in groupby(rows.values(), lambda row: row[identifier_index])]
    runs = [run for run in runs if len(run) > 1 and run[0][identifier_index] != ""]
    later_rows = [row for run in runs for row in run[1:]]
    if len(runs) < 2 or len(runs) + len(later_rows) <= len(rows) / 2:
        return
    if not any(row[index] != "" for row in later_rows for index in score_indices):
        return
    names = []
    for index, name in enumerate(header):
        if name == "" or index in score_indices or all(row[index] != "" for row in later_rows):
            continue
        if _is_written_once([[row[index] for row in run] for run in runs]):
            names.append(format_level(name))
            for previous_row, row in (pair for run in runs for pair in pairwise(run)):
                row[index] = previous_row[index] if row[index] == "" else row[index]
    if names:
        message = f"The empty cells of {format_list(map(repr, names))} took the value above them, which is written "
        message += "only once for a participant's consecutive rows."
        log.add_note(message, "filled_down", "Write NA in any that has no value.", is_warning=True, columns=names)


def _is_written_once(runs: list[list[Cell]]) -> bool:
    """Return whether a column's cells, by participant, are one leading value or words that each head several rows.

    Numbers further down are not accepted, since they can be measurements of only some swallows.
    """
    if all(cell == "" for run in runs for cell in run[1:]):
        return 2 * sum(run[0] != "" for run in runs) > len(runs)
    values = [[cell for cell in run if cell != ""] for run in runs]
    heading_count = sum(cell != "" == next_cell for run in runs for cell, next_cell in pairwise(run))
    return (
        all(run[0] != "" for run in runs)
        and 2 * heading_count > sum(map(len, values))
        and 2 * sum(len(cells) > 1 for cells in values) > len(runs)
        and all(all(map(is_word, cells)) and all(a != b for a, b in pairwise(cells)) for cells in values)
    )


def _fill_ditto_marks(rows: Rows, names: dict[int, str], log: ReadLog) -> None:
    for index, name in names.items():
        previous_cell: Cell = ""
        row_numbers = []
        for number, row in rows.items():
            if row[index] in _DITTO_MARKS:
                row[index] = previous_cell
                row_numbers.append(number)
            previous_cell = row[index]
        if row_numbers:
            message = f"Column {name!r}: a ditto mark was read as the value above it ({format_rows(row_numbers)})."
            log.add_note(message, "ditto_marks", column=name)


def _fill_participant_runs(rows: Rows, names: dict[int, str], identifier_indices: Sequence[int], log: ReadLog) -> None:
    """Fill down an identifier that heads each run of rows, and every other column that has values only in those rows.

    Each identifier must occur once, and most must head several rows: otherwise an empty cell is a missing identifier.
    """
    row_list = list(rows.values())
    for identifier_index in identifier_indices:
        cells = [row[identifier_index] for row in row_list]
        starts = [index for index, cell in enumerate(cells) if cell != "" and cell not in _DITTO_MARKS]
        runs = list(zip(starts, [*starts[1:], len(cells)], strict=False))
        if len(runs) < 2 or starts[0] or 2 * sum(end - start > 1 for start, end in runs) <= len(runs):
            continue
        if len({make_comparison_key(cells[start]) for start in starts}) < len(starts):
            if "" in cells:
                name = names[identifier_index]
                message = f"Column {name!r} has repeated identifiers and many empty cells, which were read as missing."
                log.add_note(
                    message, "sparse_identifiers", "Write the identifier in every row.", is_warning=True, column=name
                )
            continue
        continuations = [(row_list[start], row) for start, end in runs for row in row_list[start + 1 : end]]
        filled_indices = [
            index
            for index in names
            if all(row[index] == "" or row[index] in _DITTO_MARKS for _, row in continuations)
            and any(row[index] == "" != first_row[index] for first_row, row in continuations)
        ]
        for first_row, row in continuations:
            for index in filled_indices:
                row[index] = first_row[index]
        if filled_indices:
            message = (
                f"The values of {format_list(repr(names[index]) for index in filled_indices)} are written only in "
            )
            message += (
                f"each participant's first row, and were copied to {format_count(len(continuations), 'row')} below."
            )
            log.add_note(message, "filled_down", columns=[names[index] for index in filled_indices])
        return
