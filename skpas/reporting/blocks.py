"""Tables and figures in the form in which a report's sections display them."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import pandas as pd

from skpas._utils.text import format_list
from skpas.plots._tables import pivot_by_category
from skpas.reporting.figures import FigureRequest
from skpas.table import Table, format_percent
from skpas.table.display import make_unique_heading

_MAX_FIGURE_ROWS = 40

DraftBlock = str | Table | FigureRequest
"""A block whose figure, if it is one, is not yet rendered."""


def hide_repeated_labels(table: Table, column_count: int) -> Table:
    """Return a copy that displays the labels in the first `column_count` columns only where they change."""
    table, cells = copy(table), pd.DataFrame(table.display)
    labels = cells.iloc[:, :column_count]
    cells.iloc[:, :column_count] = labels.mask((labels == labels.shift()).cummin(axis=1), "")
    table.display = cells.to_dict("list")
    return table


def format_title(subject: str, by: Sequence[str]) -> str:
    return f"{subject} by {format_list(by)}" if by else subject


def count_plot_rows(table: Table) -> int:
    frame = table.to_frame()
    return len(pivot_by_category(frame)[0] if "category" in frame else frame)


def request_figure(
    plot: Callable[..., Any], table: Table, title: str, explanation: str = "", max_rows: int = _MAX_FIGURE_ROWS
) -> DraftBlock:
    """Return the figure of `table`, captioned with `title` and `explanation`, or the reason why it is omitted."""
    if count_plot_rows(table) > max_rows:
        return f"A figure is left out, because it would have more than {max_rows} rows or lines: {title}."
    return FigureRequest(plot, table, f"{title}. {explanation}".rstrip())


def build_crosstab(table: Table, title: str, by: list[str]) -> Table:
    """Pivot a frequency table to one row per group and one column per category."""
    frame = table.to_frame()
    groups, categories, (counts, totals, percents) = pivot_by_category(frame, "count", "total", "percent")
    display = {", ".join(by) or "Group": groups}
    display[make_unique_heading("N", display)] = [f"{total:.0f}" for total in totals[:, 0]]
    format_cell = (lambda percent: format_percent(percent / 100)) if len(categories) <= 4 else _format_integer_percent
    for index, category in enumerate(categories):
        pairs = zip(counts[:, index], percents[:, index], strict=True)
        cells = [f"{count:.0f} ({format_cell(percent)})" if count else "0" for count, percent in pairs]
        display[make_unique_heading(category, display)] = cells
    note = "Each cell is the number of swallows and, in brackets, its percentage of the row."
    return Table(frame, title=title, facts=table.facts, notes=[note], display=display)


def _format_integer_percent(percent: float) -> str:
    return "<1" if percent < 1 else ">99" if 99 < percent < 100 else str(int(percent + 0.5))
