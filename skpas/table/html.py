"""Rendering of a table as an HTML fragment."""

from collections.abc import Callable, Sequence
from html import escape

from skpas.table.layout import TableLayout

STYLE = """\
.skpas-table .skpas-title { font-weight: bold; margin: 0.6em 0; }
.skpas-table .skpas-facts { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: 0.1em 1em; }
.skpas-table .skpas-facts dt, .skpas-table .skpas-facts dd { float: none; width: auto; margin: 0; padding: 0; }
.skpas-table .skpas-scroll { overflow-x: auto; }
.skpas-table table { border-collapse: collapse; border-top: 2px solid; border-bottom: 2px solid; margin: 0.6em 0; }
.skpas-table thead { border-bottom: 1px solid; }
.skpas-table table .skpas-text { text-align: left; padding: 0.25em 0.7em; }
.skpas-table table .skpas-number { text-align: right; padding: 0.25em 0.7em; font-variant-numeric: tabular-nums; }
.skpas-table td.skpas-number { white-space: nowrap; }
.skpas-table .skpas-notes { font-size: 0.9em; max-width: 60em; }
"""
"""The CSS for notebooks and reports. Every selector is scoped to ``.skpas-table``."""

# MathJax never pairs delimiters across elements, which protects the text where a sanitizer strips the classes.
_MATHJAX_ESCAPES = str.maketrans({"$": "<span>$</span>", "\\": "<span>\\</span>"})


def render_table(layout: TableLayout, escape_text: Callable[[str], str] = escape) -> str:
    """Return a ``div`` of class ``skpas-table``, with the classes that make MathJax 2 and 3 skip it."""
    classes = ["skpas-number" if right_aligned else "skpas-text" for right_aligned in layout.right_aligned]

    def render_row(tag: str, row: Sequence[str], attributes: str = "") -> str:
        cells = zip(classes, map(escape_text, row), strict=True)
        return "<tr>" + "".join(f'<{tag} class="{name}"{attributes}>{text}</{tag}>' for name, text in cells) + "</tr>"

    lines = ['<div class="skpas-table tex2jax_ignore mathjax_ignore">']
    if layout.title:
        lines += [f'<p class="skpas-title">{escape_text(layout.title)}</p>']
    if layout.facts:
        facts = (f"<dt>{escape_text(label)}</dt><dd>{escape_text(text)}</dd>" for label, text in layout.facts)
        lines += ['<dl class="skpas-facts">', *facts, "</dl>"]
    if layout.headings:
        lines += ['<div class="skpas-scroll"><table>', "<thead>", render_row("th", layout.headings, ' scope="col"')]
        lines += ["</thead>", "<tbody>", *(render_row("td", row) for row in layout.rows), "</tbody>", "</table></div>"]
    if layout.notes:
        lines += ['<ul class="skpas-notes">', *(f"<li>{escape_text(note)}</li>" for note in layout.notes), "</ul>"]
    return "\n".join([*lines, "</div>"])


def render_for_notebook(layout: TableLayout) -> str:
    """Return the fragment with a ``style`` element, and with the MathJax delimiters escaped."""
    return f"<style>\n{STYLE}</style>\n{render_table(layout, lambda text: escape(text).translate(_MATHJAX_ESCAPES))}"
