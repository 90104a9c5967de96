"""Detection of the rows of a sheet that are totals, other summaries or footnotes."""

import re
from collections import Counter
from functools import cache
from itertools import islice, takewhile

import numpy as np

from skpas._data.identifiers import is_identifier_name
from skpas._utils.text import format_level
from skpas.io.cells import NUMERIC_MISSING_MARKERS, Cell, Rows, count_nonempty, is_word, make_comparison_key, parse_cell

_AGGREGATE = r"(?:sub-?|grand )?totals?|sum|mean|average|avg|median|gesamt|summe|mittelwert|moyenne|totale|totaal"
_SUMMARY_LABEL = re.compile(
    rf"(?:.{{1,40}} )?(?:{_AGGREGATE})(?:\W.{{0,40}})?"
    r"|(?:n|count|overall|worst|mode|min|max|minimum|maximum|range|iqr"
    r"|sd|se|sem|stdev|std\.? ?dev\w*|standard deviation)(?:\W{0,2}| ?[=(].{0,20})"
)
_STRICT_SUMMARY_LABEL = re.compile(rf"(?:{_AGGREGATE}|worst)\W?")
_FREE_TEXT = re.compile(r"[^\W\d]\W* | [^\W\d]|:$|^\W{3,}$")
_FOOTNOTE = re.compile(r"# |[*†]|(?:notes?|source|key|legend|abbreviations|exported)\b")
_NAME_LIKE_LABELS = ("sd", "se", "sem", "max", "min")
_MAX_SUMMARY_ROWS = 8


def is_strict_summary_label(cell: Cell) -> bool:
    return bool(_STRICT_SUMMARY_LABEL.fullmatch(make_comparison_key(cell)))


def find_summary_labels(rows: Rows) -> dict[int, int]:
    """Map the number of each row that has a label such as "Total" or "SD" to the column index of the first one."""
    texts = (cell for cell in set().union(*rows.values()) if isinstance(cell, str))
    labels = {text for text in texts if _SUMMARY_LABEL.fullmatch(make_comparison_key(text))}
    return {
        number: next(index for index, cell in enumerate(row) if cell in labels)
        for number, row in rows.items()
        if not labels.isdisjoint(row)
    }


def _is_summary_row(row: list[Cell], label_index: int) -> bool:
    """Return whether the summary label is the first non-empty cell of `row`, and its only word."""
    return not count_nonempty(row[:label_index]) and not any(map(is_word, row[label_index + 1 :]))


def find_footer(rows: Rows, label_indices: dict[int, int], column_count: int) -> list[int]:
    """Return the trailing rows that are summaries or notes, and whose first cell is unique in its column."""
    count_keys = cache(lambda index: Counter(map(cache(make_comparison_key), (row[index] for row in rows.values()))))
    row_numbers = []
    for number, row in reversed(rows.items()):
        index, key = next((index, make_comparison_key(cell)) for index, cell in enumerate(row) if cell != "")
        is_single_cell = count_nonempty(row) == 1 < column_count
        is_text = is_single_cell and _FREE_TEXT.search(key) and key not in NUMERIC_MISSING_MARKERS
        is_note = (is_text or _FOOTNOTE.match(key)) and all(parse_cell(cell) is None for cell in row)
        is_summary = number in label_indices and _is_summary_row(row, label_indices[number])
        if not (is_note or is_summary) or count_keys(index)[key] > 1:
            break
        row_numbers.append(number)
    summary_numbers = [number for number in row_numbers if number in label_indices]
    if len(summary_numbers) == 1 and _is_named_participant(rows, summary_numbers[0], label_indices[summary_numbers[0]]):
        return row_numbers[: row_numbers.index(summary_numbers[0])][::-1]
    return row_numbers[::-1]


def _is_named_participant(rows: Rows, row_number: int, label_index: int) -> bool:
    """Return whether a label such as SD or Max is below other names, and its numbers are no statistic of their rows."""
    row, rows_above = rows[row_number], [row for number, row in rows.items() if number < row_number]
    if not rows_above or make_comparison_key(row[label_index]) not in _NAME_LIKE_LABELS:
        return False
    columns = [Counter(column) for column in zip(*rows_above, strict=True)]
    are_names = all(is_word(cell) and not re.search(r"\d", str(cell)) for cell in columns[label_index])
    return are_names and not _is_column_statistic(row, columns)


def find_unlabeled_summaries(
    rows: Rows, header: list[Cell], score_indices: set[int], factor_indices: set[int]
) -> list[int]:
    """Return the trailing rows that have the shape of a summary, in any language.

    The first cell of such a row is its only word, has no digit, and is unique in its column. The row also differs from
    the rows of data: they have predictors that it lacks, they all have a number in that column, or its numbers are a
    statistic of theirs.
    """
    get_label_index = cache(lambda number: next(index for index, cell in enumerate(rows[number]) if cell != ""))
    has_digit = cache(lambda cell: isinstance(cell, float) or any(map(str.isdigit, cell)))

    def is_candidate(number: int) -> bool:
        label = rows[number][index := get_label_index(number)]
        has_shape = is_word(label) and not has_digit(label) and _is_summary_row(rows[number], index)
        return has_shape and index not in score_indices and sum(row[index] == label for row in rows.values()) == 1

    candidates = list(islice(takewhile(is_candidate, reversed(rows)), min(_MAX_SUMMARY_ROWS, len(rows) // 3)))
    if not candidates:
        return []
    columns = [Counter(column) for column in zip(*list(rows.values())[: -len(candidates)], strict=True)]
    complete_indices = {index for index, counts in enumerate(columns) if "" not in counts} - score_indices

    def is_summary(number: int) -> bool:
        label_index, row = get_label_index(number), rows[number]
        label_counts, predictor_indices = columns[label_index], complete_indices - {label_index}
        empty_indices = {index for index in predictor_indices if row[index] == ""}
        if empty_indices == predictor_indices and len(empty_indices) > 1:
            return True
        labels, are_labels_repeated = label_counts.keys() - {""}, min(label_counts.values()) > 1
        if empty_indices:
            # Where each participant has one row, a unique name with an empty predictor is a participant.
            lacks_levels = any(all(map(is_word, columns[index])) for index in empty_indices)
            lacks_predictors = lacks_levels or empty_indices == predictor_indices
            return all(map(has_digit, labels)) or (are_labels_repeated and lacks_predictors)
        if label_index in factor_indices:
            return False
        if not any(map(is_word, labels)):
            return True
        is_level = label_index < len(header) and not is_identifier_name(format_level(header[label_index]))
        may_be_summary = all(map(has_digit, labels)) or (are_labels_repeated and is_level and bool(score_indices))
        return may_be_summary and _is_column_statistic(row, columns)

    return list(takewhile(is_summary, candidates))[::-1]


def _is_column_statistic(row: list[Cell], columns: list[Counter[Cell]]) -> bool:
    """Return whether the numbers in `row` are one rounded statistic of `columns`, or a fraction under integers."""
    matches = []
    for cell, counts in zip(row, columns, strict=True):
        number_counts = {key: count for key, count in counts.items() if parse_cell(key) is not None}
        if (value := parse_cell(cell)) is None or not number_counts:
            continue
        numbers = np.repeat(np.array(list(map(parse_cell, number_counts)), float), list(number_counts.values()))
        if value % 1 and not (numbers % 1).any():
            return True
        mode = parse_cell(max(number_counts, key=number_counts.__getitem__))
        statistics = [numbers.mean(), np.median(numbers), mode, numbers.min(), numbers.max(), numbers.sum()]
        statistics += [len(numbers), numbers.std(ddof=min(1, len(numbers) - 1))]
        matches.append(abs(np.array(statistics, float) - value) <= 0.5)
    return bool(matches) and bool(np.all(matches, axis=0).any())


def find_subtotals(rows: Rows, label_indices: dict[int, int]) -> list[int]:
    """Return the summary rows that are empty in a column of words, or have a strict label in a column with no words.

    The label alone is insufficient: "Total" is also a type of laryngectomy, and "Max" a level of assistance or a
    name. A label that rows of data also have is such a value.
    """
    candidates = {n: index for n, index in label_indices.items() if n in rows and _is_summary_row(rows[n], index)}
    if not candidates:
        return []
    other_rows = (row for number, row in rows.items() if number not in candidates)
    columns = list(map(set, zip(*other_rows, strict=True)))
    word_flags = [set(map(is_word, column)) for column in columns]
    word_columns = [index for index, flags in enumerate(word_flags) if all(flags)]
    wordless_columns = {index for index, flags in enumerate(word_flags) if not any(flags)}
    return [
        number
        for number, label_index in candidates.items()
        if (
            any(rows[number][index] == "" for index in word_columns)
            and rows[number][label_index] not in columns[label_index]
        )
        or (label_index in wordless_columns and is_strict_summary_label(rows[number][label_index]))
    ]
