"""The content of a report, independent of its output format."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import count
from typing import NamedTuple

from skpas._diagnostics import Diagnostic, Interface
from skpas.table import Table


class RenderedFigure(NamedTuple):
    """A PNG image. `size` is its width and height in inches."""

    caption: str
    png: bytes
    size: tuple[float, float]


class Finding(str):
    """A paragraph that states the primary effect, and is displayed with emphasis."""


class Alert(str):
    """A paragraph that qualifies every result."""


Block = str | Table | RenderedFigure


class Section(NamedTuple):
    """A heading with its paragraphs, tables and figures."""

    title: str
    blocks: list[Block]


class Content(NamedTuple):
    """A whole report. `alerts` are displayed in the first section, after its findings."""

    title: str
    subtitle: str
    alerts: list[str]
    sections: list[Section]


def insert_alerts(content: Content) -> list[Section]:
    """Return the sections as they are displayed, with the alerts after the first section's findings."""
    (title, blocks), *other_sections = content.sections
    index = sum(isinstance(block, Finding) for block in blocks)
    return [Section(title, [*blocks[:index], *map(Alert, content.alerts), *blocks[index:]]), *other_sections]


def add_block_numbers(sections: Iterable[Section]) -> Iterator[Section]:
    """Prefix table titles and figure captions with consecutive numbers."""
    table_numbers, figure_numbers = count(1), count(1)

    def add_number(block: Block) -> Block:
        if isinstance(block, RenderedFigure):
            return block._replace(caption=f"Figure {next(figure_numbers)}. {block.caption}")
        if isinstance(block, Table):
            block = copy(block)
            block.title = f"Table {next(table_numbers)}. {block.title}"
        return block

    return (Section(title, list(map(add_number, blocks))) for title, blocks in sections)


def render_diagnostics(content: Content, interface: Interface) -> Content:
    """Return a copy in which every alert, paragraph and table note has the hint for `interface`."""

    def render_text(text: str) -> str:
        return text.render_text(interface) if isinstance(text, Diagnostic) else text

    def render_block(block: Block) -> Block:
        if isinstance(block, Table):
            block = copy(block)
            block.notes = list(map(render_text, block.notes))
        return render_text(block) if isinstance(block, str) else block

    sections = [Section(title, list(map(render_block, blocks))) for title, blocks in content.sections]
    return content._replace(alerts=list(map(render_text, content.alerts)), sections=sections)
