"""Conversion of the arguments of `fit` to validated, complete and aggregated rows."""

from typing import Any, NamedTuple

import numpy as np

from skpas._data.encoding import EncodedColumn, drop_unused_levels, encode_labels
from skpas._data.frames import ArrayFrame, Frame, check_index_alignment, quote_name
from skpas._data.identifiers import renumber_codes
from skpas._data.missing import find_complete_rows
from skpas._data.missing_codes import USUAL_CODES, check_no_missing_codes, compute_value_range, get_checked_columns
from skpas._data.outcomes import Categories, assign_categories
from skpas._data.participants import Participants
from skpas._data.scales import check_not_category_codes
from skpas._data.variables import Variable, read_variable
from skpas._design.encoded_data import EncodedData, ParticipantRows
from skpas._design.formula import FactorExpression, ParsedFormula, Term, expand_random_effects, expand_terms
from skpas._design.grouping import (
    Groupings,
    describe_missing_identifiers,
    detect_unnamed_participants,
    find_dot_columns,
    read_groupings,
)
from skpas._design.leakage import check_target_leakage
from skpas._design.response import read_response, resolve_scheme
from skpas._design.response_encoder import ResponseEncoder, fit_response_encoder
from skpas._diagnostics import Diagnostic
from skpas.exceptions import DataError, FormulaError
from skpas.scale import Scheme


class ModelFrame(NamedTuple):
    """The fixed-effect terms, the encoded rows, the encoding of the response, and the notes on their preparation.

    Attributes
    ----------
    participant_columns : tuple of str
        The columns that identify participants: those of ``cluster``, of a random term, or the detected one.
    is_participant_detected : bool
        Whether the participants were detected, and so are in ``data.participant_rows``.
    participant_error : Diagnostic or None
        The reason that participants could not be detected. It invalidates tables, but not predictions.
    """

    terms: tuple[Term, ...]
    data: EncodedData
    response_encoder: ResponseEncoder
    diagnostics: list[Diagnostic]
    participant_columns: tuple[str, ...] = ()
    is_participant_detected: bool = False
    participant_error: Diagnostic | None = None


class ModelInputs(NamedTuple):
    """Every row of the arguments of `fit`, encoded, with its missing values.

    `implicit_columns` are the predictors that only ``.`` names, and `detected` the participants that nothing names.
    """

    terms: tuple[Term, ...]
    variables: dict[str, Variable]
    values: dict[str, np.ndarray]
    response_name: str
    response: EncodedColumn
    labels: EncodedColumn | None
    counts: np.ndarray | None
    scheme: Scheme | None
    categories: Categories
    weights: np.ndarray
    groupings: Groupings
    detected: Participants | None
    participant_error: Diagnostic | None
    implicit_columns: list[str]
    notes: list[Diagnostic]


def read_model_inputs(
    frame: Frame,
    y: Any,
    sample_weight: Any,
    formula: ParsedFormula,
    scheme: Scheme | None,
    cluster: Any,
    intercept: bool,
) -> ModelInputs:
    """Encode and validate the columns that a model uses, and find its participants."""
    groupings, weights = read_groupings(frame, formula, cluster), read_weights(sample_weight, frame)
    labels, response, counts = read_outcomes(frame, y, formula)
    response_name = " + ".join(factor.text for factor in formula.response) or str(getattr(y, "name", None) or "y")
    response_columns, named_columns = (_get_columns(frame, side) for side in (formula.response, formula.named_factors))
    if duplicates := [name for name in response_columns if name in named_columns]:
        message = f"{duplicates[0]!r} is on both sides of the formula. Remove it from the right."
        raise FormulaError(message, "target_leakage", column=duplicates[0])
    series_names = [str(series.name) for series in (y, sample_weight) if getattr(series, "name", None) is not None]
    reserved_columns = {*response_columns, *series_names, *_get_columns(frame, formula.offsets)}
    dot_columns, notes = find_dot_columns(frame, groupings, reserved_columns) if formula.has_dot else ((), [])
    terms = expand_terms(formula.predictors, dot_columns, intercept)
    slope_terms = (term for random_term in formula.random_terms for term in expand_random_effects(random_term))
    variables, values = read_predictors(frame, (*terms, *slope_terms, formula.offsets))
    scheme = resolve_scheme(frame, scheme, response, response_columns, set(variables))
    categories = assign_categories(response, scheme, is_y=not formula.response)
    if scheme is not None and counts is None:
        check_not_category_codes(f"The response {response_name!r}", response.unique_values, scheme)

    detected, participant_error = None, None
    if cluster is None:
        totals = weights if counts is None else weights * counts.reshape(len(frame), len(formula.response)).sum(axis=1)
        detected, participant_error = detect_unnamed_participants(
            frame, groupings, {*reserved_columns, *variables}, totals
        )
    implicit_columns = [name for name in dot_columns if name in variables and name not in named_columns]
    outcomes = response_name, response, labels, counts, scheme, categories, weights
    participants = groupings, detected, participant_error
    return ModelInputs(terms, variables, values, *outcomes, *participants, implicit_columns, notes)


def build_model_frame(
    frame: Frame,
    y: Any,
    sample_weight: Any,
    formula: ParsedFormula,
    scheme: Scheme | None,
    cluster: Any = None,
    intercept: bool = False,
    binary: bool = False,
    extended_terms: bool = False,
) -> ModelFrame:
    """Encode, validate and aggregate the data.

    `intercept` forces one, and `binary` applies BinaryPAS's rule for `y`. `extended_terms` states that the caller fits
    offsets, and random terms other than a single intercept; otherwise they raise.
    """
    if not extended_terms and formula.extended_terms:
        message = f"This model takes one random intercept and no offset, not {' + '.join(formula.extended_terms)}."
        hint = "Keep only (1 | id), or use {}."
        raise FormulaError(message, "unsupported_term", hint.format('cluster="id"'), hint.format("--cluster id"))
    inputs = read_model_inputs(frame, y, sample_weight, formula, scheme, cluster, intercept)
    inputs, dropped_notes = _select_complete_rows(_expand_count_columns(inputs), len(frame), is_y=not formula.response)
    response, labels, weights, detected = inputs.response, inputs.labels, inputs.weights, inputs.detected
    is_computed = any(factor.is_code and not factor.compile_code().column for factor in formula.response)
    encoder = fit_response_encoder(
        inputs.response_name, response, inputs.categories, inputs.scheme, weights, labels, binary, is_computed
    )
    group_codes, participant_columns = inputs.groupings
    observed_indices = encoder.observed_indices.searchsorted(inputs.categories.category_indices)
    data = EncodedData(
        inputs.variables,
        inputs.values,
        observed_indices.take(response.codes),
        weights,
        group_codes.get(participant_columns),
        tuple(group_codes[term.grouping_columns] for term in formula.random_terms),
        ParticipantRows(slice(None), detected.codes, weights) if detected else None,
        frame.transform_states,
    )
    check_target_leakage(data, inputs.implicit_columns, response, labels)
    return ModelFrame(
        inputs.terms,
        data.aggregate_duplicate_rows().drop_unused_levels(),
        encoder,
        dropped_notes + inputs.notes + describe_missing_identifiers(detected, weights),
        detected.columns if detected else participant_columns,
        detected is not None,
        inputs.participant_error,
    )


def _expand_count_columns(inputs: ModelInputs) -> ModelInputs:
    """Repeat each row for each count column, as the response already does."""
    if inputs.counts is None:
        return inputs
    row_indices, weights = expand_counts(inputs.counts, inputs.weights)
    return _take_predictor_rows(inputs, row_indices)._replace(weights=weights)


def _select_complete_rows(inputs: ModelInputs, n_rows: int, is_y: bool) -> tuple[ModelInputs, list[Diagnostic]]:
    """Drop the rows with a missing value or no weight. `n_rows` precedes the expansion of count columns."""
    response, labels, weights = inputs.response, inputs.labels, inputs.weights
    required_columns = {**inputs.values, inputs.response_name: response.codes}
    if labels is not None and labels is not response:
        required_columns["y"] = labels.codes
    required_columns.update({":".join(columns): codes for columns, codes in inputs.groupings.codes.items()})
    is_complete, notes = find_complete_rows(required_columns, "row", len(weights) // max(n_rows, 1), inputs.variables)
    if not notes and weights.all():
        return inputs, notes
    if not len(rows := np.flatnonzero(is_complete & (weights > 0))):
        raise DataError("Every complete row has a weight or count of zero. Check those values.", "no_complete_rows")
    response = response.select_rows(rows)
    return _take_predictor_rows(inputs, rows)._replace(
        response=response,
        labels=None if labels is None else labels._replace(codes=labels.codes[rows]),
        categories=assign_categories(response, inputs.scheme, is_y),
        weights=weights[rows],
    ), notes


def _take_predictor_rows(inputs: ModelInputs, rows: np.ndarray) -> ModelInputs:
    """Index the predictors and the groupings, whose codes are renumbered. The other fields are unchanged."""
    groupings, detected = inputs.groupings, inputs.detected
    group_codes = {columns: renumber_codes(codes[rows])[0] for columns, codes in groupings.codes.items()}
    if detected:  # The order of the codes is kept, so that the rows without an identifier still have the last one.
        codes, last_code = detected.codes[rows], int(detected.codes.max())
        n_missing = detected.n_missing and int(np.count_nonzero(codes == last_code))
        detected = detected._replace(codes=drop_unused_levels(codes, range(last_code + 1))[0], n_missing=n_missing)
    return inputs._replace(
        values={name: column[rows] for name, column in inputs.values.items()},
        groupings=groupings._replace(codes=group_codes),
        detected=detected,
    )


def _get_columns(frame: Frame, factors: tuple[FactorExpression, ...]) -> list[str]:
    return [name for factor in factors for name in factor.get_columns(frame.names)]


def read_outcomes(
    frame: Frame, y: Any, formula: ParsedFormula
) -> tuple[EncodedColumn | None, EncodedColumn, np.ndarray | None]:
    """Return the encoded `y`, the response (which is `y` if the formula names none), and any counts."""
    labels = None if y is None else read_y(y, frame)
    if not formula.response:
        if labels is None:
            hint = 'Pass the scores as y, or name their column in the formula, as in "pas ~ group".'
            raise FormulaError(
                "This model requires y to be passed, but the target y is None.", "missing_response", hint
            )
        return labels, labels, None
    if labels is not None and (absent_columns := [n for n in _get_columns(frame, formula.response) if n not in frame]):
        message = f"The formula names the response {absent_columns[0]!r}, but X has no such column."
        hint = 'To model y, remove the left side, as in "~ group", and set any scheme on the model; or keep it in X.'
        raise FormulaError(message, "unknown_column", hint, column=absent_columns[0])
    response, counts = read_response(formula.response, frame)
    if counts is not None and labels is not None:
        raise FormulaError("Count columns are the complete response. Omit y.", "invalid_parameter", parameter="y")
    return labels, response, counts


def read_y(y: Any, rows: Frame | int) -> EncodedColumn:
    """Encode `y`, which is aligned by position with a frame, or with a number of rows."""
    check_index_alignment(rows, y, "y")
    labels, n_rows = encode_labels("y", y), len(rows) if isinstance(rows, Frame) else rows
    if len(labels.codes) != n_rows:
        raise DataError(f"y has {len(labels.codes)} values, but X has {n_rows} rows.", "length_mismatch", parameter="y")
    return labels


def expand_counts(counts: np.ndarray | None, row_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame's row index and the weight for each entry of a response.

    An entry is a cell of the count columns, whose weight is its count times its row's weight; or a row, if `counts` is
    None.
    """
    row_indices = np.arange(len(row_weights))
    if counts is None:
        return row_indices, row_weights
    row_indices = row_indices.repeat(len(counts) // max(len(row_weights), 1))
    return row_indices, row_weights[row_indices] * counts


def read_weights(sample_weight: Any, rows: Frame | int) -> np.ndarray:
    """Validate `sample_weight` for a frame, or for a number of rows, and return a new array of frequency weights."""
    n_rows = len(rows) if isinstance(rows, Frame) else rows
    if sample_weight is None:
        return np.ones(n_rows)
    check_index_alignment(rows, sample_weight, "sample_weight")
    try:
        weights = np.array(np.asarray(sample_weight), dtype=float)
    except (TypeError, ValueError) as error:
        raise _make_weight_error("must be numeric, with no missing values.") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise _make_weight_error(f"has shape {weights.shape}, but X has {n_rows} rows. Pass one weight for each row.")
    if n_invalid := np.count_nonzero(~(np.isfinite(weights) & (weights >= 0))):
        raise _make_weight_error(f"is negative, NaN or infinite in {n_invalid} row(s). Use counts of 0 or more.")
    if n_rows and not weights.any():
        raise _make_weight_error("is zero in every row. At least one weight must be positive.")
    return weights


def _make_weight_error(cause: str) -> DataError:
    return DataError(f"sample_weight {cause}", "invalid_sample_weight", parameter="sample_weight")


def read_predictors(frame: Frame, terms: tuple[Term, ...]) -> tuple[dict[str, Variable], dict[str, np.ndarray]]:
    """Return the type and the encoded values of each column that `terms` use."""
    as_factor: dict[str, bool] = {}
    verbatim_columns: set[str] = set()
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        verbatim_columns.update(factor.compile_code().verbatim_columns if factor.is_code else ())
        for name in factor.get_columns(frame.names):
            as_factor[name] = as_factor.get(name, True) and factor.is_code and factor.compile_code().coding is not None
    variables, values, checked_columns = {}, {}, get_checked_columns(frame)
    for name in as_factor:
        variables[name], values[name] = read_variable(name, frame.get_column(name), as_factor[name])
        if variables[name].kind in "if" and not (
            as_factor[name] or name in verbatim_columns or isinstance(frame, ArrayFrame)
        ):
            value_range = compute_value_range(values[name])
            if name not in checked_columns and not USUAL_CODES.isdisjoint(value_range):
                check_no_missing_codes(name, quote_name(name), values[name])
            variables[name] = Variable(name, variables[name].kind, (), value_range)
    return variables, values
