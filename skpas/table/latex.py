"""Rendering of a table as LaTeX that fits the page of the article class, at 10 to 12 points."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from skpas.table.latex_text import escape_text, estimate_width
from skpas.table.layout import TableLayout

# Widths are in digits.
_LINE_WIDTHS = {"small": 70, "footnotesize": 77, "scriptsize": 84, "tiny": 98}
_COLUMN_SPACING = 1.9
_PREFERRED_TEXT_WIDTH = 20
_MIN_TEXT_WIDTH = 14
_MAX_FLOAT_LINES = 36

_MINUS_SIGN = re.compile(r"(?<![^ (])-(?=[\d∞])")
_LONG_WORD = re.compile(r"\S{15,}")
_WORD_FRAGMENT = re.compile(r"[^\W_]{1,12}[\W_]{0,2}(?=\S)|[\W_]{1,8}(?=\S)")


class _GridGeometry(NamedTuple):
    """A font size, and the width of each column as allotted and without wrapping."""

    font_size: str
    widths: list[float]
    full_widths: list[float]

    def is_wrapped(self, index: int) -> bool:
        return self.widths[index] < self.full_widths[index]


def render_table(layout: TableLayout) -> str:
    """Return a ``table`` float, or a ``longtable`` if the float might be taller than a page."""
    headings, *rows = (_prepare_cells(row, layout) for row in (layout.headings, *layout.rows))
    geometry = _fit_grid(headings, rows, layout.right_aligned)
    fact_texts = [f"{label}: {text}" for label, text in layout.facts]
    caption = [f"\\caption{{{escape_text(layout.title)}}}"] if layout.title else []
    facts, notes = (_render_paragraphs(texts) for texts in (fact_texts, layout.notes))
    header = [r"\toprule", _render_row(headings, layout, geometry), r"\midrule"]
    body = [*(_render_row(row, layout, geometry) for row in rows), r"\bottomrule"]
    columns = _build_column_specification(layout, geometry)
    style = rf"\{geometry.font_size}\setlength{{\tabcolsep}}{{0.45em}}"
    line_count = sum(
        _count_lines(text, _LINE_WIDTHS["footnotesize"]) for text in (layout.title, *fact_texts, *layout.notes)
    )
    line_count += sum(max(map(_count_lines, row, geometry.widths), default=0) for row in (headings, *rows))
    if line_count > _MAX_FLOAT_LINES and headings:
        headers = [*(rf"{line}\tabularnewline" for line in caption), *header, r"\endfirsthead", *header, r"\endhead"]
        grid = [f"\\begin{{longtable}}{{{columns}}}", *headers, *body, r"\end{longtable}"]
        return "\n".join([rf"\begingroup{style}", *grid, *facts, *notes, r"\endgroup", ""])
    grid = [rf"\begin{{center}}{style}", f"\\begin{{tabular}}{{{columns}}}", *header, *body, r"\end{tabular}"]
    grid = [*grid, r"\end{center}"] if headings else []
    return "\n".join([r"\begin{table}[htbp]", *caption, *facts, *grid, *notes, r"\end{table}", ""])


def _prepare_cells(row: Sequence[str], layout: TableLayout) -> list[str]:
    cells = zip(row, layout.right_aligned, strict=True)
    return [_MINUS_SIGN.sub("−", cell) if is_numeric else cell for cell, is_numeric in cells]


def _add_break_points(text: str) -> str:
    """Insert zero-width spaces in words that can be wider than a column."""
    return _LONG_WORD.sub(lambda word: _WORD_FRAGMENT.sub("\\g<0>\u200b", word[0]), text)


def _measure_words(text: str) -> list[float]:
    return list(map(estimate_width, re.split("[ \u200b]", _add_break_points(text))))


def _count_lines(text: str, width: float) -> int:
    if estimate_width(text) <= width:
        return 1
    line_count, position = 1, 0.0
    for word_width in _measure_words(text):
        if position and position + word_width > width:
            line_count, position = line_count + 1, 0
        position += word_width + estimate_width(" ")
    return line_count


def _fit_grid(headings: list[str], rows: list[list[str]], right_aligned: list[bool]) -> _GridGeometry:
    """Return the largest font in which the columns fit. Text and headings wrap before numbers do."""
    columns = list(zip(headings, *rows, strict=True))
    full_widths = [max(map(estimate_width, column)) for column in columns]
    word_widths = [max(max(_measure_words(cell)) for cell in column) for column in columns]
    cell_widths = [max(map(estimate_width, column[1:]), default=0) for column in columns]
    for font_size, text_width, number_width in (
        ("small", _PREFERRED_TEXT_WIDTH, math.inf),
        ("footnotesize", _PREFERRED_TEXT_WIDTH, math.inf),
        ("scriptsize", _MIN_TEXT_WIDTH, math.inf),
        ("scriptsize", 0, 0),
        ("tiny", 0, 0),
    ):
        widths = [
            max(word_width, min(cell_width, number_width if is_numeric else text_width))
            for word_width, cell_width, is_numeric in zip(word_widths, cell_widths, right_aligned, strict=True)
        ]
        spare_width = _LINE_WIDTHS[font_size] - _COLUMN_SPACING * (len(columns) - 1) - sum(widths)
        if spare_width >= 0:
            break
    # Cells get the spare width before headings do, and the smallest shortfall is met first.
    for targets in (cell_widths, full_widths):
        shortfalls = sorted((target - widths[index], index) for index, target in enumerate(targets))
        for rank, (shortfall, index) in enumerate(shortfalls):
            if (increment := min(shortfall, spare_width / (len(shortfalls) - rank))) > 0:
                widths[index] = targets[index] if increment == shortfall else widths[index] + increment
                spare_width -= increment
    return _GridGeometry(font_size, widths, full_widths)


def _render_paragraphs(texts: list[str]) -> list[str]:
    paragraphs = [rf"{escape_text(_add_break_points(text))}\par" for text in texts]
    return [r"{\smallskip\footnotesize\raggedright", *paragraphs, "}"] if texts else []


def _render_row(row: list[str], layout: TableLayout, geometry: _GridGeometry) -> str:
    cells = [
        rf"\ragged{'left' if layout.right_aligned[index] else 'right'} {escape_text(_add_break_points(cell))}"
        if geometry.is_wrapped(index)
        else escape_text(cell)
        for index, cell in enumerate(row)
    ]
    # \raggedright and \raggedleft redefine \\ within their cell.
    return " & ".join(cells) + (r" \tabularnewline" if row and geometry.is_wrapped(len(row) - 1) else r" \\")


def _build_column_specification(layout: TableLayout, geometry: _GridGeometry) -> str:
    """Return ``r`` for a numeric column, ``l`` for a text column, and ``p`` for one that wraps."""
    column_types = (
        f"p{{{width / _LINE_WIDTHS[geometry.font_size]:.3f}\\linewidth}}"
        if geometry.is_wrapped(index)
        else "lr"[is_numeric]
        for index, (width, is_numeric) in enumerate(zip(geometry.widths, layout.right_aligned, strict=True))
    )
    return f"@{{}}{''.join(column_types)}@{{}}"
