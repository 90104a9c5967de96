"""Fitting and prediction for one fold, and the merging of out-of-fold results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from skpas._data.missing import RowError, find_usable_rows
from skpas._data.subsets import use_superset_summary
from skpas._diagnostics import Diagnostic
from skpas.estimators.base import PASModel
from skpas.estimators.pipeline import unwrap_and_transform, unwrap_pipeline
from skpas.evaluation.introspection import (
    clone_with_seed,
    find_inner_searches,
    flatten_pipeline,
    has_multiple_imputation,
    is_frozen,
)
from skpas.evaluation.predictions import AlignedPredictions
from skpas.evaluation.splitting import bind_inner_splitter
from skpas.evaluation.validation_data import CrossValidationData
from skpas.exceptions import DataError, FitError, SkpasError

MAX_REPORTED_CAUSES = 6


class FoldPredictions(NamedTuple):
    """The information gains and risks of one test fold. `row_indices` index the rows of `CrossValidationData`."""

    row_indices: np.ndarray
    gains: np.ndarray
    risks: np.ndarray | None
    row_errors: list[RowError]


def fit_on_rows(
    model: BaseEstimator, data: CrossValidationData, rows: np.ndarray, seed: int, X: pd.DataFrame | None = None
) -> BaseEstimator:
    """Fit a clone of `model` to the row indices `rows`, which may repeat. `X` replaces those rows of ``data.X``.

    The folds of every nested estimator keep each cluster whole. A frozen model is returned as it is.
    """
    if is_frozen(model):
        return model
    model = clone_for_rows(model, data, rows, seed)
    X, y = (data.X.take(rows) if X is None else X).reset_index(drop=True), data.y.take(rows).reset_index(drop=True)
    with use_superset_summary(data.summary):
        model.fit(X, None if _has_formula_response(model, data) else y)
    if any(np.isnan(getattr(step, "best_score_", 0.0)) for step in flatten_pipeline(model)):
        hint = 'Use a scorer from skpas.metrics, such as scoring=risk_auc(), and error_score="raise" to see fit errors.'
        raise FitError("Every candidate of the search scored NaN, so its choice is arbitrary.", "nan_scores", hint)
    return model


def clone_for_rows(model: BaseEstimator, data: CrossValidationData, rows: np.ndarray, seed: int) -> BaseEstimator:
    """Return a seeded clone whose inner splitters know the cluster of each of `rows`."""
    model = clone_with_seed(model, seed)
    for search in find_inner_searches(model):
        search.set_params(cv=bind_inner_splitter(search.cv, data.cluster_codes[rows], seed))
    return model


def _has_formula_response(model: BaseEstimator, data: CrossValidationData) -> bool:
    """Return whether `model` reads its response from X, so that it needs no y."""
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    return isinstance(model, PASModel) and bool(data.response_columns)


def fit_and_predict_fold(
    model: BaseEstimator, data: CrossValidationData, test_mask: np.ndarray, seed: int, at_least: int | str | None = None
) -> FoldPredictions:
    """Fit to the rows outside `test_mask` and predict those inside. Risks are computed only if `at_least` is given."""
    train, test = np.flatnonzero(~test_mask), np.flatnonzero(test_mask)
    return predict_rows(fit_on_rows(model, data, train, seed), data, train, test, at_least)


def predict_rows(
    fitted: BaseEstimator, data: CrossValidationData, train: np.ndarray, test: np.ndarray, at_least: int | str | None
) -> FoldPredictions:
    """Predict the rows `test`. The rows `train` give the base rates of a classifier that does not store them."""
    X, y = (data.X, data.y) if len(test) == len(data.X) else (data.X.take(test), data.y.take(test))
    with use_superset_summary(data.summary):
        predictions = AlignedPredictions(fitted, X, None if _has_formula_response(fitted, data) else y)
    if data.response_columns and not _has_formula_response(fitted, data):
        # X contains the outcome. Replacing it with a constant must not change the predictions.
        constants = {name: data.X[name].iloc[:1].repeat(len(X)).array for name in data.response_columns}
        with use_superset_summary(data.summary):
            masked = AlignedPredictions(fitted, X.assign(**constants), y)
        if not np.allclose(masked.probabilities, predictions.probabilities, rtol=0, atol=1e-9):
            column = data.response_columns[0]
            hint = 'Omit it from the formula, as in "~ age + group", so that it is passed only as y.'
            raise SkpasError(
                f"The predictions depend on the outcome {column!r}.", "target_leakage", hint, column=column
            )
    if predictions.row_errors and has_multiple_imputation(unwrap_pipeline(fitted)[1]):
        model, transformed = unwrap_and_transform(fitted, data.X, allow_pooled=True)
        with use_superset_summary(data.summary):
            probabilities, row_errors = model._predict_incomplete_rows(transformed, data.y)
        predictions.probabilities = probabilities[test]
        predictions.row_errors = [e._replace(row_mask=e.row_mask[test]) for e in row_errors if e.row_mask[test].any()]
    risks = None if at_least is None else predictions.compute_risks(at_least, data.is_binarized)[0]
    reference_rows, priors = (test, predictions.class_priors) if is_frozen(fitted) else (train, None)
    gains = predictions.compute_gains(data.y_true.select_rows(reference_rows), np.ones(len(reference_rows)), priors)
    return FoldPredictions(test, gains, risks, predictions.row_errors)


def get_test_mask(folds: np.ndarray, fold: int) -> np.ndarray:
    """Return the mask of the rows in `fold`, given the fold indices ``(n_repeats, n_rows)``."""
    return (folds == fold).any(axis=0)


def merge_folds(
    predictions: Sequence[FoldPredictions], field: Literal["gains", "risks"], folds: np.ndarray
) -> np.ndarray:
    """Return `field` of each fold's predictions, in an array with the shape of the fold indices `folds`."""
    values = np.empty(folds.shape)
    for fold, fold_predictions in enumerate(predictions):
        values[folds == fold] = getattr(fold_predictions, field)
    return values


def find_predicted_rows(
    data: CrossValidationData, folds: Sequence[FoldPredictions], purpose: str
) -> tuple[np.ndarray, list[str]]:
    """Return the mask of the rows that every fit could predict, and a note on the others, with one warning."""
    n_rows = len(data.input_index)
    masks = defaultdict(
        lambda: np.zeros(n_rows, dtype=bool), {error.cause: error.row_mask for error in data.row_errors}
    )
    for fold in folds:
        for error in fold.row_errors:
            masks[error.cause][data.row_indices[fold.row_indices[error.row_mask]]] = True
    errors = [RowError(mask, cause) for cause, mask in masks.items()]
    if len(errors) > MAX_REPORTED_CAUSES:
        remainder = slice(MAX_REPORTED_CAUSES - 1, None)
        errors[remainder] = [RowError(np.any([error.row_mask for error in errors[remainder]], axis=0), "other causes")]
    is_predicted = find_usable_rows(errors, n_rows, purpose)[data.row_indices]
    if not is_predicted.any():
        message = (
            f"No held-out row can be predicted: {errors[0].cause}. Drop any predictor that identifies participants."
        )
        raise DataError(message, "no_predictable_rows")
    n_dropped = n_rows - is_predicted.sum()
    note = f"{n_dropped} of {n_rows} rows were left out, for a missing value or a level that the fit did not see."
    return is_predicted, [Diagnostic(note, "dropped_rows")] if n_dropped else []
