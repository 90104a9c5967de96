"""Category probabilities of a fitted model for new rows, and their information gain."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._core.parameters import generate_row_slices
from skpas._core.prediction import compute_population_probabilities
from skpas._data.encoding import MISSING, EncodedColumn, encode_labels, parse_number
from skpas._data.frames import Frame
from skpas._data.missing import RowError
from skpas._data.missing_codes import NO_MISSING_CODES_KEY, get_checked_columns
from skpas._design.factors import EncodedValues
from skpas._design.formula import parse_formula
from skpas._design.model_frame import read_outcomes, read_y
from skpas._design.prediction_data import PredictionData, encode_prediction_data
from skpas._design.response_encoder import ResponseEncoder
from skpas._diagnostics import Diagnostic
from skpas._model.pooled import PooledResult
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas._utils.text import format_list
from skpas.exceptions import DataError, PredictionWarning, warn

ProbabilityIntegrator = Callable[[int, np.ndarray, Sequence[np.ndarray]], np.ndarray]
"""Maps a submodel's index, linear predictors and effects designs to probabilities averaged over the random effects."""


class SubmodelDesign(NamedTuple):
    """A submodel's design matrix, and a mask of the rows whose linear predictors are not estimable, if any."""

    submodel: SubmodelResult
    matrix: np.ndarray
    nonestimable_mask: np.ndarray | None


def iterate_submodel_designs(result: FitResult, values: EncodedValues, matrix: np.ndarray) -> Iterator[SubmodelDesign]:
    """Yield the design of each submodel, given the rows' encoded `values` and the first submodel's `matrix`."""
    variables, n_rows, mask = result.encoder.variables, matrix.shape[1], None
    for submodel_index, submodel in enumerate(result.submodels):
        if submodel_index:
            matrix, mask = submodel.encoder.build_matrix_with_remapped_levels(values, variables, n_rows)
        if len(submodel.basis.aliased_columns):
            mask = ~submodel.basis.is_estimable(matrix) | (mask is not None and mask)
        yield SubmodelDesign(submodel, matrix, mask if mask is not None and mask.any() else None)


def iterate_data_designs(result: FitResult, data: PredictionData) -> Iterator[SubmodelDesign]:
    """Yield the design of each submodel for the rows of `data`."""
    return iterate_submodel_designs(
        result, data.values, result.encoder.assemble_matrix(data.factor_values, data.n_rows)
    )


def iterate_data_batches(data: PredictionData) -> Iterator[tuple[slice, PredictionData]]:
    """Yield each batch of rows with its data, so that no design matrix of all rows is stored."""
    for rows in generate_row_slices(data.n_rows):
        factor_values, n_rows = [factor[..., rows] for factor in data.factor_values], len(range(data.n_rows)[rows])
        values = {name: column[rows] for name, column in data.values.items()}
        yield rows, PredictionData(values, factor_values, n_rows, [])


def compute_submodel_probabilities(
    result: FitResult,
    submodel_index: int,
    eta: np.ndarray,
    nonestimable_mask: np.ndarray | None,
    integrator: ProbabilityIntegrator | None = None,
    effect_designs: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Return one submodel's probabilities, ``(n_categories, n_rows)``, from its linear predictors `eta`.

    They are population averages unless there is an `integrator`. After the first stage, non-estimable rows get the
    stage's marginal proportions. `effect_designs` are required if the submodel has random slopes.
    """
    submodel = result.submodels[submodel_index]
    if submodel.specification.nonproportional and (n_rows := submodel.family.find_nonmonotonic_rows(eta).sum()):
        message = f"The cumulative curves cross in {n_rows} row(s), and were put back in order there."
        hint = "Do not rely on those probabilities; {} has no such limit."
        hint, cli_hint = hint.format('logits="adjacent"'), hint.format("--model adjacent")
        warn(Diagnostic(message, "nonmonotonic_probabilities", hint, cli_hint, PredictionWarning))
    if integrator:
        probabilities = integrator(submodel_index, eta, effect_designs)
    else:
        sds = submodel.layout.compute_row_sds(submodel.params, effect_designs)
        probabilities = compute_population_probabilities(submodel.family, eta, sds)
    if nonestimable_mask is not None and submodel_index:
        probabilities[:, nonestimable_mask] = (submodel.counts / submodel.counts.sum())[:, None]
    return probabilities


def combine_stage_probabilities(
    result: FitResult, stage_probabilities: list[np.ndarray], excluded_index: int | None = None
) -> np.ndarray:
    """Multiply the probabilities along the path to each observed category, omitting the stage `excluded_index`.

    The shape is ``(n_observed_categories, n_rows)``, with a single column of ones if no stage remains.
    """
    if len(stage_probabilities) == 1:
        return stage_probabilities[0] if excluded_index is None else np.ones((len(stage_probabilities[0]), 1))
    product = np.ones((result.stage_category_map.shape[1], stage_probabilities[0].shape[1]))
    for index, category_map in enumerate(result.stage_category_map):
        if index != excluded_index:
            product[category_map >= 0] *= stage_probabilities[index][category_map[category_map >= 0]]
    return product


class SubmodelPredictors(NamedTuple):
    """A submodel's linear predictors with any offset, its mask of non-estimable rows, and its effects designs."""

    eta: np.ndarray
    nonestimable_mask: np.ndarray
    effect_designs: Sequence[np.ndarray]


def compute_predictors(result: FitResult, data: PredictionData) -> list[SubmodelPredictors]:
    """Return the predictors of each submodel, with a warning if any row is not estimable."""
    values, factor_values, n_rows, _ = data
    etas = [np.empty((submodel.family.n_logits, n_rows)) for submodel in result.submodels]
    masks = np.zeros((len(etas), n_rows), dtype=bool)
    for rows, batch in iterate_data_batches(data):
        for index, design in enumerate(iterate_data_designs(result, batch)):
            etas[index][:, rows] = design.submodel.compute_linear_predictors(design.matrix)
            if design.nonestimable_mask is not None:
                masks[index, rows] = design.nonestimable_mask
    if n_nonestimable := np.count_nonzero(masks[0]):
        names = tuple(result.encoder.columns.names[k] for k in result.submodels[0].basis.aliased_columns)
        message = (
            f"{n_nonestimable} row(s) are unlike any that was fitted, so their predictions assume no effect of the "
            f"aliased {', '.join(names)}."
        )
        warn(Diagnostic(message, "nonestimable_prediction", "Do not rely on them.", columns=names), PredictionWarning)
    if (offset := result.encoder.assemble_offset(factor_values)) is not None:
        etas[0] += offset  # A model with an offset has one submodel.
    return [
        SubmodelPredictors(eta, masks[index], build_effect_designs(result, index, values, factor_values, n_rows))
        for index, eta in enumerate(etas)
    ]


def compute_stage_probabilities(
    result: FitResult, predictors: list[SubmodelPredictors], integrator: ProbabilityIntegrator | None = None
) -> list[np.ndarray]:
    """Return `compute_submodel_probabilities` for each submodel."""
    return [
        compute_submodel_probabilities(result, index, eta, mask, integrator, effect_designs)
        for index, (eta, mask, effect_designs) in enumerate(predictors)
    ]


def compute_probabilities(
    result: FitResult,
    values: EncodedValues,
    factor_values: list[np.ndarray],
    n_rows: int,
    integrator: ProbabilityIntegrator | None = None,
) -> np.ndarray:
    """Return the probabilities ``(n_observed_categories, n_rows)``."""
    predictors = compute_predictors(result, PredictionData(dict(values), factor_values, n_rows, []))
    return combine_stage_probabilities(result, compute_stage_probabilities(result, predictors, integrator))


def build_effect_designs(
    result: FitResult, submodel_index: int, values: EncodedValues, factor_values: list[np.ndarray], n_rows: int
) -> Sequence[np.ndarray]:
    """Return a submodel's design of each random term, or none if all of them are intercepts."""
    submodel, variables = result.submodels[submodel_index], result.encoder.variables
    if submodel.layout.structure.is_intercept_only:
        return ()
    if not submodel_index:
        return submodel.encoder.assemble_random_designs(factor_values, n_rows)
    encoders = submodel.encoder.random_encoders
    return [encoder.build_matrix_with_remapped_levels(values, variables, n_rows)[0] for encoder in encoders]


def compute_category_probabilities(
    result: FitResult, data: PredictionData, integrator: ProbabilityIntegrator | None = None
) -> np.ndarray:
    """Return the probabilities ``(n_rows, n_categories)``, which are 0 for the categories unobserved in training."""
    if isinstance(result, PooledResult):
        return np.mean([compute_category_probabilities(fit, data) for fit in result.imputations], axis=0)
    n_categories = len(result.response_encoder.categories)
    if not data.n_rows:
        return np.zeros((0, n_categories))
    observed_probabilities = compute_probabilities(result, data.values, data.factor_values, data.n_rows, integrator)
    if len(observed_probabilities) == n_categories:
        return observed_probabilities.T
    probabilities = np.zeros((n_categories, data.n_rows))
    probabilities[result.response_encoder.observed_indices] = observed_probabilities
    return probabilities.T


class RowPredictions(NamedTuple):
    """Probabilities ``(n_rows, n_categories)`` with NaN in invalid rows, and each row's reason: "" if it is valid."""

    probabilities: np.ndarray
    reasons: np.ndarray


def predict_all_rows(result: FitResult, frame: Frame) -> RowPredictions:
    """Predict each row that can be predicted. An invalid cell affects only its row; a missing column is an error."""
    columns, reasons = {}, np.full(len(frame), "", dtype=object)

    def add_reason(row_mask: np.ndarray, reason: str) -> None:
        reasons[row_mask & (reasons == "")] = reason

    for name, variable in result.encoder.variables.items():
        column = encode_labels(name, frame.get_column(name))
        if variable.is_factor:
            is_valid = variable.encode_values(np.array(column.unique_values, dtype=object)) >= 0
            reason = f"column {name!r} has a level that the fit did not see"
            reason += f" (fitted levels: {format_list(map(repr, variable.levels))})"
            columns[name] = frame.get_column(name)
        else:
            numbers = np.array([parse_number(value) for value in column.unique_values], dtype=float)
            is_valid, reason = np.isfinite(numbers), f"column {name!r} is not a finite number"
            values = frame.get_column(name)
            columns[name] = (
                values if is_valid.all() else np.append(np.where(is_valid, numbers, np.nan), np.nan)[column.codes]
            )
        add_reason(column.codes == MISSING, f"column {name!r} is missing")
        add_reason(~np.append(is_valid, True)[column.codes], reason)
    rows = np.flatnonzero(reasons == "")
    probabilities = np.full((len(frame), len(result.response_encoder.categories)), np.nan)
    data = _encode_rows(result, frame, columns, rows)
    if data.row_errors:
        for row_error in data.row_errors:
            add_reason(np.isin(np.arange(len(frame)), rows[row_error.row_mask]), row_error.cause)
        rows = np.flatnonzero(reasons == "")
        data = _encode_rows(result, frame, columns, rows)
    probabilities[rows] = compute_category_probabilities(result, data)
    return RowPredictions(probabilities, reasons)


def _encode_rows(result: FitResult, frame: Frame, columns: dict[str, Any], rows: np.ndarray) -> PredictionData:
    selected = pd.DataFrame({name: values[rows] for name, values in columns.items()}, index=range(len(rows)))
    selected.attrs[NO_MISSING_CODES_KEY] = list(get_checked_columns(frame))
    return encode_prediction_data(result.encoder, Frame(selected)) if len(rows) else PredictionData({}, [], 0, [])


def read_test_response(result: FitResult, frame: Frame, y: Any) -> tuple[EncodedColumn, bool, np.ndarray | None]:
    """Return the response to score against, whether it is `y`, and the cells of any count columns."""
    formula, encoder = parse_formula(result.formula), result.response_encoder
    if y is None:
        _, response, counts = read_outcomes(frame, None, formula)
        return response, False, counts
    labels = read_y(y, frame)
    is_boolean = encoder.class_counts is None and all(isinstance(label, bool) for label in encoder.categories)
    if is_boolean and not set(labels.unique_values) <= {False, True}:
        message = f"y has values other than False and True, which are the categories of {encoder.name}."
        raise DataError(message, "label_mismatch", "Encode y as the response, or omit it.", parameter="y")
    return labels, True, None


def find_missing_responses(name: str, codes: np.ndarray, row_indices: np.ndarray, n_rows: int) -> list[RowError]:
    """Return a row error if any response is missing. `row_indices` maps each of `codes` to its row of the frame."""
    mask = np.bincount(row_indices, codes == MISSING, n_rows) > 0
    return [RowError(mask, f"the outcome {name!r} is missing")] if mask.any() else []


def compute_information_gains(
    response_encoder: ResponseEncoder,
    category_probabilities: np.ndarray,
    class_codes: np.ndarray,
    base_rates: np.ndarray | None = None,
    min_probability: float = 1e-300,
) -> np.ndarray:
    """Return ``log(P(class | x) / base_rates[class])`` for each row, in nats.

    `category_probabilities` has shape ``(n_rows, n_categories)``, and `base_rates` default to the training
    proportions. The gain is 0 if the class is missing, unseen, or has a base rate of 0.
    """
    probabilities = response_encoder.to_class_probabilities(category_probabilities)
    # The two zeros are indexed by the negative codes MISSING and UNSEEN.
    row_base_rates = np.append(response_encoder.base_rates if base_rates is None else base_rates, [0, 0])[class_codes]
    gains, rows = np.zeros(len(class_codes)), np.flatnonzero(row_base_rates > 0)
    gains[rows] = np.log(probabilities[rows, class_codes[rows]].clip(min_probability) / row_base_rates[rows])
    return gains
