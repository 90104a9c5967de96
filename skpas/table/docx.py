"""Rendering of a table in a Word document."""

import math
import os
from datetime import UTC, datetime
from typing import Any

from skpas._utils.files import write_atomically
from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.table.layout import TableLayout

_MAX_LINES_WITHOUT_PAGE_BREAK = 30
# Lengths are in points.
_FONT_SIZE = 9
_CHARACTER_WIDTH = 0.56 * _FONT_SIZE  # Above the average, so that cells rarely wrap.
_CELL_MARGINS = 16  # Word's default left and right margins, and 5 for a substitute font with wider digits.


def write_table(layout: TableLayout, path: str | os.PathLike[str]) -> None:
    """Write a document that contains one table."""
    document = create_document()
    add_table(document, layout)
    with write_atomically(path) as file:
        document.save(file)


def create_document() -> Any:
    """Return an empty document without the author, dates, thumbnail and Word 2010 mode of python-docx's template."""
    document = import_optional_dependency("docx").Document()
    properties, relationships = document.core_properties, document.part.package.rels
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    for key in [key for key, relationship in relationships.items() if relationship.reltype.endswith("/thumbnail")]:
        del relationships[key]
    for setting in document.settings.element.xpath("w:compat/w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(import_optional_dependency("docx.oxml").ns.qn("w:val"), "15")
    return document


def add_table(document: Any, layout: TableLayout) -> None:
    """Append the title, facts, grid and notes to a python-docx document, without using its named styles."""
    leading_paragraphs = []
    if layout.title:
        leading_paragraphs.append(paragraph := document.add_paragraph())
        paragraph.add_run(layout.title).bold = True
        paragraph.paragraph_format.space_before = _to_length(14)
    for label, text in layout.facts:
        leading_paragraphs.append(paragraph := document.add_paragraph())
        _add_run(paragraph, f"{label}: ").bold = True
        _add_run(paragraph, text)
    for paragraph in leading_paragraphs:
        paragraph.paragraph_format.keep_with_next = True
        paragraph.paragraph_format.space_after = _to_length(3)
    if layout.headings:
        _add_grid(document, layout)
    # Word merges adjacent tables, so a table without notes is followed by an empty paragraph.
    for note in layout.notes or [""]:
        paragraph = document.add_paragraph()
        paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = _to_length(3)
        _add_run(paragraph, note)


def _add_grid(document: Any, layout: TableLayout) -> None:
    right_alignment = import_optional_dependency("docx.enum.text").WD_ALIGN_PARAGRAPH.RIGHT
    grid = document.add_table(rows=0, cols=len(layout.headings))
    page_width = sum(column.width.pt for column in grid.columns)
    max_characters = int((page_width - _CELL_MARGINS * len(layout.headings)) / _CHARACTER_WIDTH)
    character_counts = layout.fit_widths(max_characters, min_width=16)
    widths = [count * _CHARACTER_WIDTH + _CELL_MARGINS for count in character_counts]
    line_count = sum(
        max(math.ceil(len(text) / max(count, 1)) for text, count in zip(row, character_counts, strict=True))
        for row in layout.rows
    )
    keeps_together = line_count <= _MAX_LINES_WITHOUT_PAGE_BREAK
    # Unused width is divided equally, not proportionally, so that the bold heading of a narrow column fits.
    padding = max(page_width - sum(widths), 0) / len(widths)
    # Any excess comes from the columns that can wrap at a space, so that no number is split.
    wrappable_widths = [
        width * any(" " in text for text in texts)
        for width, texts in zip(widths, zip(layout.headings, *layout.rows, strict=True), strict=True)
    ]
    excess = max(sum(widths) - page_width, 0)
    shrink_weights = wrappable_widths if sum(wrappable_widths) > 2 * excess else widths
    for column, width, shrink_weight in zip(grid.columns, widths, shrink_weights, strict=True):
        column.width = _to_length(width + padding - excess * shrink_weight / sum(shrink_weights))
    for index, texts in enumerate([layout.headings, *layout.rows]):
        row = grid.add_row()
        _append_element(row._tr.get_or_add_trPr(), "cantSplit")
        if index == 0:
            _append_element(row._tr.get_or_add_trPr(), "tblHeader")
        edges = ("top", "bottom") if index == 0 else ("bottom",) if index == len(layout.rows) else ()
        for cell, text, right_aligned in zip(row.cells, texts, layout.right_aligned, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = _to_length(1)
            paragraph.paragraph_format.keep_with_next = (keeps_together and index < len(layout.rows)) or None
            paragraph.alignment = right_alignment if right_aligned else None
            _add_run(paragraph, text).bold = index == 0 or None
            if edges:
                borders = _append_element(cell._tc.get_or_add_tcPr(), "tcBorders")
                for edge in edges:
                    _append_element(borders, edge, val="single", sz="6", color="auto")


def _to_length(points: float) -> Any:
    return import_optional_dependency("docx.shared").Pt(points)


def _add_run(paragraph: Any, text: str) -> Any:
    run = paragraph.add_run(text)
    run.font.size = _to_length(_FONT_SIZE)
    return run


def _append_element(parent: Any, tag: str, **attributes: str) -> Any:
    """Append a WordprocessingML element for which python-docx has no API."""
    oxml = import_optional_dependency("docx.oxml")
    element = oxml.OxmlElement(f"w:{tag}", {oxml.ns.qn(f"w:{name}"): value for name, value in attributes.items()})
    parent.append(element)
    return element
