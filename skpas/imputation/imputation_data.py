"""The columns of a frame as the imputer needs them: incomplete variables, their levels, and complete predictors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from skpas._data.variables import Variable
from skpas._design.design_matrix import fit_design_encoder
from skpas._design.encoded_data import EncodedData
from skpas._design.formula import Term
from skpas._design.model_frame import ModelInputs
from skpas.exceptions import DataError

MIN_DONORS = 5
MAX_LEVELS = 50


class IncompleteVariable(NamedTuple):
    """A column with missing values in the scored rows.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        Numbers or level codes, with NaN where the value must be imputed.
    source_rows : ndarray of shape (n_rows,)
        The row of the frame that holds each value: the row itself, another of its participant's, or -1.
    levels : ndarray or None
        The distinct `values` of a categorical variable.
    partners : tuple of str
        The variables that it interacts with in the model.
    """

    name: str
    values: np.ndarray
    source_rows: np.ndarray
    levels: np.ndarray | None
    is_participant_level: bool
    partners: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ImputationData:
    """The rows that have a score and every identifier. It holds codes, never identifiers.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        Their indices in the frame.
    participant_codes : ndarray of shape (n_rows,)
        Numbered from 0. Independent rows each have their own code.
    outcomes : ndarray of shape (n_rows, n_outcome_columns)
    complete_columns : dict of str to ndarray of shape (n_rows, n_columns)
        Each complete variable, as a number or as indicators.
    derived_columns : ndarray of shape (n_rows, n_columns)
        The model's transforms and interactions of complete variables, and indicators of groups such as sites.
    """

    rows: np.ndarray
    participant_codes: np.ndarray
    outcomes: np.ndarray
    complete_columns: dict[str, np.ndarray]
    derived_columns: np.ndarray
    incomplete: tuple[IncompleteVariable, ...]


def expand_levels(values: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """Return `values` as one column or, given `levels`, as their indicators. Two levels need one indicator."""
    return values[:, None] if levels is None else (values[:, None] == levels[int(len(levels) == 2) :]).astype(float)


def build_imputation_data(
    inputs: ModelInputs,
    names: tuple[str, ...],
    auxiliary: dict[str, tuple[Variable, np.ndarray]],
    is_proportional: bool,
) -> ImputationData | None:
    """Return the data, or None if no scored row lacks a predictor. `names` are those of the frame's columns."""
    group_codes = [*inputs.groupings.codes.values(), *([inputs.detected.codes] if inputs.detected else [])]
    label_codes = [] if inputs.labels is None else [inputs.labels.codes]
    rows = np.flatnonzero(np.min([inputs.response.codes, *group_codes, *label_codes], axis=0) >= 0)
    columns = {name: (variable, inputs.values[name]) for name, variable in inputs.variables.items()} | auxiliary
    values = {name: np.where(v.is_factor & (x < 0), np.nan, x) for name, (v, x) in columns.items()}
    if not any(np.isnan(values[name][rows]).any() for name in inputs.variables):
        return None
    all_codes = inputs.groupings.codes.get(inputs.groupings.participant_columns)
    if all_codes is None:
        all_codes = inputs.detected.codes if inputs.detected else np.arange(len(inputs.weights))
    participant_codes = pd.factorize(all_codes[rows])[0]
    term_variables = [{name for factor in term for name in factor.get_columns(names)} for term in inputs.terms]
    coded_names = {f.compile_code().column for t in inputs.terms for f in t if f.is_code and f.compile_code().coding}
    complete_columns, incomplete = {}, []
    for name, (variable, _) in columns.items():
        source_rows, is_participant_level = _find_source_rows(values[name], all_codes)
        column = np.append(values[name], np.nan)[source_rows[rows]]
        levels = np.unique(column[~np.isnan(column)]) if variable.is_factor or name in coded_names else None
        if np.isnan(column).any():
            _check_donors(name, column, participant_codes if is_participant_level else rows, is_participant_level)
        if levels is not None and len(levels) > MAX_LEVELS and (name in auxiliary or np.isnan(column).any()):
            message = f"Column {name!r} has {len(levels)} levels, and the limit for imputation is {MAX_LEVELS}."
            raise DataError(message, "too_many_levels", "Merge levels, or omit it.", column=name)
        if not np.isnan(column).any():
            complete_columns[name] = expand_levels(column, levels)
        if np.isnan(values[name][rows]).any():
            partners = {other for variables in term_variables if name in variables for other in variables} - {name}
            incomplete.append(
                IncompleteVariable(name, column, source_rows[rows], levels, is_participant_level, (*sorted(partners),))
            )
    known_names = complete_columns.keys() - {variable.name for variable in incomplete}
    terms = tuple(
        term
        for term, variables in zip(inputs.terms, term_variables, strict=True)
        if variables <= known_names and (len(term) > 1 or any(factor.is_code for factor in term))
    )
    derived_columns = [_build_term_columns(inputs, terms, known_names, rows)]
    for codes in group_codes:
        if len(levels := np.unique(codes[rows])) <= min(MAX_LEVELS, participant_codes.max() / 4):
            derived_columns.append(expand_levels(codes[rows], levels))
    outcomes = _encode_outcomes(
        np.take(inputs.categories.category_indices, inputs.response.codes[rows]), is_proportional
    )
    return ImputationData(
        rows, participant_codes, outcomes, complete_columns, np.hstack(derived_columns), (*incomplete,)
    )


def _find_source_rows(values: np.ndarray, participant_codes: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the row that holds each row's value, or -1, and whether no participant has two different values."""
    observed_rows = np.flatnonzero(~np.isnan(values) & (participant_codes >= 0))
    participant_rows = np.full(participant_codes.max() + 2, -1)  # The last entry is for a missing identifier.
    participant_rows[participant_codes[observed_rows]] = observed_rows
    source_rows = participant_rows[participant_codes]
    is_constant = bool((values[source_rows[observed_rows]] == values[observed_rows]).all())
    return np.where(np.isnan(values), source_rows if is_constant else -1, np.arange(len(values))), is_constant


def _check_donors(name: str, values: np.ndarray, unit_codes: np.ndarray, is_participant_level: bool) -> None:
    is_observed = ~np.isnan(values)
    if not is_observed.any():
        cause, hint = "it is empty in every scored row", "Check how it was read, or omit it."
    elif (n_donors := len(np.unique(unit_codes[is_observed]))) < MIN_DONORS:
        unit = "participant" if is_participant_level else "swallow"
        cause, hint = f"it is known for {n_donors} {unit}(s), and the minimum is {MIN_DONORS}", "Omit it."
    elif np.ptp(values[is_observed]) == 0:
        cause, hint = "all of its known values are equal", "If a blank means another value, such as no, fill that in."
    else:
        return
    raise DataError(f"Column {name!r} cannot be imputed: {cause}.", "cannot_impute", hint, column=name)


def _build_term_columns(inputs: ModelInputs, terms: tuple[Term, ...], names: set[str], rows: np.ndarray) -> np.ndarray:
    if not terms:
        return np.empty((len(rows), 0))
    variables = {name: variable for name, variable in inputs.variables.items() if name in names}
    values = {name: inputs.values[name][rows] for name in variables}
    data = EncodedData(variables, values, np.zeros(len(rows), np.intp), np.ones(len(rows)), None).drop_unused_levels()
    encoder, factor_values = fit_design_encoder(((), *terms), data)
    return encoder.assemble_matrix(factor_values, len(rows)).T


def _encode_outcomes(category_indices: np.ndarray, is_proportional: bool) -> np.ndarray:
    """Return indicators of the categories or, under proportional odds, the mid-rank, which is that model's score."""
    levels, codes, counts = np.unique(category_indices, return_inverse=True, return_counts=True)
    if is_proportional:
        return ((counts.cumsum() - counts / 2) / counts.sum())[codes, None]
    return expand_levels(category_indices, levels)
