"""A report as a Word document with editable tables."""

from io import BytesIO
from typing import Any

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.reporting.document import Alert, Content, Finding, RenderedFigure, insert_alerts
from skpas.table import Table, build_layout, docx
from skpas.table.layout import to_printable

_PAGE_MARGIN, _MAX_FIGURE_HEIGHT = 0.85, 8.5  # inches


def render_docx(content: Content) -> bytes:
    """Return the bytes of a ``.docx`` file."""
    units, document = import_optional_dependency("docx.shared"), docx.create_document()
    document.core_properties.title = content.title
    page = document.sections[0]
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = units.Inches(_PAGE_MARGIN)
    document.styles["Normal"].font.size = units.Pt(10.5)
    document.styles["Normal"].font.name = "Arial"
    document.styles["Title"].font.size = units.Pt(20)
    document.add_heading(to_printable(content.title), 0)
    document.add_paragraph(to_printable(content.subtitle))
    for section in insert_alerts(content):
        document.add_heading(section.title, 1)
        for block in section.blocks:
            if isinstance(block, Table):
                docx.add_table(document, build_layout(block))
            elif isinstance(block, RenderedFigure):
                _add_figure(document, block)
            else:
                run = document.add_paragraph().add_run(to_printable(block))
                run.bold = (isinstance(block, Finding) and block is section.blocks[0]) or None
                run.italic = isinstance(block, Alert) or None
    document.save(buffer := BytesIO())
    return buffer.getvalue()


def _add_figure(document: Any, figure: RenderedFigure) -> None:
    units, (width, height) = import_optional_dependency("docx.shared"), figure.size
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    paragraph.paragraph_format.space_before, paragraph.paragraph_format.space_after = units.Pt(10), units.Pt(2)
    scale = min(1, _MAX_FIGURE_HEIGHT / height)
    shape = paragraph.add_run().add_picture(BytesIO(figure.png), units.Inches(width * scale))
    shape._inline.docPr.set("descr", to_printable(figure.caption))
    document.add_paragraph(to_printable(figure.caption), "Caption")
