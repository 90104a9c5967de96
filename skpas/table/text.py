"""Rendering of a table as plain text for a terminal."""

from itertools import zip_longest

from skpas.table.layout import TableLayout, measure_width, pad_text

LINE_WIDTH = 100
_COLUMN_SEPARATOR = "  "


def render_table(layout: TableLayout) -> str:
    """Return the title, facts, grid and notes, wrapped at `LINE_WIDTH` unless the numeric columns are wider."""
    label_width = max((measure_width(label) for label, _ in layout.facts), default=0) + 2
    facts = [line for label, text in layout.facts for line in _wrap_indented(pad_text(f"{label}:", label_width), text)]
    notes = [line for note in layout.notes for line in _wrap_indented("- " if len(layout.notes) > 1 else "", note)]
    blocks = [wrap_text(layout.title, LINE_WIDTH), facts, _render_grid(layout), notes]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if any(block))


def wrap_text(text: str, width: int) -> list[str]:
    """Split `text` at spaces into lines of display width at most `width`. Only a wider word is split internally."""
    if measure_width(text) <= width:
        return [text]
    lines, line_width = [""], 0
    for word in text.split(" "):
        word_width = measure_width(word)
        if lines[-1] and (line_width := line_width + 1 + word_width) <= width:
            lines[-1] += f" {word}"
            continue
        if lines[-1]:
            lines.append("")
        for piece in [word] if word_width <= width else word:
            if measure_width(lines[-1] + piece) > width:
                lines.append("")
            lines[-1] += piece
        line_width = measure_width(lines[-1])
    return lines


def _wrap_indented(prefix: str, text: str) -> list[str]:
    """Wrap `text` after `prefix`, with a hanging indent of the width of `prefix`."""
    first_line, *other_lines = wrap_text(text, max(LINE_WIDTH - measure_width(prefix), 30))
    return [prefix + first_line, *(" " * measure_width(prefix) + line for line in other_lines)]


def _render_grid(layout: TableLayout) -> list[str]:
    widths = layout.fit_widths(LINE_WIDTH - len(_COLUMN_SEPARATOR) * (len(layout.headings) - 1), min_width=24)
    return [
        _COLUMN_SEPARATOR.join(map(pad_text, line_cells, widths, layout.right_aligned))
        for row in (layout.headings, ["-" * width for width in widths], *layout.rows)
        for line_cells in zip_longest(*map(wrap_text, row, widths), fillvalue="")
    ]
