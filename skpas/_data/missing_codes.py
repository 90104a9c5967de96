"""Detection of numbers, such as 999, that stand for missing values."""

import numpy as np

from skpas._data.frames import Frame
from skpas._data.subsets import get_superset_summary
from skpas._utils.text import format_count, format_list
from skpas.exceptions import DataError

NO_MISSING_CODES_KEY = "no_missing_codes"
"""The key of ``DataFrame.attrs`` that lists the columns in which every number is a real value."""

_POSITIVE_CODES = (
    *(9, 77, 88, 98, 99, 99.9, 99.99, 666, 777, 888, 997, 998, 999, 999.9, 999.99),
    *(7777, 8888, 9997, 9998, 9999, 9999.9, 88888, 99999, 999999, 9999999, 99999999),
)
USUAL_CODES = frozenset((-1, -7, -8, *_POSITIVE_CODES, *(-code for code in _POSITIVE_CODES)))
_MIN_GAP = 5
_MIN_RELATIVE_GAP = 1.4


def get_checked_columns(frame: Frame) -> frozenset[str]:
    """Return the columns in which every number is known to be a real value."""
    declared_columns = frame.data.attrs.get(NO_MISSING_CODES_KEY, ()) if frame.is_pandas else ()
    return get_superset_summary().checked_columns.union(declared_columns)


def compute_value_range(values: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum, ignoring NaN. Both are NaN if there is no number."""
    return (float(np.fmin.reduce(values)), float(np.fmax.reduce(values))) if len(values) else (np.nan, np.nan)


def find_missing_codes(values: np.ndarray, real_values: tuple[float, ...] = ()) -> list[float]:
    """Return the usual missing-value codes in a float array that lie far outside its other values.

    A code's distance from the nearest other value must exceed 1.4 times their largest magnitude. The rule uses the
    magnitude, not the spread, so that 99 is an ordinary age in any subset of a study of adults over 41. For a negative
    code among non-negative values, a quarter of their range suffices. 9 is a code only beside 0 and 1, or 1 and 2.
    `real_values` count among the other values, and are never codes.
    """
    if USUAL_CODES.isdisjoint(compute_value_range(values)):
        return []
    levels = sorted({*np.unique(values[np.isfinite(values)]).tolist(), *real_values})
    if levels[:2] in ([0, 1], [1, 2]) and levels[2:] == [9] and 9 not in real_values:
        return [9.0]
    codes = [level for level in levels if level in USUAL_CODES and level not in (9, *real_values)]
    if len(other_levels := [level for level in levels if level not in codes]) < 2:
        return []
    low, high = other_levels[0], other_levels[-1]
    min_gap = _MIN_RELATIVE_GAP * max(-low, high)
    min_gap_below = (high - low) / 4 if low >= 0 else min_gap
    return [c for c in codes if c - high > max(min_gap, _MIN_GAP) or c < 0 and low - c > max(min_gap_below, _MIN_GAP)]


def find_extrapolated_values(values: np.ndarray, value_range: tuple[float, ...]) -> np.ndarray:
    """Return the mask of values that lie outside `value_range` by more than its width, unless that is 0 or unknown."""
    low, high = value_range or (0, 0)
    return (low < high) & ((values < 2 * low - high) | (values > 2 * high - low))


def check_no_missing_codes(name: str, quoted_name: str, values: np.ndarray) -> None:
    """Raise if the numeric predictor `name`, which a formula spells `quoted_name`, holds a missing-value code."""
    if not (codes := find_missing_codes(values)):
        return
    is_code, texts = np.isin(values, codes), [f"{code:.10g}" for code in codes]
    low, high = np.nanmin(values[~is_code]), np.nanmax(values[~is_code])
    raise DataError(
        f"Column {name!r} holds {format_list(texts)} in {format_count(is_code.sum(), 'row')}, which looks like a code "
        f"for missing values: its other values are from {low:g} to {high:g}.",
        "missing_value_code",
        f'Replace it, as in frame.replace({{{name!r}: [{", ".join(texts)}]}}, float("nan")); or, if the value is real, '
        f"write I({quoted_name}) in the formula.",
        f'Pass --missing "{name}={texts[0]}"; or, if the value is real, --missing "{name}=".',
        column=name,
        codes=codes,
    )
