"""Reconstruction of a model's training data, validated against the fit, so that counts and estimates agree."""

import math
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skpas._data.encoding import EncodedColumn, encode_labels, parse_number
from skpas._data.frames import Frame
from skpas._data.identifiers import NameRank, encode_participants, rank_name
from skpas._data.missing_codes import NO_MISSING_CODES_KEY
from skpas._design.formula import ParsedFormula, parse_formula
from skpas._design.formulaic_compat import tokenize_formula
from skpas._design.model_frame import expand_counts, read_outcomes, read_weights
from skpas._diagnostics import Diagnostic, collect_diagnostics
from skpas._model.results import FitResult
from skpas._utils.text import format_count
from skpas.estimators.pipeline import count_imputed_cells, find_dropped_participant_column, unwrap_and_transform
from skpas.exceptions import DataError, SkpasError
from skpas.reporting.identifiers import check_no_identifier_predictor

MAX_SWALLOWS = 5_000_000


@dataclass(frozen=True)
class ReportData:
    """A fitted model and its training data.

    Attributes
    ----------
    fitted : estimator
        The caller's model, Pipeline or search.
    model : PASModel
        The model inside `fitted`, or a copy without inference if a Pipeline step invalidates it.
    swallows : pandas.DataFrame
        One row per fitted swallow, with integer codes in place of participant identifiers.
    response_name : str
        The column of `swallows` that holds raw scores if `has_scores`, and otherwise the model's categories.
    has_scores : bool
    score_groups : list of tuple of int, or None
        The PAS scores of each category. None if the response is not the PAS.
    formula : str
        The formula that reproduces the fit on `swallows`.
    factors : list of str
        The categorical predictors.
    input_frame : Frame
        The caller's data, before any Pipeline step, with the rows that the fit dropped.
    is_weighted : bool
        Whether a row of `input_frame` can stand for several swallows.
    """

    fitted: Any
    model: Any
    swallows: pd.DataFrame
    response_name: str
    has_scores: bool
    score_groups: list[tuple[int, ...]] | None
    formula: str
    factors: list[str]
    input_frame: Frame
    is_weighted: bool

    @property
    def result(self) -> FitResult:
        return self.model.result_

    @property
    def participant_columns(self) -> list[str]:
        """The columns of `swallows` whose combination identifies a participant. Empty for independent rows."""
        return list(self.result.specification.unit_columns)

    @cached_property
    def identified_swallows(self) -> pd.DataFrame:
        """`swallows` without those that lack an identifier, which a model keeps if it detected the participants."""
        is_detected = self.result.specification.is_cluster_detected
        return (
            self.swallows[self.swallows[self.participant_columns].ge(0).all(axis=1)] if is_detected else self.swallows
        )

    @property
    def is_grouped_by_participant(self) -> bool:
        """Whether the model has independent units, other than such entities as sites or raters."""
        return any(rank_name(name) != NameRank.OTHER_ENTITY for name in self.participant_columns)


def build_report_data(fitted: Any, data: Any, y: Any, sample_weight: Any) -> ReportData:
    """Reconstruct the fitted swallows from the arguments that were passed to ``fit``."""
    if hasattr(fitted, "n_imputations"):
        message = "A report cannot describe a multiple imputation, whose copies of the data differ."
        hint = "Export its summary(), anova(), contrasts() and margins(), or report the model of the complete rows."
        raise DataError(message, "unsupported_model", hint, parameter="fitted")
    input_frame = Frame(data)
    model, X = unwrap_and_transform(fitted, data)
    result: FitResult = model._result
    frame, variables, specification = Frame(X), result.encoder.variables, result.specification
    factors = [name for name, values in result.submodels[0].reference_values.items() if values.levels is not None]
    _check_training_data(model, X, y, sample_weight)
    check_no_identifier_predictor(result, frame, input_frame)

    formula = parse_formula(result.formula)
    _, response, counts = read_outcomes(frame, y, formula)
    row_indices, weights = expand_counts(counts, read_weights(sample_weight, len(frame)))
    response_name = "category" if counts is not None else result.response_encoder.name.replace("`", "")
    if response_name in frame.recorded_schemes and response_name in input_frame:
        response = encode_labels(response_name, input_frame.get_column(response_name))
    score_groups = _get_score_groups(result, formula)
    has_scores = score_groups is not None and response.scores is not None

    columns = {name: _read_predictor(result, name, frame)[row_indices] for name in variables}
    for name in (*specification.cluster_columns, *formula.grouping_columns):
        codes = encode_participants(frame, name)[0]
        is_dropped = (codes < 0) & (not specification.is_cluster_detected)
        columns.setdefault(name, np.where(is_dropped, np.nan, codes)[row_indices])
    while response_name in columns:
        response_name += " (outcome)"
    rows = pd.DataFrame(columns | {response_name: _decode_response(result, response, has_scores)})
    dtypes = {name: bool if variables[name].kind == "b" else int for name in factors if variables[name].kind in "ib"}
    swallows = _repeat_complete_rows(rows, weights).astype(dtypes | ({response_name: int} if has_scores else {}))
    swallows.attrs[NO_MISSING_CODES_KEY] = list(variables)  # The fit has accepted their values.
    formula_text = f"`{response_name}` ~ {_get_right_side(result.formula)}"
    if reason := _find_invalidating_step(fitted, data, result):
        model = copy(model)
        model.result_ = result.withhold_inference(reason)
    is_weighted = counts is not None or sample_weight is not None
    return ReportData(
        fitted,
        model,
        swallows,
        response_name,
        has_scores,
        score_groups,
        formula_text,
        factors,
        input_frame,
        is_weighted,
    )


def _get_score_groups(result: FitResult, formula: ParsedFormula) -> list[tuple[int, ...]] | None:
    """Return None if the response is another scale, or is computed as in ``I(pas + 1)``, even with values in 1 to 8."""
    encoder = result.response_encoder
    is_computed = any(factor.is_code and factor.compile_code().column is None for factor in formula.response)
    return encoder.groups if encoder.is_pas and (encoder.scheme is not None or not is_computed) else None


def _get_right_side(formula: str | None) -> str:
    texts = [token.source_text for token in tokenize_formula(formula or ".")]
    return " ".join(texts[texts.index("~") + 1 :] if "~" in texts else texts)


def _find_invalidating_step(fitted: Any, data: Any, result: FitResult) -> Diagnostic | None:
    """Return the reason why a Pipeline's steps invalidate the model's tests, if they do."""
    if imputed_count := count_imputed_cells(fitted, data):
        message = (
            f"An imputer filled {format_count(imputed_count, 'cell')} before the model was fitted. Filled values would "
            "count as observed, so the report gives no intervals or tests."
        )
        hint = "Use multiple imputation, or fit the model to the complete rows."
        return Diagnostic(message, "imputed_cells", hint, severity="warning")
    name = None if result.specification.participant_name else find_dropped_participant_column(fitted)
    if name and np.bincount(encode_participants(Frame(data), name)[0] + 1)[1:].max(initial=0) > 1:
        message = (
            f"Column {name!r} identifies participants with several rows, but the Pipeline dropped it before the model, "
            "so the report gives no intervals or tests."
        )
        return Diagnostic(message, "dropped_participants", "Pass that column through.", severity="warning", column=name)
    return None


def _check_training_data(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Raise unless refitting reproduces the model. Other data would give counts that contradict its estimates."""
    assert model.result_.training_data is not None  # The property raises after remove_data().
    hint = "Pass the frame that it was fitted to, with the same y and sample_weight."
    try:
        with collect_diagnostics():
            refitted = clone(model).fit(X, y, sample_weight)
    except SkpasError as error:
        raise DataError(f"Refitting the model to frame failed: {error}", "training_data_mismatch", hint) from error
    expected, actual = model.result_, refitted.result_
    if not (
        np.array_equal(actual.response_encoder.counts, expected.response_encoder.counts)
        and refitted.coef_names_ == model.coef_names_
        and math.isclose(actual.log_likelihood, expected.log_likelihood, rel_tol=1e-7)
        and np.allclose(actual.compute_coefficients(), expected.compute_coefficients(), 1e-4, 1e-6, equal_nan=True)
    ):
        raise DataError("Refitting the model to frame gives different estimates.", "training_data_mismatch", hint)


def _read_predictor(result: FitResult, name: str, frame: Frame) -> Any:
    variable = result.encoder.variables[name]
    values = variable.encode_values(frame.get_column(name))
    if not variable.is_factor:
        return values
    return pd.Categorical.from_codes(np.maximum(values, -1), list(variable.levels), ordered=variable.kind == "o")


def _decode_response(result: FitResult, response: EncodedColumn, has_scores: bool) -> Any:
    if has_scores:
        return np.array([*(response.scores or ()), np.nan]).take(response.codes)
    codes = np.maximum(result.response_encoder.encode_categories(response), -1)
    names = result.response_encoder.categories
    if None not in map(parse_number, names) and set(names) != {0, 1}:
        names = [f"level {name}" for name in names]  # frequency_table would parse numeric labels as PAS scores.
    return pd.Categorical.from_codes(codes, names, ordered=result.response_encoder.ordered)


def _repeat_complete_rows(rows: pd.DataFrame, weights: np.ndarray) -> pd.DataFrame:
    """Repeat each row that has no missing value by its frequency weight."""
    weights = weights * rows.notna().all(axis=1).to_numpy()
    if (weights % 1).any() or weights.sum() > MAX_SWALLOWS:
        message = f"A report needs weights and counts that are integers, with a sum of at most {MAX_SWALLOWS:,}."
        raise DataError(message, "invalid_sample_weight", "Use summary() instead.", "Use skpas fit instead.")
    return rows.take(np.arange(len(rows)).repeat(weights.astype(np.intp))).reset_index(drop=True)
