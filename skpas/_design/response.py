"""Evaluation of the left-hand side of a formula, and the scheme that applies to it."""

import numpy as np
import pandas as pd

from skpas._data.encoding import MISSING, EncodedColumn, encode_labels
from skpas._data.frames import Frame
from skpas._data.scales import are_score_columns
from skpas._data.variables import read_variable
from skpas._data.wide_patterns import format_wide_hints, propose_wide_pattern
from skpas._design.formula import FactorExpression
from skpas._utils.text import format_list
from skpas.exceptions import DataError, FormulaError
from skpas.scale import Scheme


def read_response(expressions: tuple[FactorExpression, ...], frame: Frame) -> tuple[EncodedColumn, np.ndarray | None]:
    """Return the response and any counts. Count columns give both with one entry for each cell, in row-major order."""
    if len(expressions) > 1:
        return _read_count_columns([expression.text for expression in expressions], frame)
    term = expressions[0].text
    for name in expressions[0].get_columns(frame.names):
        if name not in frame and (pattern := propose_wide_pattern(frame.names, name)):
            message = f"The data have no column {name!r}."
            raise FormulaError(message, "unknown_column", *format_wide_hints(pattern), column=name, pattern=pattern)
    if not expressions[0].is_code:
        return encode_labels(f"Column {term!r}", frame.get_column(term), term), None
    code = expressions[0].compile_code()
    columns = {name: pd.Series(frame.get_column(name)) for name in code.get_columns(frame.names)}
    values = pd.Series(
        code.compute_values(columns, [{} for _ in range(code.n_stateful_transforms)], np.ones(len(frame)))
    )
    if len(values) != len(frame):
        raise FormulaError(f"The response {term} must evaluate to one value for each row.", "invalid_term", term=term)
    response = encode_labels(f"The response {term}", values)
    for column in columns.values():
        response = response._replace(codes=np.where(column.isna(), MISSING, response.codes)).select_rows(slice(None))
    if code.coding is None:
        return response, None
    if (levels := code.get_coding_arguments()[1]) is None:
        return response._replace(declared_levels=response.declared_levels or response.unique_values), None
    if unlisted := response.format_values(i for i, value in enumerate(response.unique_values) if value not in levels):
        raise DataError(f"The response {term} omits {unlisted}. Add them to levels=.", "unlisted_level", term=term)
    return response._replace(declared_levels=list(levels), ordered=True), None


def _read_count_columns(names: list[str], frame: Frame) -> tuple[EncodedColumn, np.ndarray]:
    columns = []
    for name in names:
        variable, values = read_variable(name, frame.get_column(name))
        if variable.is_factor or (values < 0).any() or names.count(name) > 1:
            message = f"The count column {name!r} is repeated, or holds text or negative numbers."
            hint = "Several columns on the left of a formula each count one category. Correct it, or name one response."
            raise DataError(message, "invalid_counts", hint, column=name)
        columns.append(values)
    counts = np.column_stack(columns)
    if are_score_columns(names, counts):
        raise _make_wide_scores_error(names, frame)
    codes = np.where(np.isnan(counts).any(axis=1, keepdims=True), MISSING, np.arange(len(names)))
    return EncodedColumn("The count columns", codes.ravel(), names, names, True), np.nan_to_num(counts, nan=1.0).ravel()


def _make_wide_scores_error(names: list[str], frame: Frame) -> DataError:
    message = (
        "Columns on the left of a formula count the swallows in each category, but "
        f"{format_list(map(repr, names))} look like PAS scores."
    )
    template = "To get one row for each score, use {}."
    hints = template.format("reshape_scores(frame, pattern)"), template.format("--wide PATTERN")
    if pattern := propose_wide_pattern(frame.names):
        hints = format_wide_hints(pattern)
    alternative = "If they are counts, start their names with n_."
    return DataError(message, "scores_as_counts", *(f"{hint} {alternative}" for hint in hints), columns=names)


def resolve_scheme(
    frame: Frame, scheme: Scheme | None, response: EncodedColumn, response_columns: list[str], predictors: set[str]
) -> Scheme | None:
    """Return the model's `scheme`, or the one that a `PASRecoder` applied to the response."""
    for column, recorded in frame.recorded_schemes.items():
        if response_columns:
            is_response = response_columns == [column]
            if is_response and response.declared_levels != list(recorded.labels):
                continue  # The column was modified after it was recoded.
        else:
            is_response = column not in predictors and set(response.unique_values) <= set(recorded.labels)
        if is_response and scheme is not None:
            message = f"Column {column!r} is already recoded by a PASRecoder, and the model also has a scheme."
            raise FormulaError(message, "conflicting_schemes", "Set the scheme on only one of them.", column=column)
        if is_response:
            scheme = recorded
        elif column not in predictors and column not in response_columns:
            message = f"A PASRecoder recoded column {column!r}, which the model does not use. It never recodes y."
            hint = f'Name it in the formula, as in "{column} ~ group", or set the scheme on the model instead.'
            raise FormulaError(message, "unused_recoding", hint, column=column)
    return scheme
