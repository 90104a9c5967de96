"""The ``skpas predict`` command."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.missing_codes import find_extrapolated_values, find_missing_codes
from skpas._data.variables import Variable
from skpas._diagnostics import Diagnostic, collect_diagnostics
from skpas._model.results import FitResult
from skpas._utils.files import write_atomically
from skpas._utils.text import format_count, format_level
from skpas.cli.input_data import apply_conditions
from skpas.cli.options import match_column, parse_conditions, parse_file_options
from skpas.cli.output import check_distinct_paths, format_csv, write_csv, write_notes
from skpas.estimators.pipeline import predict_all_rows, unwrap_pipeline
from skpas.evaluation.events import ASPIRATION
from skpas.exceptions import DataError
from skpas.io.cells import make_comparison_key, parse_cell
from skpas.io.reader import read_table
from skpas.persistence import load_model
from skpas.reporting.diagnostics import filter_unreported_warnings, split_reader_notes
from skpas.summaries.margins import format_risk_name

MissingCodes = Mapping[str | None, list[str]]
"""The codes of ``--missing`` by column name, with None for every column."""


def run_command(arguments: Namespace) -> None:
    """Write the file's columns, each category's probability, the risk, and the reason why a row has none."""
    check_distinct_paths("--output", arguments.output, arguments.file, arguments.model)
    if arguments.output is not None and Path(arguments.output).suffix.lower() != ".csv":
        message = f"Cannot write predictions to {arguments.output!r}. Use the extension .csv."
        raise DataError(message, "unsupported_output_format", parameter="--output")
    with collect_diagnostics() as diagnostics:
        fitted = load_model(arguments.model)
        result: FitResult = unwrap_pipeline(fitted)[1].result_
        risk_weights, risk_note = _resolve_risk(result, arguments.at_least)
        variables, options = result.encoder.variables, parse_file_options(arguments)
        frame = _read_rows(arguments, variables, options)
        probabilities, reasons = _predict_rows(fitted, frame, variables, options["missing"] or {})

    columns = {f"probability_{format_level(name)}": values.to_numpy() for name, values in probabilities.items()}
    if risk_weights is not None:
        columns["risk"] = (probabilities.to_numpy() @ risk_weights).clip(max=1)
    output = frame[sorted(frame, key=variables.__contains__)].convert_dtypes()  # Identifiers precede predictors.
    for name, values in (columns | {"reason": reasons}).items():
        while name in output:
            name = f"predicted_{name}"
        output[name] = values

    reader_warnings, notes = split_reader_notes(frame)
    warnings = [*reader_warnings, *filter_unreported_warnings(diagnostics, reader_warnings + notes)]
    if failure_count := np.count_nonzero(reasons != ""):
        message = f"No prediction for {failure_count:,} of {format_count(len(frame), 'row')}: see the last column."
        warnings.append(Diagnostic(message, "invalid_rows", severity="warning"))
    if arguments.output is not None:
        with write_atomically(arguments.output) as file:
            file.write(format_csv(output).encode("utf-8-sig"))  # Excel needs the byte order mark to detect UTF-8.
    write_notes(warnings, sys.stderr, "Warning: ")
    write_notes([*notes, risk_note], sys.stderr)
    if arguments.output is None:
        write_csv(output, sys.stdout)
    else:
        write_notes([f"Wrote {arguments.output}"], sys.stdout)


def _resolve_risk(result: FitResult, at_least: str | None) -> tuple[np.ndarray | None, str]:
    """Return each category's weight in the risk, and a note that defines it.

    The default is the event of a two-category model, and otherwise aspiration if the categories have a cut there.
    """
    encoder = result.response_encoder
    if at_least is None and len(encoder.categories) == 2:
        return np.array([0.0, 1.0]), f"The risk is the probability of category {format_level(encoder.categories[1])}."
    cut = ASPIRATION if at_least is None and encoder.is_pas else at_least
    if cut is not None:
        try:
            return encoder.compute_risk_weights(cut), f"The risk is {format_risk_name(result, cut)}."
        except DataError:
            if at_least is not None:
                raise
    return None, "The model's categories do not define aspiration. For a risk column, name one with --at-least."


def _is_numeric(variable: Variable) -> bool:
    return variable.kind in "if"


def _read_rows(arguments: Namespace, variables: Mapping[str, Variable], options: dict[str, Any]) -> pd.DataFrame:
    """Return every row that ``--where`` selects. Numeric predictors are read verbatim, so that no code is an error."""
    numeric = [name for name, variable in variables.items() if _is_numeric(variable)]
    missing = {
        name: codes for name, codes in (options["missing"] or {}).items() if not (name and match_column(name, numeric))
    }
    factors = [name for name in variables if name not in numeric]
    options = options | {"factors": factors, "numeric": numeric, "missing": missing | dict.fromkeys(numeric, [])}
    frame = read_table(arguments.file, list(variables), others="lenient", keep_rows=True, **options)
    return apply_conditions(frame, parse_conditions(arguments.where), list(frame))


def _predict_rows(
    fitted: Any, frame: pd.DataFrame, variables: Mapping[str, Variable], missing: MissingCodes
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the category probabilities, with NaN in each row that has no prediction, and each row's reason or ""."""
    predictors, rejections = frame.copy(), []
    for name, variable in variables.items():
        if not _is_numeric(variable):
            predictors[name] = _match_fitted_levels(frame[name], variable)
            continue
        for row_mask, cause in _find_implausible_values(frame[name].to_numpy(dtype=float), variable, missing):
            predictors[name] = predictors[name].mask(row_mask)
            rejections.append((row_mask, f'column {name!r} {cause} (if it is real, add --missing "{name}=")'))
    probabilities, reasons = predict_all_rows(fitted, predictors)
    for row_mask, reason in rejections:
        reasons[row_mask] = reason
    return probabilities, reasons


def _find_implausible_values(
    values: np.ndarray, variable: Variable, missing: MissingCodes
) -> Iterator[tuple[np.ndarray, str]]:
    """Yield a row mask and its cause for missing-value codes, and for values far outside the fitted range."""
    declared = [codes for name, codes in missing.items() if name and match_column(name, [variable.name])]
    if declared == [[]]:
        return
    numbers = [parse_cell(code) for codes in (*declared, missing.get(None, [])) for code in codes]
    is_code = np.isin(values, [number for number in numbers if number is not None])
    is_code |= np.isin(values, find_missing_codes(values[~is_code], variable.value_range))
    yield is_code, "holds a code for a missing value"
    if variable.value_range:
        is_extrapolated = find_extrapolated_values(values, variable.value_range) & ~is_code
        yield is_extrapolated, "is far outside the fitted range, {:g} to {:g}".format(*variable.value_range)


def _match_fitted_levels(column: pd.Series, variable: Variable) -> pd.Series:
    """Replace each cell by the fitted level that differs from it only in type, letter case, spaces or a final ".0"."""
    levels = variable.levels if variable.is_factor else (False, True)
    key_to_level = {make_comparison_key(format_level(level)): level for level in levels}

    def find_level(value: Any) -> Any:
        key = make_comparison_key(format_level(value))
        return key_to_level.get(key, key_to_level.get(re.sub(r"^(-?\d+)\.0$", r"\1", key), value))

    replacements = {value: find_level(value) for value in column.dropna().unique().tolist() if value not in levels}
    return column.astype(object).map(lambda value: replacements.get(value, value))
