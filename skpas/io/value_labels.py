"""Application of the value labels, measurement levels and missing-value codes that a file declares."""

import re
from typing import Any

import pandas as pd

from skpas._utils.text import format_level, format_list
from skpas.io.cells import MISSING_MARKERS, NUMERIC_MISSING_MARKERS, Cell, make_comparison_key, parse_cell
from skpas.io.read_log import format_rows
from skpas.io.source import StoredVariable
from skpas.io.type_inference import RawColumn, canonicalize_levels, convert_column, convert_numbers
from skpas.scale import SCORES

_PAS_KEYWORD = re.compile(r"airway|vocal|aspirat|penetrat|\bpas\b")
_MISSING_LABELS = MISSING_MARKERS | NUMERIC_MISSING_MARKERS
_MAX_NOMINAL_LEVELS = 23
_MAX_LEVELS_WITH_LARGE_CODES = 6


def convert_variable(column: RawColumn, variable: StoredVariable) -> Any:
    """Return a labeled or nominal variable as a categorical in code order, and PAS scores as numbers.

    The missing codes must already be cleared from the cells of `column` and from the labels of `variable`.
    """
    labels = {code: label for code, label in variable.value_labels.items() if code != "" and label}
    if not labels or column.is_identifier:
        return _convert_unlabeled(column, variable)

    null_codes = {code for code, label in labels.items() if make_comparison_key(label) in _MISSING_LABELS}
    codes = [cell for cell in column.counts if cell in labels or make_comparison_key(cell) not in MISSING_MARKERS]
    values: dict[Cell, float] = {code: code for code in codes if isinstance(code, float) and code not in null_codes}
    valid_labels = {code: label for code, label in labels.items() if code not in null_codes}
    if values and _are_score_codes(column, values, valid_labels):
        column.add_note("the codes were read as PAS scores, without their value labels.", "codes_as_scores")
        return convert_numbers(column, values)
    if column.role == "numeric" and values:
        return convert_numbers(column, values)
    labeled_codes = [format_level(code) for code in values if code in valid_labels]
    is_factor = column.role == "factor" or (variable.measure == "nominal" and _are_nominal_codes(column))
    if not is_factor and 2 * len(labeled_codes) < len(values):
        if labeled_codes:
            message = f"read as numbers, since only {format_list(labeled_codes)} has a value label."
            hints = (f"If that stands for no value, declare it with {option}." for option in ("missing=", "--missing"))
            column.add_note(message, "partly_labeled_numbers", *hints, is_warning=True)
        return convert_numbers(column, values)

    if rows := column.find_rows([code for code in codes if code not in labels]):
        message = f"a code with no value label is a level of its own ({format_rows(rows)})."
        column.add_note(message, "unlabeled_code", is_warning=True)
    all_labels = {code: labels.get(code, format_level(code)) for code in sorted({*labels, *codes})}
    levels = canonicalize_levels(column, all_labels)
    if len(set(levels.values())) < len(levels):
        column.add_note("codes with the same value label are one level.", "duplicate_value_labels")
    column.add_note("value labels were read as levels, in the order of their codes.", "labels_as_levels")
    if column.is_score:
        levels = {code: level for code, level in levels.items() if code not in null_codes}
    categories = list(dict.fromkeys(levels.values()))
    return pd.Categorical(
        column.map_cells(levels), categories, ordered=column.is_score or variable.measure == "ordinal"
    )


def _convert_unlabeled(column: RawColumn, variable: StoredVariable) -> Any:
    if column.is_identifier or column.role == "numeric":
        return convert_column(column)
    if variable.levels and not (column.is_score and all(parse_cell(level) in SCORES for level in variable.levels)):
        labels = {level: format_level(level) for level in variable.levels if level != ""}
    elif variable.measure == "nominal" and _are_nominal_codes(column):
        labels = {code: format_level(code) for code in sorted(column.nonmissing_cells)}
        hints = (f"If it is an amount, name it in {option}." for option in ("numeric=", "--numeric"))
        column.add_note("the file declares it nominal, so each number is a level.", "nominal_variable", *hints)
    else:
        return convert_column(column)
    levels = canonicalize_levels(column, labels)
    categories = list(dict.fromkeys(levels.values()))
    return pd.Categorical(column.map_cells(levels), categories, ordered=variable.measure == "ordinal")


def _are_nominal_codes(column: RawColumn) -> bool:
    """Return whether the cells are a few integers, other than an indicator's 0 and 1.

    Fractions, many values, and ages in a small study are amounts that have the wrong measurement level.
    """
    codes = [code for code in column.nonmissing_cells if isinstance(code, float) and code.is_integer()]
    if column.is_score or len(codes) < len(column.nonmissing_cells) or set(codes) <= {0, 1}:
        return False
    return len(codes) <= (_MAX_NOMINAL_LEVELS if min(codes) < 10 else _MAX_LEVELS_WITH_LARGE_CODES)


def _are_score_codes(column: RawColumn, values: dict[Cell, float], labels: dict[Cell, str]) -> bool:
    """Distinguish labeled PAS scores from a recoding, whose codes 1 to 4 must not be read as scores."""
    if not column.is_score:
        has_keyword = any(_PAS_KEYWORD.search(make_comparison_key(label)) for label in labels.values())
        return column.role is None and has_keyword and set(labels) == set(SCORES)
    labels_start_with_codes = all(
        re.match(rf"(?:pas ?)?{format_level(code)}\b(?! ?[-–,] ?\d)", make_comparison_key(label))
        for code, label in labels.items()
    )
    return 8 in labels or labels_start_with_codes or not values.keys() <= labels.keys()
