"""The input and output types of a format's reader, and the limits and errors that all readers share."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skpas.exceptions import DataError
from skpas.io.cells import Cell

MAX_BYTES = 20_000_000
MAX_UNCOMPRESSED_BYTES = 100_000_000
MAX_CELLS = 5_000_000

_SIZE_HINT = "Save a copy with only the rows and columns that the analysis needs."


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_table` that override detection."""

    sheet: str | None
    decimal: str | None
    separator: str | None
    encoding: str | None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            message = f'decimal must be "." or ",", not {self.decimal!r}.'
            raise DataError(message, "invalid_parameter", parameter="decimal")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            message, hint = f"The separator cannot be {self.separator!r}.", 'Use one character, as in {}";".'
            hints = hint.format("separator="), hint.format("--separator ")
            raise DataError(message, "invalid_parameter", *hints, parameter="separator")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            message = f"{self.encoding!r} is not an encoding. Use a name such as utf-8, cp1252 or shift_jis."
            raise DataError(message, "invalid_encoding", parameter="encoding") from error


@dataclass
class Sheet:
    """A grid of cells in which the header has yet to be detected.

    Attributes
    ----------
    rows : list of list of Cell
        ``rows[0]`` is row number 1 in a spreadsheet.
    name : str, optional
        The name of a worksheet.
    is_hidden : bool
    merged_cells : set of (int, int)
        The row index and column index of each cell that was filled from a merged cell above it.
    merged_spans : dict of int to list of (int, int)
        The first and last column index of each horizontally merged range, by row index.
    cell_count : int
        The size of a worksheet. Above `MAX_CELLS`, `rows` contains only the first rows, for header detection.
    separator : str, optional
        The field separator of a text file.
    guessed_encoding : str, optional
        The encoding of a text file, if it was detected and is not a Unicode encoding.
    """

    rows: list[list[Cell]]
    name: str | None = None
    is_hidden: bool = False
    merged_cells: set[tuple[int, int]] = field(default_factory=set)
    merged_spans: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    cell_count: int = 0
    separator: str | None = None
    guessed_encoding: str | None = None


class StoredVariable(NamedTuple):
    """A column of a format that stores names and metadata.

    `cells` still contains the codes in `missing_ranges`. `measure` is a measurement level, such as "nominal" or
    "ordinal". `levels` is the order of a categorical whose cells are its labels.
    """

    cells: list[Cell]
    value_labels: dict[Cell, str]
    missing_ranges: list[tuple[Any, Any]]
    measure: str | None = None
    levels: tuple[Cell, ...] = ()
    is_weight: bool = False

    def is_missing(self, code: Any) -> bool:
        """Return whether the file declares that `code` is a missing value."""
        return any(type(code) is type(low) is type(high) and low <= code <= high for low, high in self.missing_ranges)


def check_byte_count(subject: str, byte_count: int, limit: int) -> None:
    """Raise if `byte_count` exceeds `limit`. `subject` names the file in the message."""
    if byte_count > limit:
        message = f"{subject} has {byte_count / 1e6:.1f} MB, over the limit of {limit / 1e6:g} MB."
        raise DataError(message, "file_too_large", _SIZE_HINT)


def check_cell_count(path: Path, cell_count: int, limit: int | None = None) -> None:
    """Raise if `cell_count` exceeds `limit`, which is `MAX_CELLS` by default."""
    if cell_count > (limit := limit or MAX_CELLS):
        message = f"{path.name!r} spans {cell_count:,} cells, over the limit of {limit:,}."
        raise DataError(f"{message} One cell far outside the table can cause this.", "too_many_cells", _SIZE_HINT)


def make_unreadable_error(path: Path, format_name: str, cause: object) -> DataError:
    """Return the error for a file that the format's library cannot read."""
    hint = "It may be corrupt, locked, or in another format than its extension. Save it again, without a password."
    return DataError(f"{path.name!r} cannot be read as {format_name} ({cause}).", "unreadable_file", hint)
