"""The outcomes of new rows under a fitted model: their information gain, their residuals, and simulation."""

from typing import Any

import numpy as np
import pandas as pd

from skpas._data.encoding import MISSING, EncodedColumn
from skpas._data.frames import Frame
from skpas._data.identifiers import encode_participants
from skpas._data.missing import RowError, find_usable_rows
from skpas._design.formula import parse_formula
from skpas._design.model_frame import expand_counts, read_outcomes, read_weights
from skpas._design.prediction_data import encode_prediction_data
from skpas._model import prediction
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas._utils.validation import check_parameter
from skpas.exceptions import DataError, FormulaError


def read_frame_response(result: FitResult, frame: Frame, caller: str) -> tuple[EncodedColumn, np.ndarray | None]:
    """Return the response in `frame`, and the cells of any count columns. Messages name `caller`."""
    formula, encoder = parse_formula(result.formula), result.response_encoder
    if not formula.response and encoder.groups is None:
        message = f"{caller} needs the outcome of each row, but the model was fitted to a separate y."
        hint = 'Name the response in the formula, as in "pas ~ group + (1 | id)".'
        raise FormulaError(message, "missing_response", hint)
    return read_outcomes(frame, None if formula.response else frame.get_column(encoder.name), formula)[1:]


def compute_information_gain(result: FitResult, frame: Frame, y: Any, sample_weight: Any) -> float:
    """Return the weighted mean information gain of the rows that can be scored, or 0 if there is none."""
    encoder = result.response_encoder
    data, row_weights = encode_prediction_data(result.encoder, frame), read_weights(sample_weight, frame)
    response, is_y, counts = prediction.read_test_response(result, frame, y)
    codes, (rows, weights) = encoder.encode_classes(response, is_y), expand_counts(counts, row_weights)
    row_errors = data.row_errors + prediction.find_missing_responses(encoder.name, codes, rows, len(frame))
    weights = weights * find_usable_rows(row_errors, len(frame), "the score")[rows]
    probabilities = prediction.compute_category_probabilities(result, data)
    gains = prediction.compute_information_gains(
        encoder, probabilities if counts is None else probabilities[rows], codes
    )
    return float(gains @ weights / weights.sum()) if weights.any() else 0.0


def compute_residuals(result: FitResult, frame: Frame, y: Any = None) -> np.ndarray:
    """Return ``P(Y < y) - P(Y > y)`` for each row's category y, or NaN, with a warning, if the row is incomplete."""
    encoder, caller = result.response_encoder, "compute_residuals()"
    if not encoder.ordered and len(encoder.observed_indices) > 2:
        message = f"Probability-scale residuals need ordered categories, but those of {encoder.name!r} have no order."
        raise DataError(message, "unordered_response", "Pass a scheme, or an ordered Categorical.")
    if y is None:
        response, counts = read_frame_response(result, frame, caller)
    else:
        response, _, counts = prediction.read_test_response(result, frame, y)
    if counts is not None:
        message = f"{caller} needs one outcome in each row, but the response is count columns."
        raise DataError(message, "count_response", "Pass a row for each swallow, with its category as y.")
    data, codes = encode_prediction_data(result.encoder, frame), encoder.encode_categories(response)
    invalid_masks = {"is missing": codes == MISSING, "is in no fitted category": (codes < 0) & (codes != MISSING)}
    errors = [RowError(mask, f"{encoder.name!r} {cause}") for cause, mask in invalid_masks.items() if mask.any()]
    is_usable = find_usable_rows(data.row_errors + errors, len(frame), caller)
    probabilities = prediction.compute_category_probabilities(result, data)
    residuals = sum(column * np.sign(codes - index) for index, column in enumerate(probabilities.T))
    return np.where(is_usable, residuals, np.nan)


def simulate_scores(result: FitResult, frame: Frame, random_state: Any) -> Any:
    """Draw new random effects for the groups in `frame`, and then an outcome for each row.

    If the fit had raw scores, a score is drawn within each row's category in the training proportions.
    """
    is_generator = isinstance(random_state, np.random.Generator | np.random.RandomState)
    is_seed = isinstance(random_state, int | np.integer) and not isinstance(random_state, bool) and random_state >= 0
    is_valid = random_state is None or is_generator or bool(is_seed)
    check_parameter("random_state", random_state, is_valid, "None, a non-negative integer or a NumPy generator")
    is_legacy = isinstance(random_state, np.random.RandomState)
    rng = np.random.default_rng(random_state.randint(2**31) if is_legacy else random_state)
    encoder, data = result.response_encoder, encode_prediction_data(result.encoder, frame)
    data.check_all_rows_valid()
    group_codes = {}
    for term in result.specification.random_terms:
        group_codes[term.text] = codes = encode_participants(frame, term.grouping_columns)[0]
        if n_missing := np.count_nonzero(codes < 0):
            message = f"Cannot simulate the effects of {term.text}: its grouping is missing in {n_missing} row(s)."
            raise DataError(message, "invalid_rows", "Fill in or drop those rows.", column=term.grouping_name)

    def draw_probabilities(submodel_index: int, eta: np.ndarray, effect_designs: Any) -> np.ndarray:
        submodel = result.submodels[submodel_index]
        if submodel.specification.has_random_effects:
            eta = eta + _draw_shifts(submodel, group_codes, effect_designs, rng)
        return submodel.family.compute_probabilities(eta)

    probabilities = prediction.compute_category_probabilities(result, data, draw_probabilities)
    if encoder.score_counts is not None:
        proportions = encoder.score_counts / encoder.score_counts.sum(axis=1, keepdims=True).clip(1e-300)
        probabilities = probabilities @ proportions
    cumulative = probabilities.cumsum(axis=1)
    indices = (cumulative <= rng.random((len(frame), 1)) * cumulative[:, -1:]).sum(axis=1)
    if encoder.score_counts is not None:
        return indices + 1
    labels = pd.Categorical.from_codes(indices, pd.Index(encoder.categories), ordered=encoder.ordered)
    return np.asarray(labels) if labels.categories.dtype.kind in "biuf" else labels


def _draw_shifts(
    submodel: SubmodelResult, group_codes: dict[str, np.ndarray], effect_designs: Any, rng: np.random.Generator
) -> np.ndarray:
    """Return the contribution of new random effects to the linear predictors, ``(n_logits, n_rows)``."""
    loadings, loading = submodel.compute_effect_loadings(effect_designs), submodel.family.loading
    shifts = []
    for term, rows in zip(submodel.specification.random_terms, submodel.layout.structure.effect_slices, strict=True):
        codes = group_codes[term.text]
        effects = rng.standard_normal((loading.shape[1], len(loadings[rows]), codes.max() + 1))
        shifts.append((effects[..., codes] * loadings[rows]).sum(axis=1))
    return loading @ np.sum(shifts, axis=0)
