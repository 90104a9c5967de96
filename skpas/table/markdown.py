"""Rendering of a table as GitHub-flavoured Markdown."""

import re

from skpas.table.layout import TableLayout, pad_text

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "\\*_[]|$~^#"} | {"`": "&#96;", "&": "&amp;", ">": "&gt;"}
)
_TAG_START = re.compile(r"<(?![\d ])")
_URL = re.compile(r"((?:https?://|ftp://|\bwww\.)[^\s`|]*[^\s`|.,;:)])", re.IGNORECASE)
_BLOCK_MARKER = re.compile(r"^[-+=]|^(\d+)([.)])(?= |$)")


def render_table(layout: TableLayout) -> str:
    """Return the title in bold, the facts as a list, a pipe table, and one paragraph per note."""
    headings, *rows = (tuple(map(_escape_text, row)) for row in (layout.headings, *layout.rows))
    widths = [max(width, 3) for width in layout._replace(headings=list(headings), rows=rows).widths]
    delimiter_row = [
        "-" * (width - 1) + ":" if right_aligned else ":" + "-" * (width - 1)
        for width, right_aligned in zip(widths, layout.right_aligned, strict=True)
    ]
    grid = [" | ".join(map(pad_text, row, widths, layout.right_aligned)) for row in (headings, delimiter_row, *rows)]
    blocks = [
        f"**{_escape_text(layout.title)}**" if layout.title else "",
        "\n".join(f"- {_escape_paragraph(f'{label}: {text}')}" for label, text in layout.facts),
        "\n".join(f"| {line} |" for line in grid) if widths else "",
        *map(_escape_paragraph, layout.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escape_text(text: str) -> str:
    """Escape inline markup. ``<0.001`` cannot start a tag, so it is not escaped.

    A URL becomes a code span, because GitHub would make it a link and show any backslash in it.
    """
    return "".join(
        f"`{part}`" if index % 2 else _TAG_START.sub("&lt;", part.translate(_ESCAPES))
        for index, part in enumerate(_URL.split(text))
    )


def _escape_paragraph(text: str) -> str:
    """Escape inline markup, and a leading list marker or setext heading underline."""
    return _BLOCK_MARKER.sub(lambda match: f"{match[1] or ''}\\{match[2] or match[0]}", _escape_text(text))
