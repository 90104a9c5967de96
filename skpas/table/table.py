"""The type of every inferential or descriptive result."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from skpas.exceptions import DataError
from skpas.table import docx, html, latex, markdown, text
from skpas.table.display import build_default_display
from skpas.table.layout import TableLayout, is_numeric_column, to_printable


class Table:
    """A result: tidy, unrounded numbers, their formatted display, and notes.

    Parameters
    ----------
    data : mapping of str to array-like, or pandas.DataFrame
        The tidy, unrounded columns.
    title : str
    facts : sequence of (str, str)
        Labels and their texts, shown above the table.
    notes : sequence of str
        Sentences shown below the table. Those that skpas writes may be subclasses of str with a ``code``.
    display : mapping of str to list of str, or callable, optional
        The headings and cells that every rendered format shows. By default they are derived from `data`. A
        callable takes no argument, and is called when they are first needed.
    metadata : mapping, optional
        Values that describe the result for plots and reports, such as its confidence level. No format renders them.

    Attributes
    ----------
    title : str
    facts : list of (str, str)
    notes : list of str
    display : dict of str to list of str
    metadata : dict

    Examples
    --------
    >>> table = Table({"term": ["thin"], "estimate": [1.3465], "p_value": [0.0002]}, notes=["Wald test."])
    >>> table
    Term  Estimate       p
    ----  --------  ------
    thin      1.35  <0.001
    <BLANKLINE>
    Wald test.
    >>> table.to_frame()["estimate"].item()
    1.3465
    """

    def __init__(
        self,
        data: Mapping[str, Any] | pd.DataFrame,
        *,
        title: str = "",
        facts: Iterable[tuple[str, str]] = (),
        notes: Iterable[str] = (),
        display: Mapping[str, Sequence[str]] | Callable[[], Mapping[str, Sequence[str]]] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self._data = data.copy() if isinstance(data, pd.DataFrame) else dict(data)
        self._display = display if display is None or callable(display) else _copy_display(display)
        self.title = title
        self.facts = list(facts)
        self.notes = list(notes)
        self.metadata = dict(metadata or {})

    @property
    def display(self) -> dict[str, list[str]]:
        """The headings and cells that every rendered format shows."""
        if self._display is None:
            self._display = build_default_display(self.to_frame())
        elif callable(self._display):
            self._display = _copy_display(self._display())
        return self._display

    @display.setter
    def display(self, columns: dict[str, list[str]]) -> None:
        self._display = columns

    def to_frame(self) -> pd.DataFrame:
        """Return the tidy, unrounded result as a new DataFrame."""
        return pd.DataFrame(self._data, copy=True)

    def to_markdown(self) -> str:
        """Return the title, facts, table and notes as GitHub-flavoured Markdown."""
        return markdown.render_table(build_layout(self))

    def to_html(self) -> str:
        """Return an unstyled HTML fragment, whose parts have classes that start with ``skpas-``."""
        return html.render_table(build_layout(self))

    def to_latex(self) -> str:
        """Return LaTeX that needs the ``booktabs`` package and, for a table taller than a page, ``longtable``."""
        return latex.render_table(build_layout(self))

    def to_docx(self, path: str | os.PathLike[str]) -> None:
        """Write a Word document that holds an editable table. This needs the ``report`` extra."""
        docx.write_table(build_layout(self), path)

    def _repr_html_(self) -> str:
        return html.render_for_notebook(build_layout(self))

    def __repr__(self) -> str:
        return text.render_table(build_layout(self))


def _copy_display(display: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    return {heading: list(cells) for heading, cells in display.items()}


def build_layout(table: Table) -> TableLayout:
    """Return the record that the formats render."""
    columns = [list(map(to_printable, cells)) for cells in table.display.values()]
    if len(set(map(len, columns))) > 1:
        lengths = ", ".join(f"{heading!r} has {len(cells)}" for heading, cells in table.display.items())
        message = f"The columns of display differ in length: {lengths}. Give every column one cell per row."
        raise DataError(message, "invalid_parameter", parameter="display")
    return TableLayout(
        title=to_printable(table.title),
        facts=[(to_printable(label), to_printable(value)) for label, value in table.facts],
        headings=list(map(to_printable, table.display)),
        rows=list(zip(*columns, strict=True)),
        right_aligned=list(map(is_numeric_column, columns)),
        notes=list(map(to_printable, table.notes)),
    )
