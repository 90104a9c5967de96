"""Columns as integer codes that index a list of levels, and the parsing of single values."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skpas._data.frames import is_series, to_array
from skpas.exceptions import DataError
from skpas.scale import Scheme, factorize_values, format_value_counts, parse_score, to_vector

MISSING = -1
"""The code of a missing value."""

UNSEEN = -2
"""The code of a value that is not among the fitted levels."""

_MAX_QUOTED_LEVELS = 12
_SCREENED_ROW_COUNT = 256  # The first rows usually contain every level, which saves a pass over the column.
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(rf"\s*[+-]?(?:(?:{integer})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?\s*")
    for decimal_mark, mark, integer in [
        ("", ".", r"\d+"),
        (".", ".", r"\d+|[1-9]\d{0,2}(?:[,']\d{3})+"),
        (",", ",", r"\d+|[1-9]\d{0,2}(?:[.']\d{3})+"),
    ]
}


class EncodedColumn(NamedTuple):
    """A column as integer codes.

    Attributes
    ----------
    name : str
        The subject of error messages, such as ``"Column 'pas'"``.
    codes : ndarray of shape (n_rows,)
        Indices into `unique_values`, or `MISSING`.
    unique_values : list
        The levels. Each one occurs in the results of `encode_labels` and `select_rows`.
    declared_levels : list, optional
        The categories of a categorical dtype, including unused ones.
    ordered : bool
        Whether `declared_levels` are ordered.
    scheme : Scheme, optional
        The scheme whose labels are `unique_values`.
    column_name : str
        The name of the frame's column, if the values are one.
    """

    name: str
    codes: np.ndarray
    unique_values: list[Any]
    declared_levels: list[Any] | None = None
    ordered: bool = False
    scheme: Scheme | None = None
    column_name: str = ""

    @property
    def scores(self) -> list[int] | None:
        """The PAS score of each unique value, or None unless all are scores."""
        scores = list(filter(None, map(parse_score, self.unique_values)))
        return scores if len(scores) == len(self.unique_values) else None

    def select_rows(self, rows: np.ndarray | slice) -> Self:
        """Return the selected rows, without the levels that they do not use."""
        codes, levels = drop_unused_levels(self.codes[rows], self.unique_values)
        return self._replace(codes=codes, unique_values=levels, scheme=None)

    def format_values(self, value_indices: Iterable[int]) -> str:
        """List the unique values at `value_indices` with their row counts, for an error message."""
        return format_value_counts(self.codes, self.unique_values, value_indices)


def encode_labels(name: str, values: Any, column_name: str = "") -> EncodedColumn:
    """Encode a one-dimensional array-like. Blank strings are missing, and unused levels are dropped."""
    if is_series(values):
        values = to_array(values)
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        values = to_vector(values, name)
    try:
        codes, levels = factorize_nonblank_values(values)
    except TypeError as error:
        message = f"{name} holds lists or other collections. Put one value in each cell."
        raise DataError(message, "unsupported_dtype", source=name) from error
    codes, used_levels = drop_unused_levels(codes, levels)
    if isinstance(values, pd.Categorical):
        return EncodedColumn(name, codes, used_levels, levels, bool(values.ordered), column_name=column_name)
    return EncodedColumn(name, codes, used_levels, column_name=column_name)


def factorize_nonblank_values(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Return the codes and levels of `factorize_values`, with blank strings as `MISSING`."""
    codes, levels = factorize_values(values)
    if not any(map(is_blank, levels)):
        return codes, levels
    nonblank_levels = [level for level in levels if not is_blank(level)]
    return remap_codes(codes, levels, nonblank_levels), nonblank_levels


def check_level_spellings(name: str, codes: np.ndarray, levels: Sequence[Any]) -> None:
    """Raise if two levels that occur differ only in letter case or spaces. `name` is the subject of the message.

    The levels are quoted only if there are few, because many could be the names of participants.
    """
    keys = [" ".join(level.casefold().split()) if isinstance(level, str) else level for level in levels]
    if len(set(keys)) == len(keys):
        return
    key_to_level: dict[Any, Any] = {}
    for index in np.unique(codes[codes >= 0]).tolist():
        if (other_level := key_to_level.setdefault(keys[index], levels[index])) != levels[index]:
            pair = f"{other_level!r} and {levels[index]!r}" if len(levels) <= _MAX_QUOTED_LEVELS else "two levels"
            raise DataError(
                f"{name} holds {pair}, which differ only in letter case or spaces.",
                "inconsistent_levels",
                "Make the spelling consistent, as with .str.strip().str.lower(); or, if they differ, rename one.",
                "Make the spelling consistent; or, if they differ, rename one.",
                source=name,
            )


def drop_unused_levels(codes: np.ndarray, levels: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Return the renumbered codes and the levels that occur. `MISSING` codes are preserved."""
    if len(set(codes[:_SCREENED_ROW_COUNT].tolist()) - {MISSING}) == len(levels):
        return codes, list(levels)
    is_used = np.bincount(codes + 1, minlength=len(levels) + 1)[1:] > 0
    if is_used.all():
        return codes, list(levels)
    new_codes = np.concatenate([is_used.cumsum() - 1, [MISSING]])
    return new_codes.take(codes), list(compress(levels, is_used.tolist()))


def remap_codes(
    codes: np.ndarray, levels: Iterable[Any], new_levels: Iterable[Any], default: int = MISSING
) -> np.ndarray:
    """Convert indices into `levels` to indices into `new_levels`, with `default` for a level that is not in those."""
    level_to_code = {level: code for code, level in enumerate(new_levels)}
    return np.array([*(level_to_code.get(level, default) for level in levels), MISSING], dtype=np.intp).take(codes)


def argsort_levels(levels: Sequence[Any]) -> list[int]:
    """Return the indices that sort `levels`, comparing them as strings if their types are not comparable."""
    try:
        return sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        return sorted(range(len(levels)), key=lambda index: str(levels[index]))


def parse_number(value: object, decimal_marks: str = "") -> float | None:
    """Return a numeric value, a boolean or the text of a finite number as a float; None for any other value.

    Parameters
    ----------
    value : object
    decimal_marks : str
        The decimal marks to try in order, from ``"."`` and ``","``. The other mark and the apostrophe may then separate
        thousands. By default the mark is a point, and there is no thousands separator.
    """
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float | Real | Decimal | np.bool_) else None
    for mark in decimal_marks or [""]:
        if _NUMBER_PATTERNS[mark].fullmatch(value):
            number = float(value.replace("'", "").replace("." if mark == "," else ",", "").replace(",", "."))
            return number if math.isfinite(number) else None
    return None


def is_blank(value: object) -> bool:
    """Return whether `value` is a string that is empty or only whitespace."""
    return isinstance(value, str) and not value.strip()
