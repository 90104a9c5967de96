"""Reduction of a frame's columns to one value for each participant."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skpas._data.encoding import MISSING, EncodedColumn, check_level_spellings, parse_number
from skpas._data.frames import Frame
from skpas._data.identifiers import NameRank, rank_name
from skpas._data.participants import find_identifier_columns
from skpas._data.scales import is_raw_score_name
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_list
from skpas.descriptive.participants import take_rows
from skpas.descriptive.tabulation import check_missing_codes, encode_factor_column
from skpas.exceptions import DataError

_MAX_CODED_LEVELS = 6
_EXCLUSIONS = {
    "varying_column": (
        "Not described, for varying within a participant",
        "Column {!r} varies within a participant, so it has no single value for each.",
        "Select the baseline rows. If identifiers restart in each group, list both columns in `participant`.",
    ),
    "identifier_column": (
        "Not described, for holding dates or values that could identify a participant",
        "Column {!r} holds dates, or values that could identify a participant.",
        "Omit it. If its values are categories, make it a pandas categorical; for dates, derive a number such as age.",
    ),
    "empty_column": ("Not described, for having no value", "Column {!r} has no value.", "Omit it."),
}


class Characteristic(NamedTuple):
    """A column with one code for each participant. `numbers` has each participant's value if it is an amount."""

    column: EncodedColumn
    numbers: np.ndarray | None


class ParticipantRows(NamedTuple):
    """The rows of a frame that have a participant, and their consecutive participant codes."""

    frame: Frame
    row_indices: np.ndarray
    codes: np.ndarray

    def reduce_column(self, name: str) -> EncodedColumn:
        """Return each participant's only non-missing value, or raise an error that has a code in `_EXCLUSIONS`."""
        column = encode_factor_column(self.frame, name, check_spelling=False)
        codes = take_rows(column.codes, self.row_indices)
        present_indices = np.flatnonzero(codes >= 0)
        owners, codes = take_rows(self.codes, present_indices), take_rows(codes, present_indices)
        reduced_codes = np.full(self.codes.max() + 1, MISSING)
        reduced_codes[owners] = codes
        if not len(codes):
            raise _make_exclusion_error("empty_column", name)
        if not np.array_equal(reduced_codes[owners], codes):
            raise _make_exclusion_error("varying_column", name)
        column = column._replace(codes=reduced_codes).select_rows(slice(None))
        if self._is_identifier(column):
            raise _make_exclusion_error("identifier_column", name)
        check_level_spellings(f"Column {name!r}", column.codes, column.unique_values)
        return column

    def read_characteristics(
        self, names: list[str], skip_invalid: bool
    ) -> tuple[list[Characteristic], list[Diagnostic]]:
        """Return the columns that describe participants and, with `skip_invalid`, notes that name the others."""
        characteristics, excluded_names = [], {code: list[str]() for code in _EXCLUSIONS}
        for name in names:
            try:
                column = self.reduce_column(name)
            except DataError as error:
                if not (skip_invalid and error.code in _EXCLUSIONS):
                    raise
                excluded_names[error.code].append(name)
            else:
                characteristics.append(Characteristic(column, self._parse_amounts(column)))
        notes = [
            Diagnostic(f"{_EXCLUSIONS[code][0]}: {format_list(names, max_items=30)}.", f"{code}s", columns=names)
            for code, names in excluded_names.items()
            if names
        ]
        return characteristics, notes

    def _is_identifier(self, column: EncodedColumn) -> bool:
        name, levels = column.name, column.unique_values
        if any(hasattr(level, "year") for level in levels) or rank_name(name) <= NameRank.PERSONAL_NAME:
            return True
        if isinstance(self.frame.get_column(name), pd.Categorical) and len(levels) < len(column.codes):
            return False
        numbers = list(map(parse_number, levels))
        if None not in numbers and rank_name(name) == NameRank.UNINFORMATIVE:
            return False
        values = np.array([*levels, None], dtype=object)[column.codes]
        participant_frame = Frame(pd.DataFrame({"participant": np.arange(len(values)), name: values}))
        return bool(find_identifier_columns(participant_frame, [name]))

    def _parse_amounts(self, column: EncodedColumn) -> np.ndarray | None:
        """Return the participants' numbers, or None for text, categoricals, PAS scores and a few one-digit codes."""
        numbers = list(map(parse_number, column.unique_values))
        if None in numbers or isinstance(self.frame.get_column(column.name), pd.Categorical):
            return None
        values = np.array([*numbers, np.nan], dtype=float)[column.codes]
        check_missing_codes(self.frame, column.name, values)
        if np.isinf(values).any():
            message = f"Column {column.name!r} holds infinity. Correct it, or set it to NaN."
            raise DataError(message, "infinite_value", column=column.name)
        is_coded = set(numbers) <= set(range(10)) and (
            len(numbers) <= _MAX_CODED_LEVELS or is_raw_score_name(column.name)
        )
        return None if is_coded else values


def _make_exclusion_error(code: str, name: str) -> DataError:
    _, message, hint = _EXCLUSIONS[code]
    return DataError(message.format(name), code, hint, column=name)
