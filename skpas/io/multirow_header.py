"""Conversion of a header of two or three rows, in which a label spans several columns, to one row of names."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

from skpas._utils.text import format_level
from skpas.io.cells import count_nonempty, make_comparison_key, parse_cell
from skpas.io.source import Sheet

_MAX_TITLE_ROWS = 20


def flatten_header(sheet: Sheet) -> Sheet:
    """Return a copy in which the last row of a multirow header has names such as ``Thin_1``, or else `sheet`."""
    counts = list(map(count_nonempty, sheet.rows[:_MAX_TITLE_ROWS]))
    for top, count in enumerate(counts):
        for bottom in (top + 2, top + 1):
            if bottom < len(sheet.rows) and (names := _join_rows(sheet, top, bottom)):
                rows = [*([] for _ in range(bottom)), names, *sheet.rows[bottom + 1 :]]
                return replace(sheet, rows=rows)  # type: ignore[arg-type]
        if 2 * count > max(counts):  # This row is not a title, so no header starts below it.
            break
    return sheet


def _join_rows(sheet: Sheet, top: int, bottom: int) -> list[str] | None:
    """Return the column names, if the rows with indices `top` to `bottom` form one header."""
    rows = sheet.rows[top : bottom + 1]
    if not all(map(count_nonempty, rows)):
        return None
    width = max(map(len, rows))
    *upper_rows, labels = ([*map(format_level, row), *[""] * (width - len(row))] for row in rows)
    first_index = next(index for index, cells in enumerate(zip(*upper_rows, labels, strict=True)) if any(cells))
    if not any(upper_rows[0][first_index + 1 :]):  # A title.
        return None
    prefixes: list[tuple[str, ...]] = [()] * width
    for row_index, row in enumerate(upper_rows, top):
        row = _fill_spans(row, labels, prefixes, sheet.merged_spans.get(row_index))
        # A vertically merged cell repeats its label in each row.
        prefixes = [
            (*prefix, text) if text and text not in (*prefix, label) else prefix
            for prefix, text, label in zip(prefixes, row, labels, strict=True)
        ]
    groups = [list(group) for prefix, group in groupby(range(width), prefixes.__getitem__) if prefix]
    keys = list(map(make_comparison_key, labels))
    spans = [group for group in groups if len({keys[index] for index in group} - {""}) == len(group) > 1]
    # A header above a row of data has two texts in most columns, and no span.
    other_count = sum(bool(labels[index]) for group in groups if group not in spans for index in group)
    if not spans or other_count > (0 if len(spans) == 1 else sum(map(len, spans)) // 2):
        return None
    key_counts, names = Counter(keys), list(labels)
    for group in groups:
        is_repeated = [key_counts[keys[index]] > 1 or parse_cell(labels[index]) is not None for index in group]
        needs_prefix = any(is_repeated) or make_comparison_key(prefixes[group[0]][-1]) in ("pas", "pas score")
        if any(is_repeated) and group is groups[-1] and bottom - 1 not in sheet.merged_spans:
            # Without merged cells the last span has no end, so it stops after its last label that other spans have.
            group = group[: len(group) - is_repeated[::-1].index(True)]
        for index in group:
            if needs_prefix or not labels[index]:
                names[index] = "_".join(filter(None, (*prefixes[index], labels[index])))
    name_keys = [make_comparison_key(name) for name in names if name]
    return names if names != labels and len(set(name_keys)) == len(name_keys) else None


def _fill_spans(
    row: list[str], labels: list[str], prefixes: list[tuple[str, ...]], merged_spans: list[tuple[int, int]] | None
) -> list[str]:
    """Repeat each text across its merged range or, if the row has none, across the empty cells to its right."""
    row = list(row)
    for index in range(1, len(row)):
        if merged_spans:
            continues_span = any(left < index <= right for left, right in merged_spans)
        else:
            continues_span = bool(labels[index - 1] and labels[index]) and prefixes[index] == prefixes[index - 1]
        if continues_span and not row[index]:
            row[index] = row[index - 1]
    return row
