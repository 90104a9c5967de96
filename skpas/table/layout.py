"""The record that every format renders, and the width calculations that the formats share."""

import re
from typing import NamedTuple

from wcwidth import wcswidth

from skpas.table.formatting import MISSING_PLACEHOLDER

# Control characters, bidirectional overrides, and code points that are invalid in XML or UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LINE_BREAK = re.compile("[\t\n\v\f\r\x85\u2028\u2029]+")
_NUMBER = rf"(?:[<>≤≥]? ?[-+−]?(?:\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?|∞)%?|{MISSING_PLACEHOLDER})"
_NUMERIC_CELL = re.compile(rf"{_NUMBER}(?:(?: to |, |/){_NUMBER})?(?: \({_NUMBER}(?:(?: to |, ){_NUMBER})?\))?")


class TableLayout(NamedTuple):
    """The text of a table, with every string a single printable line. `right_aligned` has one flag per column."""

    title: str
    facts: list[tuple[str, str]]
    headings: list[str]
    rows: list[tuple[str, ...]]
    right_aligned: list[bool]
    notes: list[str]

    @property
    def widths(self) -> list[int]:
        """The display width of the widest cell or heading in each column."""
        return [max(map(measure_width, column)) for column in zip(self.headings, *self.rows, strict=True)]

    def fit_widths(self, total_width: int, min_width: int) -> list[int]:
        """Return column widths whose sum is at most `total_width`, if that is possible.

        The widest text columns are narrowed first, to no less than `min_width`. Numeric columns are never narrowed.
        """
        widths = self.widths
        text_columns = [index for index, is_numeric in enumerate(self.right_aligned) if not is_numeric]
        for index in text_columns:
            widths[index] = min(widths[index], max(total_width, min_width))
        while text_columns and sum(widths) > total_width:
            widest_column = max(text_columns, key=widths.__getitem__)
            if widths[widest_column] <= min_width:
                break
            widths[widest_column] -= 1
        return widths


def to_printable(value: object) -> str:
    r"""Return one line of text: line breaks become a space, and other control characters an escape such as ``\x1b``."""
    if (text := str(value)).isprintable():
        return text.strip()
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], _LINE_BREAK.sub(" ", text).strip())


def measure_width(text: str) -> int:
    """Return the display width of printable `text`, in terminal cells."""
    return len(text) if text.isascii() else wcswidth(text)


def pad_text(text: str, width: int, right_aligned: bool = False) -> str:
    """Pad `text` with spaces to a display width of `width`."""
    padding = " " * (width - measure_width(text))
    return padding + text if right_aligned else text + padding


def is_numeric_column(cells: list[str]) -> bool:
    """Return whether most non-empty cells are numbers, so that one "reference" does not change the alignment."""
    nonempty_cells = [cell for cell in cells if cell]
    return 2 * sum(_NUMERIC_CELL.fullmatch(cell) is not None for cell in nonempty_cells) > len(nonempty_cells)
