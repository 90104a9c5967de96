"""Output of tables and diagnostics to a text stream in any encoding, and protection of the input files."""

import json
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TextIO

import pandas as pd

from skpas._diagnostics import to_diagnostic
from skpas.exceptions import DataError
from skpas.table import Table
from skpas.table.layout import to_printable
from skpas.table.text import LINE_WIDTH, wrap_text

_ASCII_FALLBACKS = {"χ": "chi", "²": "^2", "×": "x", "≥": ">=", "≤": "<=", "–": "-", "∞": "inf", "√": "sqrt", "π": "pi"}
_FORMULA_PREFIXES = tuple("-=+@\t\r")


def check_distinct_paths(option: str, output_path: str | None, *input_paths: str | None) -> None:
    """Raise if `output_path`, the value of `option`, is one of the input files or a link to one."""
    for input_path in filter(None, input_paths):
        with suppress(OSError):
            if output_path and os.path.samefile(os.path.expanduser(input_path), os.path.expanduser(output_path)):
                message = f"{option} {output_path!r} is an input file. Pass a different path."
                raise DataError(message, "output_overwrites_input", parameter=option)


def render_for_stream(text: str, stream: TextIO) -> str:
    r"""Render text or a diagnostic as one printable line, with the command-line hint.

    Mathematical symbols that `stream` cannot encode are transliterated, and other characters escaped as ``\xe9``.
    """
    encoding = getattr(stream, "encoding", None) or "utf-8"
    fallbacks = {symbol: name for symbol, name in _ASCII_FALLBACKS.items() if not symbol.encode(encoding, "ignore")}
    line = to_printable(to_diagnostic(text).render_text("cli"))
    return line.translate(str.maketrans(fallbacks)).encode(encoding, "backslashreplace").decode(encoding)


def write_notes(notes: Iterable[str], stream: TextIO, prefix: str = "") -> None:
    """Write each note, after `prefix`, as a wrapped paragraph."""
    for note in notes:
        print(*wrap_text(prefix + render_for_stream(note, stream), LINE_WIDTH), sep="\n", file=stream)


def write_text(table: Table, stream: TextIO) -> None:
    """Write the table as text. Transliteration precedes the layout, so columns stay aligned."""
    render = partial(render_for_stream, stream=stream)
    facts = [(render(label), render(value)) for label, value in table.facts]
    display = {render(heading): list(map(render, cells)) for heading, cells in table.display.items()}
    notes = map(render, table.notes)
    print(Table({}, title=render(table.title), facts=facts, notes=notes, display=display), file=stream)


def format_csv(frame: pd.DataFrame) -> str:
    """Return CSV text. A text cell or heading that a spreadsheet would evaluate as a formula is prefixed with ``'``."""

    def escape_cell(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell

    columns = {
        name: column if column.dtype.kind in "biuf" else column.map(escape_cell) for name, column in frame.items()
    }
    return pd.DataFrame(columns).to_csv(index=False, header=list(map(escape_cell, frame)), lineterminator="\n")


def write_csv(frame: pd.DataFrame, stream: TextIO) -> None:
    """Write the result of `format_csv` in UTF-8."""
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(encoding="utf-8")
    stream.write(format_csv(frame))


def write_json(table: Table, stream: TextIO) -> None:
    """Write an array with one object per row. JSON has neither NaN nor infinity, so both become null."""
    frame = table.to_frame().astype(object)
    rows = frame.mask(frame.isna() | frame.isin([math.inf, -math.inf]), None).to_dict("records")
    print(json.dumps(rows, indent=1, allow_nan=False), file=stream)
