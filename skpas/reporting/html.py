"""A report as a self-contained HTML page without scripts."""

from base64 import b64encode
from html import escape

from skpas.reporting.document import Alert, Block, Content, Finding, RenderedFigure, insert_alerts
from skpas.table import Table, html
from skpas.table.layout import to_printable

_STYLE = """\
body { font: 16px/1.5 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; color: #1c1c1c; background: white;
  max-width: 60rem; margin: 0 auto; padding: 0.5rem 1rem 4rem; overflow-wrap: break-word; }
h1 { font-size: 1.7em; line-height: 1.2; margin-bottom: 0.3em; }
h2 { font-size: 1.3em; color: #31446b; border-bottom: 1px solid #ccc; margin-top: 1.8em; }
nav { display: flex; flex-wrap: wrap; gap: 0.1em 1.1em; font-size: 0.9em; }
a { color: #1f5a96; }
.subtitle { color: #555; margin-top: 0; }
.alert { background: #fff6dd; border-left: 4px solid #b97c00; padding: 0.6em 0.9em; font-size: 0.9em; }
.finding { background: #eef3fa; border-left: 4px solid #31446b; padding: 0.45em 0.9em; margin: 0; }
h2 + .finding { font-weight: 600; }
#section-1 h2 { margin-top: 0.8em; }
figure { margin: 1.4em 0; }
img { width: 100%; height: auto; max-width: 46rem; }
figcaption { font-size: 0.9em; }
.skpas-table { margin: 1.4em 0; font-size: 0.93em; }
.skpas-table .skpas-notes { color: #444; padding-left: 1.2em; }
.skpas-facts dt { color: #555; }
.skpas-facts dd { min-width: 0; }
th { vertical-align: bottom; }
td { vertical-align: top; }
td.skpas-text { max-width: 28em; }
p { max-width: 50rem; }
@media screen {
  /* A shadow indicates horizontal overflow. The white layer scrolls with the table, and hides it at the right edge. */
  .skpas-scroll { background: linear-gradient(white, white) right / 16px 100% no-repeat local,
    linear-gradient(to left, #0005, #0000) right / 14px 100% no-repeat scroll; }
}
@media screen and (max-width: 40rem) {
  body { font-size: 15px; }
  h1 { font-size: 1.35em; }
  .subtitle { font-size: 0.9em; }
  table { font-size: 0.85em; }
  .skpas-table table .skpas-text, .skpas-table table .skpas-number { padding: 0.2em 0.4em; }
}
@page { margin: 18mm; }
@media print {
  body { font-size: 9.5pt; max-width: none; padding: 0; }
  nav { display: none; }
  h2, .skpas-title, .skpas-facts { break-after: avoid; }
  figure, table, tr, li, .alert, .finding, .skpas-facts { break-inside: avoid; }
  .skpas-table .skpas-scroll { overflow: visible; }
  img { max-width: 6.5in; max-height: 8.5in; object-fit: contain; }
  td.skpas-text { overflow-wrap: anywhere; min-width: 5em; }
  .skpas-table table .skpas-text, .skpas-table table .skpas-number { padding: 0.15em 0.45em; }
}
"""


def render_html(content: Content) -> str:
    """Return a complete HTML document."""
    sections = list(enumerate(insert_alerts(content), start=1))
    links = [f'<a href="#section-{number}">{_escape_text(section.title)}</a>' for number, section in sections[1:]]
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_escape_text(content.title)}</title>",
        f"<style>\n{html.STYLE}{_STYLE}</style></head><body>",
        f'<header><h1>{_escape_text(content.title)}</h1><p class="subtitle">{_escape_text(content.subtitle)}</p>',
        "</header><main>",
    ]
    for number, section in sections:
        lines += [f'<section id="section-{number}"><h2>{_escape_text(section.title)}</h2>']
        lines += [*map(_render_block, section.blocks), "</section>"]
        lines += ["<nav>", *links, "</nav>"] if number == 1 else []
    return "\n".join([*lines, "</main></body></html>", ""])


def _render_block(block: Block) -> str:
    if isinstance(block, Table):
        return block.to_html()
    if isinstance(block, RenderedFigure):
        caption, source = _escape_text(block.caption), f"data:image/png;base64,{b64encode(block.png).decode()}"
        return f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'
    attribute = {Finding: ' class="finding"', Alert: ' class="alert"'}.get(type(block), "")
    return f"<p{attribute}>{_escape_text(block)}</p>"


def _escape_text(text: str) -> str:
    return escape(to_printable(text))
