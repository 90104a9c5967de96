"""Encoding and validation of the rows passed to the prediction methods."""

from typing import NamedTuple

import numpy as np

from skpas._data.encoding import UNSEEN, encode_labels
from skpas._data.frames import Frame
from skpas._data.missing import RowError, get_missing_mask
from skpas._data.missing_codes import (
    NO_MISSING_CODES_KEY,
    compute_value_range,
    find_extrapolated_values,
    find_missing_codes,
    get_checked_columns,
)
from skpas._data.variables import Variable
from skpas._design.design_matrix import DesignEncoder
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count, format_list
from skpas.exceptions import DataError, PredictionWarning, warn


class PredictionData(NamedTuple):
    """The encoded variables and the values of the factors. The rows in `row_errors` hold placeholders."""

    values: dict[str, np.ndarray]
    factor_values: list[np.ndarray]
    n_rows: int
    row_errors: list[RowError]

    def check_all_rows_valid(self) -> None:
        if self.row_errors:
            message = f"Cannot predict every row: {self.row_errors[0].format_message()}."
            raise DataError(message, "invalid_rows", "Correct or impute those values, or drop the rows.")


def encode_prediction_data(encoder: DesignEncoder, frame: Frame) -> PredictionData:
    """Encode `frame` with the fitted variables and factors, collecting a `RowError` for each cause of invalid rows."""
    values, row_errors = {}, []
    for name, variable in encoder.variables.items():
        values[name] = column = variable.encode_values(frame.get_column(name))
        if variable.value_range:
            row_errors += _check_value_range(frame, variable, column)
        if (is_invalid := get_missing_mask(column)) is None:
            continue
        is_unseen = column == UNSEEN if variable.is_factor else np.zeros_like(is_invalid)
        if is_unseen.any():
            cause = f"{_describe_values(frame, name, is_unseen)}, which the fit did not see"
            row_errors.append(RowError(is_unseen, cause, f"fitted levels: {', '.join(map(repr, variable.levels))}"))
        if (is_missing := is_invalid & ~is_unseen).any():
            row_errors.append(RowError(is_missing, f"column {name!r} is missing"))
        values[name] = np.where(is_invalid, 0 if is_invalid.all() else column[is_invalid.argmin()], column)
    factor_values, error_masks = encoder.evaluate_with_error_mask(values, len(frame))
    for factor_index, row_mask in error_masks.items():
        factor = encoder.factors[factor_index]
        inputs = " and ".join(_describe_values(frame, variable.name, row_mask) for variable in factor.variables)
        cause = "is a level that the fit did not see" if factor.levels else "is not a finite number"
        row_errors.append(RowError(row_mask, f"{inputs}, where {factor.expression.text} {cause}"))
    return PredictionData(values, factor_values, len(frame), row_errors)


def _check_value_range(frame: Frame, variable: Variable, column: np.ndarray) -> list[RowError]:
    """Return an error for missing-value codes, or warn about other values that are far outside the fitted range."""
    name, (low, high), (new_low, new_high) = variable.name, variable.value_range, compute_value_range(column)
    if low <= new_low and new_high <= high or name in get_checked_columns(frame):
        return []
    declaration = f"set attrs[{NO_MISSING_CODES_KEY!r}] = [{name!r}]"
    if codes := find_missing_codes(column, variable.value_range):
        is_code = np.isin(column, codes)
        cause = f"{_describe_values(frame, name, is_code)}, which looks like a code for missing values"
        return [RowError(is_code, cause, f"if it is real, {declaration}")]
    if (is_extrapolated := find_extrapolated_values(column, variable.value_range)).any():
        message = (
            f"The predictions of {format_count(is_extrapolated.sum(), 'row')} are extrapolated: "
            f"{_describe_values(frame, name, is_extrapolated)}, far outside the fitted range of {low:g} to {high:g}."
        )
        hint = "Check the values and their units"
        hints = f"{hint}; if they are real, {declaration}.", f"{hint}."
        warn(Diagnostic(message, "extrapolation", *hints, column=name), PredictionWarning)
    return []


def _describe_values(frame: Frame, name: str, row_mask: np.ndarray) -> str:
    column = encode_labels(name, frame.get_column(name)[row_mask])
    return f"column {name!r} holds {format_list(map(repr, column.unique_values)) or 'NaN'}"
