"""Conversion of a column's cells to numbers, scores, identifiers or factor levels."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from skpas._data.frames import quote_name
from skpas._data.identifiers import is_identifier_name
from skpas._data.scales import is_score_name
from skpas._utils.text import format_count, format_level, format_list
from skpas.exceptions import DataError
from skpas.io.cells import MISSING_MARKERS, NUMERIC_MISSING_MARKERS, Cell, is_word, make_comparison_key, parse_cell
from skpas.io.read_log import MAX_LISTED_ITEMS, ReadLog, format_rows
from skpas.scale import SCHEMES, SCORES, parse_score_ranges

Role: TypeAlias = Literal["score", "identifier", "factor", "numeric"] | None

_NUMBER_WITH_UNIT = re.compile(r"[\d.,]+ ?([^\W\d]{1,6}|%)")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[-. ]+[^\W\d]{3}\.?|[^\W\d]{3}-\d\d")


@dataclass
class RawColumn:
    """The cells of a column before conversion.

    Attributes
    ----------
    name : str
    cells, row_numbers : sequence
        One entry for each data row.
    role : {"score", "identifier", "factor", "numeric"} or None
        The role that the caller declared.
    decimal : {".", ","} or None
        The decimal mark that the caller declared.
    log : ReadLog
    assumes_decimal_point : bool
        Whether the file format implies that ``1.234`` is a decimal number.
    source_names : sequence of str
        For the score columns of a wide sheet, whose cells are end to end, their names.
    cleared_count : int
        The number of cells that `clear_cells` has emptied.
    """

    name: str
    cells: Sequence[Cell]
    row_numbers: Sequence[int]
    role: Role
    decimal: str | None
    log: ReadLog
    assumes_decimal_point: bool = False
    source_names: Sequence[str] = ()
    cleared_count: int = 0

    @cached_property
    def counts(self) -> Counter[Cell]:
        """The number of rows that have each unique cell, in order of first appearance."""
        return Counter(self.cells)

    @cached_property
    def nonmissing_cells(self) -> list[Cell]:
        """The unique cells that are not in `MISSING_MARKERS`."""
        return [cell for cell in self.counts if make_comparison_key(cell) not in MISSING_MARKERS]

    @property
    def is_identifier(self) -> bool:
        """Whether the declared role, or else the name, denotes an identifier."""
        return self.role == "identifier" or (self.role is None and is_identifier_name(self.name))

    @property
    def is_score(self) -> bool:
        """Whether the declared role, or else the name, denotes PAS scores."""
        return self.role == "score" or (self.role is None and is_score_name(self.name))

    def find_rows(self, cells: Collection[Cell]) -> dict[int, Cell]:
        """Return the cell of each row that has one of `cells`, keyed by row number."""
        cells = set(cells)
        return {number: cell for number, cell in zip(self.row_numbers, self.cells, strict=True) if cell in cells}

    def make_error(self, cells: Collection[Cell], cause: str, code: str, *hints: str) -> DataError:
        """Return an error that quotes `cells` with their row numbers. `hints` are its `hint` and `cli_hint`."""
        cells, names = set(cells), self.source_names
        examples = (
            f"{'a value' if self.is_identifier else repr(format_level(cell)[:60])} in row {self.row_numbers[index]}"
            + (f" of {names[index * len(names) // len(self.cells)]!r}" if names else "")
            for index, cell in enumerate(self.cells)
            if cell in cells
        )
        message = f"Column {self.name!r} {cause}: {format_list(examples, max_items=MAX_LISTED_ITEMS)}."
        return DataError(message, code, *hints, column=self.name)

    def add_note(self, message: str, code: str, *hints: str, is_warning: bool = False) -> None:
        """Log a diagnostic that is prefixed with the column name."""
        self.log.add_note(f"Column {self.name!r}: {message}", code, *hints, is_warning=is_warning, column=self.name)

    def clear_cells(
        self, cells: Collection[Cell], description: str, code: str, is_warning: bool = False
    ) -> "RawColumn":
        """Return a copy in which `cells` are empty, and log how many had `description`."""
        if not (cells := set(cells).intersection(self.counts) - {""}):
            return self
        count = sum(self.counts[cell] for cell in cells)
        self.add_note(
            f"{format_count(count, 'cell')} with {description} ({format_rows(sorted(self.find_rows(cells)))}).",
            code,
            is_warning=is_warning,
        )
        return replace(
            self, cells=["" if cell in cells else cell for cell in self.cells], cleared_count=self.cleared_count + count
        )

    def map_cells(self, values: Mapping[Cell, Any]) -> list[Any]:
        """Return the value of each row. Cells that are not keys of `values` become NaN, and are logged."""
        missing_cells = [cell for cell in self.counts if cell not in values]
        if self.counts[""] == self.cleared_count:  # `clear_cells` has logged every empty cell.
            missing_cells = [cell for cell in missing_cells if cell != ""]
        if missing_cells:
            rows, count = sorted(self.find_rows(missing_cells)), sum(self.counts[cell] for cell in missing_cells)
            markers = [repr(format_level(cell)) if cell != "" else "empty" for cell in missing_cells]
            detail = "" if self.is_identifier else f"{format_list(markers)}; "
            message = f"{format_count(count, 'cell')} read as missing ({detail}{format_rows(rows)})."
            self.add_note(message, "missing_cells")
        return [values.get(cell, np.nan) for cell in self.cells]


def convert_column(column: RawColumn) -> Any:
    """Infer the type of a column, and return its values as numbers, booleans or text."""
    cells = [cell for cell in column.nonmissing_cells if make_comparison_key(cell) not in NUMERIC_MISSING_MARKERS]
    if column.is_identifier:
        return _convert_identifiers(column, cells)
    if column.role == "factor":
        return convert_levels(column)
    numeric_cells = [cell for cell in cells if parse_cell(cell) is not None]
    if column.is_score and _are_scheme_labels(cells):
        return convert_levels(column, cells)
    if column.role == "score" and (dates := list(filter(_is_date, cells))):
        raise _make_non_numeric_error(column, dates)
    if cells and not (numeric_cells and (column.role == "score" or _is_mostly_numeric(column, cells))):
        if column.role == "numeric":
            raise _make_non_numeric_error(column, set(cells).difference(numeric_cells))
        units = {match and match[1] for match in map(_NUMBER_WITH_UNIT.fullmatch, map(make_comparison_key, cells))}
        if numeric_cells or (len(units) == 1 and None not in units):
            message = "it has numbers with units or among words, so each is a level of a factor."
            hint = "For a numeric predictor, leave only a number in each cell."
            column.add_note(message, "numbers_as_levels", hint, is_warning=True)
        return convert_levels(column, cells if column.role == "score" else None)
    if (
        column.role is None
        and not column.is_score
        and any(re.fullmatch(r"0\d+", format_level(cell)) for cell in numeric_cells)
    ):
        message = "numbers such as 007, with leading zeros, are codes, so each is a level of a factor."
        column.add_note(message, "numbers_as_levels", is_warning=True)
        return convert_levels(column, cells)
    if invalid_cells := set(cells).difference(numeric_cells):
        raise _make_non_numeric_error(column, invalid_cells)
    return convert_numbers(column, _parse_numbers(column, cells))


def _is_mostly_numeric(column: RawColumn, cells: list[Cell]) -> bool:
    """Return whether at most half of the rows that have one of `cells` contain a word."""
    word_count = sum(column.counts[cell] for cell in cells if is_word(cell))
    return 2 * word_count <= sum(column.counts[cell] for cell in cells)


def _is_date(cell: Cell) -> bool:
    """Return whether `cell` resembles the date to which Excel converts ``3/5`` or ``1-2``."""
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell)) and not make_comparison_key(cell).startswith("pas")


def _are_scheme_labels(cells: list[Cell]) -> bool:
    """Distinguish category labels, such as 1, 2-5 and 6-8, from scores that include an uncertain rating such as 2-3."""
    labels = set(map(format_level, cells))
    groups = [parse_score_ranges(label) or (0,) for label in labels]
    return any(len(group) > 1 for group in groups) and (
        tuple(sorted(score for group in groups for score in group)) == SCORES
        or any(labels.issubset(scheme.labels) for scheme in SCHEMES.values())
    )


def _make_non_numeric_error(column: RawColumn, cells: Collection[Cell]) -> DataError:
    hint = "Put one number in each such cell, or leave it empty."
    if any(map(_is_date, cells)):
        hint = f"Excel turns entries such as 3/5 and 1-2 into dates. {hint}"
    if column.is_score:
        hint += " Declare a code for no score with {}, or the order of words with {}."
        hints = hint.format("missing=", "levels="), hint.format("--missing COLUMN=CODE", "--levels")
        return column.make_error(cells, "contains PAS scores, but also", "non_numeric_value", *hints)
    hint += " Declare a code for no value with {}. If the column contains groups or participants, name it in {}."
    hints = hint.format("missing=", "factors= or identifiers="), hint.format("--missing COLUMN=CODE", "--factor")
    return column.make_error(cells, "contains numbers, but also", "non_numeric_value", *hints)


def _parse_numbers(column: RawColumn, cells: list[Cell]) -> dict[Cell, float]:
    marks = column.decimal or _infer_decimal_marks(column, cells)
    values = {cell: number for cell in cells if (number := parse_cell(cell, marks)) is not None}
    if invalid_cells := set(cells).difference(values):
        cause = f"has numbers whose decimal mark is not {marks!r}"
        raise column.make_error(invalid_cells, cause, "inconsistent_decimal_mark", "Use one mark throughout.")
    notations = {re.sub(r"\.0*$", "", make_comparison_key(cell).replace(",", ".")) for cell in cells}
    if len(notations) > len(set(values.values())) and not column.is_score:
        message = "a number is written in two ways, as 1.1 and 1.10 are, and was read as one."
        hint = "If these are codes, name the column in"
        column.add_note(message, "merged_numbers", f"{hint} identifiers=.", f"{hint} --factor.", is_warning=True)
    return values


def _infer_decimal_marks(column: RawColumn, cells: list[Cell]) -> str:
    """Return the decimal marks to try, in order. The unambiguous cells determine how ``1,234`` is parsed."""
    keys = {cell: make_comparison_key(cell) for cell in cells if isinstance(cell, str)}
    ambiguous_cells = {cell: match[1] for cell, key in keys.items() if (match := _AMBIGUOUS_NUMBER.fullmatch(key))}
    ambiguous_marks = set(ambiguous_cells.values())
    required_marks = {mark for cell in cells for mark, other in (".,", ",.") if parse_cell(cell, other) is None}
    allows_point = ambiguous_marks == {"."} and not required_marks and column.assumes_decimal_point
    if allows_point and not _is_thousands_separator_plausible(keys.values(), [keys[cell] for cell in ambiguous_cells]):
        column.add_note("the point in numbers such as 1.234 was read as a decimal point.", "decimal_point")
    elif ambiguous_marks and (len(ambiguous_marks) > 1 or ambiguous_marks != required_marks):
        cause = "has numbers in which the mark may separate either decimals or thousands"
        hint = "Give the decimal mark with {}, or store them as numbers in an .xlsx file."
        hints = hint.format("decimal="), hint.format("--decimal")
        raise column.make_error(ambiguous_cells.keys(), cause, "ambiguous_decimal_mark", *hints)
    if "," not in required_marks:
        return ".,"
    column.add_note("commas were read as decimal marks.", "decimal_comma")
    return ",."


def _is_thousands_separator_plausible(keys: Iterable[str], ambiguous_keys: list[str]) -> bool:
    """Return whether the three-digit integers among `keys` suggest that a number such as 1.350 means 1350."""
    if not (integers := [abs(int(key)) for key in keys if re.fullmatch(r"[+-]?\d{3}", key)]):
        return False
    # A program that writes 1.350 with a trailing zero would not write 990 with no decimals.
    if any(key.endswith("0") for key in ambiguous_keys):
        return True
    # On a logarithmic scale, 990 is nearer to 1352 than to 1.352, whereas 100 is nearer to 66.667 than to 66667.
    return bool(np.median(integers) > 1000**0.5 * np.median([abs(float(key)) for key in ambiguous_keys]))


def convert_numbers(column: RawColumn, values: Mapping[Cell, float]) -> np.ndarray:
    """Return integers if every row has one, and otherwise floats. A score column must contain 1 to 8, or 0 and 1."""
    invalid_cells = [cell for cell, value in values.items() if value not in SCORES]
    if column.role == "score" and invalid_cells and not set(values.values()) <= {0, 1}:
        cause = "contains numbers that are not PAS scores, which are integers from 1 to 8"
        hint = "Correct them, leave a cell empty if it has no score, and delete any row of totals. Declare a code with"
        hints = f"{hint} missing=.", f"{hint} --missing."
        if not is_score_name(column.name):
            start, term = "If it is another ordinal scale,", f"C({quote_name(column.name)})"
            hints = (
                f"{start} omit it from scores=. Otherwise: {hints[0]}",
                f"{start} write {term}. Otherwise: {hints[1]}",
            )
        raise column.make_error(invalid_cells, cause, "invalid_score", *hints)
    numbers = np.array(column.map_cells(values), dtype=float)
    return numbers.astype(np.int64) if np.all((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)) else numbers


def _convert_identifiers(column: RawColumn, cells: list[Cell]) -> pd.Series:
    if any(isinstance(cell, float) and not cell.is_integer() for cell in cells):
        message = "the identifiers are stored as decimal numbers, in which 1.1 and 1.10 are the same."
        hint = "If both are in use, format the column as text and enter them again."
        column.add_note(message, "decimal_identifiers", hint, is_warning=True)
    numbers = [number for key in set(map(make_comparison_key, cells)) if (number := parse_cell(key)) is not None]
    numbers = [number for number in numbers if abs(number) < 2**53]  # Longer identifiers collide as floats.
    if len(set(numbers)) < len(numbers):
        message = "identifiers that are equal only as numbers, as 7 and 007 are, were kept apart."
        hint = "If they are one participant, write the identifier in one way."
        column.add_note(message, "distinct_identifiers", hint, is_warning=True)
    return pd.Series(column.map_cells(canonicalize_levels(column, {cell: format_level(cell) for cell in cells})))


def convert_levels(column: RawColumn, cells: list[Cell] | None = None) -> pd.Series:
    """Return text, or booleans for TRUE and FALSE. If `cells` is given, every other cell is missing."""
    cells = column.nonmissing_cells if cells is None else cells
    if markers := [repr(cell) for cell in cells if make_comparison_key(cell) in NUMERIC_MISSING_MARKERS]:
        hint = "Empty those cells if they have no value."
        column.add_note(f"{format_list(markers)} was kept as a level.", "missing_marker_as_level", hint)
    if set(map(make_comparison_key, cells)) <= {"true", "false"}:
        return pd.Series(column.map_cells({cell: make_comparison_key(cell) == "true" for cell in cells}))
    return pd.Series(column.map_cells(canonicalize_levels(column, {cell: format_level(cell) for cell in cells})))


def canonicalize_levels(column: RawColumn, labels: Mapping[Cell, str]) -> dict[Cell, str]:
    """Replace `labels` that differ only in letter case, whitespace or a final period with the most frequent one."""
    keys = {cell: re.sub(r"(?<=[^\W\d])\.$", "", make_comparison_key(label)) for cell, label in labels.items()}
    variant_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, label in labels.items():
        variant_counts[keys[cell]][label] += column.counts[cell]
    key_to_level = {key: max(counts, key=counts.__getitem__) for key, counts in variant_counts.items()}
    levels = {cell: key_to_level[keys[cell]] for cell in labels}
    if rows := column.find_rows([cell for cell, label in labels.items() if levels[cell] != label]):
        message = "merged with a spelling that differs only in letter case, spacing or a final full stop"
        column.add_note(f"{format_count(len(rows), 'cell')} {message} ({format_rows(rows)}).", "merged_levels")
    return levels
