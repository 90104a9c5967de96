"""Normalization and classification of single cells."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

from skpas._data.encoding import parse_number
from skpas._utils.text import format_level

Cell: TypeAlias = str | float
"""Stripped text, which is ``""`` for an empty cell, or a value that the file stores as a number."""

Rows: TypeAlias = dict[int, list[Cell]]
"""Rows in file order, keyed by spreadsheet row number."""

MISSING_MARKERS = frozenset(
    {"", ".", "na", "n/a", "n.a.", "n.a", "nan", "<na>", "null"}
    | {"#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#calc!", "#spill!", "#field!"}
    | {"#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#getting_data", "#error!"}
    | {"#nv", "#n/d", "#n/b", "#wert!", "#valeur!", "#valore!", "#valor!", "#¡valor!", "#¡div/0!", "#bezug!"}
)
"""Comparison keys that denote a missing value in any column."""

NUMERIC_MISSING_MARKERS = frozenset(
    {"-", "--", "–", "—", "?", "missing", "unknown", "not done", "not tested", "not rated", "not applicable"}
)
"""Comparison keys that denote a missing value in a numeric column. In a factor they can be levels."""

_ZERO_WIDTH = re.compile("[\u200b\u2060\ufeff]")
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: ord("-")}


def normalize_text(text: str) -> str:
    """Strip surrounding whitespace, remove zero-width characters, and apply Unicode NFC normalization."""
    return (text if text.isascii() else unicodedata.normalize("NFC", _ZERO_WIDTH.sub("", text))).strip()


def to_cell(value: Any) -> Cell:
    """Convert a value from a format's library. An integer that a float cannot represent becomes text."""
    if isinstance(value, str):
        return normalize_text(value)
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float | Real | Decimal) and not (isinstance(value, int) and abs(value) > 2**53):
        return float(value)
    return normalize_text(str(value))


def make_comparison_key(cell: Cell) -> str:
    """Return a key that is equal for cells that differ only in letter case, character width or whitespace."""
    text = cell if isinstance(cell, str) else format_level(cell)
    return " ".join((text if text.isascii() else text.translate(_FULL_WIDTH_TO_ASCII)).casefold().split())


def parse_cell(cell: Cell, decimal_marks: str = ".,") -> float | None:
    """Return the number in `cell` under the first of `decimal_marks` that parses it, or None."""
    return parse_number(make_comparison_key(cell), decimal_marks) if isinstance(cell, str) else cell


def is_word(cell: Cell) -> bool:
    """Return whether `cell` contains a letter and is neither a number nor a missing-value marker."""
    has_letter = isinstance(cell, str) and any(map(str.isalpha, cell))
    return has_letter and make_comparison_key(cell) not in MISSING_MARKERS and parse_cell(cell) is None


def count_nonempty(row: Sequence[Cell]) -> int:
    """Return the number of non-empty cells in `row`."""
    return len(row) - row.count("")
