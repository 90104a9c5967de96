"""Encoding of a predictor column of any dtype as floats, or as codes of levels."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._data.encoding import (
    UNSEEN,
    argsort_levels,
    check_level_spellings,
    factorize_nonblank_values,
    parse_number,
    remap_codes,
)
from skpas._data.frames import quote_name
from skpas._utils.text import format_level
from skpas.exceptions import DataError
from skpas.scale import format_value_counts

_DECIMAL_COMMA_NUMBER = re.compile(r"\s*[-+]?\d+,\d+\s*")


class Variable(NamedTuple):
    """The fitted type of a column.

    `kind` is "b", "i" or "f" for booleans, integers or floats, and "c" or "o" for an unordered or ordered factor.
    `value_range` is the training minimum and maximum, if new values must be checked for missing-value codes.
    """

    name: str
    kind: str
    levels: tuple[Any, ...] = ()
    value_range: tuple[float, ...] = ()

    @property
    def is_factor(self) -> bool:
        return self.kind in "co"

    def decode_value(self, encoded_value: Any) -> Any:
        """Convert a code or a float to the column's original value."""
        if self.is_factor:
            return self.levels[int(encoded_value)]
        if self.kind == "b":
            return bool(encoded_value)
        return int(encoded_value) if self.kind == "i" and encoded_value % 1 == 0 else float(encoded_value)

    def encode_values(self, values: Any) -> np.ndarray:
        """Encode new data as floats with NaN, or as codes with `MISSING` and `UNSEEN`."""
        if self.is_factor:
            codes, levels = _factorize_column(self.name, values)
            if values.dtype.kind in "iuf" and all(isinstance(level, str) for level in self.levels):
                levels = list(map(format_level, levels))  # A file's levels "1" and "2" can be read back as numbers.
            return remap_codes(codes, levels, self.levels, UNSEEN)
        if values.dtype.kind in "biuf":
            return _convert_to_floats(self.name, values)
        return _parse_numbers(self.name, *_factorize_column(self.name, values), "was numeric in fit, but holds")


def read_variable(name: str, values: Any, as_factor: bool = False) -> tuple[Variable, np.ndarray]:
    """Infer a column's type and encode it. `as_factor` means that it is inside ``C()``, so text is never parsed."""
    if values.dtype.kind in "biuf":
        return Variable(name, values.dtype.kind.replace("u", "i")), _convert_to_floats(name, values)
    codes, levels = _factorize_column(name, values)
    if isinstance(values, pd.Categorical):
        check_level_spellings(f"Column {name!r}", codes, levels)
        return Variable(name, "o" if values.ordered else "c", tuple(levels)), codes
    is_dictionary = isinstance(values.dtype, pd.ArrowDtype) and hasattr(values.dtype.pyarrow_dtype, "index_type")
    if not is_dictionary and _is_numeric_column(codes, levels, as_factor):
        numbers = _parse_numbers(name, codes, levels, "holds numbers, but also")
        kinds = {"b" if isinstance(v, bool | np.bool_) else "i" if isinstance(v, int) else "f" for v in levels}
        return Variable(name, kinds.pop() if len(kinds) == 1 else "f"), numbers
    check_level_spellings(f"Column {name!r}", codes, levels)
    sorted_levels = tuple(levels[index] for index in argsort_levels(levels))
    return Variable(name, "c", sorted_levels), remap_codes(codes, levels, sorted_levels)


def _convert_to_floats(name: str, values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray):
        numbers = np.ascontiguousarray(values, dtype=float)
    else:
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    if values.dtype.kind == "f" and (n_infinite := np.count_nonzero(np.isinf(numbers))):
        message = f"Column {name!r} is infinite in {n_infinite} row(s)."
        hints = "Correct them, or set them to NaN.", "Correct or empty those cells."
        raise DataError(message, "infinite_value", *hints, column=name)
    return _round_float32_values(numbers) if values.dtype.kind == "f" and values.dtype.itemsize == 4 else numbers


@np.errstate(all="ignore")
def _round_float32_values(numbers: np.ndarray) -> np.ndarray:
    """Round to 7 significant digits where that preserves the float32 value, so that its 0.2 fails ``> 0.2``."""
    scale = 10.0 ** (6 - np.floor(np.log10(np.abs(numbers))))
    rounded = np.rint(numbers * scale) / scale
    return np.where(rounded.astype(np.float32) == numbers, rounded, numbers)


def _factorize_column(name: str, values: Any) -> tuple[np.ndarray, list[Any]]:
    if values.dtype.kind in "mMc":
        message = f"Column {name!r} has dtype {values.dtype}. Convert it to a number, such as days since baseline."
        raise DataError(message, "unsupported_dtype", column=name)
    try:
        return factorize_nonblank_values(values)
    except TypeError as error:
        message = f"Column {name!r} holds lists or other collections. Put one value in each cell."
        raise DataError(message, "unsupported_dtype", column=name) from error


def _is_numeric_column(codes: np.ndarray, levels: list[Any], as_factor: bool) -> bool:
    """Return whether an object or text column is numeric, possibly with a minority of invalid values."""
    if as_factor:
        return not any(isinstance(level, str) or parse_number(level) is None for level in levels)
    is_number = [parse_number(v) is not None or bool(_DECIMAL_COMMA_NUMBER.fullmatch(str(v))) for v in levels]
    n_numbers = sum(is_number)
    return 2 * n_numbers > len(levels) or n_numbers > 1 and np.take(is_number, codes[codes >= 0]).mean() > 0.5


def _parse_numbers(name: str, codes: np.ndarray, levels: list[Any], error_detail: str) -> np.ndarray:
    numbers = list(map(parse_number, levels))
    invalid_indices = [index for index, number in enumerate(numbers) if number is None or math.isinf(number)]
    if invalid_values := format_value_counts(codes, levels, invalid_indices):
        raise DataError(
            f"Column {name!r} {error_detail} {invalid_values}.",
            "non_numeric_value",
            f"Correct those cells or set them to NaN; or, if its values are levels, fit it as C({quote_name(name)}).",
            f"Correct those cells or list them in --missing; or, if its values are levels, pass --factor {name!r}.",
            column=name,
        )
    return np.array([*numbers, math.nan], dtype=float).take(codes)
