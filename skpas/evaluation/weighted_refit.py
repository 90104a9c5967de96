"""Refits of a fixed-effects model to many sets of frequency weights at once, on one design matrix."""

import numpy as np
from sklearn.base import BaseEstimator

from skpas._data.frames import Frame
from skpas._design.prediction_data import encode_prediction_data
from skpas._diagnostics import collect_diagnostics
from skpas._model.submodel import SubmodelResult
from skpas.estimators.base import PASModel
from skpas.evaluation.bootstrap import generate_batches
from skpas.evaluation.cross_validation import FoldPredictions
from skpas.evaluation.events import is_binary
from skpas.evaluation.validation_data import CrossValidationData

MAX_INFORMATION_COST = 20_000_000
"""The largest product (logits × columns)² × rows. Above it, the overhead of `fit` is negligible."""

_MAX_ITER = 12
_STEP_TOLERANCE = 1e-4  # In logits. The error after such a Newton step is about its square.
_MIN_EIGENVALUE = 1e-8


@np.errstate(all="ignore")
def refit_with_weights(
    fitted: BaseEstimator, data: CrossValidationData, apparent: FoldPredictions, at_least: int | str, counts: np.ndarray
) -> dict[int, FoldPredictions]:
    """Return the predictions of the refits that are equivalent to `fit` on resampled rows, by the resample's index.

    `counts` has shape ``(n_refits, n_clusters)``. No refit is equivalent if the encoding has state (such as spline
    knots), or if the event divides a category. One is not if it lacks a category or a level, or is separated.
    """
    if not (isinstance(fitted, PASModel) and data.response_columns and _supports_weighted_refit(fitted, len(data.X))):
        return {}
    submodel, encoder, response = fitted.result_.submodels[0], fitted.result_.encoder, fitted.result_.response_encoder
    with collect_diagnostics():
        is_event = is_binary(response.categories) and response.groups is None
        risk_weights = np.array([0.0, 1.0]) if is_event else response.compute_risk_weights(at_least, split=True)
    if not np.isin(risk_weights, (0, 1)).all():
        return {}
    is_valid = np.ones(len(data.X), dtype=bool)
    for error in apparent.row_errors:
        is_valid &= ~error.row_mask
    rows, observed = np.flatnonzero(is_valid), response.observed_indices
    factor_values = encode_prediction_data(encoder, Frame(data.X)).factor_values
    design = encoder.assemble_matrix(factor_values, len(data.X)).take(rows, axis=1)
    y = np.searchsorted(observed, response.encode_categories(data.y_true)[rows])
    indicators = y[:, None] == np.arange(len(observed))
    # The first set of weights is that of the original rows. Any part of the model that is ignored here, such as an
    # offset or a penalty, shows as a difference from the apparent risks.
    counts, results = np.vstack([np.ones_like(counts[:1]), counts]), {}
    for batch in generate_batches(len(counts), len(rows) * len(observed)):
        weights = counts[batch].take(data.cluster_codes[rows], axis=1).astype(float)
        category_counts = weights @ indicators
        params = _maximize_likelihoods(submodel, design, y, weights, category_counts.all(axis=1))
        fitted_indices = np.flatnonzero(np.isfinite(params).all(axis=1))
        risks, gains = np.zeros((2, len(params), len(data.X)))
        if len(fitted_indices):
            probabilities = submodel.family.compute_probabilities(_compute_eta(submodel, np.nan_to_num(params), design))
            risks[:, rows] = np.tensordot(risk_weights[observed], probabilities, 1).clip(0, 1)
            base_rates = category_counts / weights.sum(axis=1, keepdims=True)
            gains[:, rows] = np.log(probabilities[y, :, np.arange(len(y))].T.clip(1e-300) / base_rates[:, y])
        if not batch.start and not np.allclose(risks[0, rows], np.asarray(apparent.risks)[rows], rtol=0, atol=1e-7):
            return {}
        for index in fitted_indices.tolist():
            results[batch.start + index - 1] = apparent._replace(risks=risks[index], gains=gains[index])
    del results[-1]
    return results


def _supports_weighted_refit(model: PASModel, n_rows: int) -> bool:
    result = model.result_
    submodel, specification = result.submodels[0], result.specification
    return (
        len(result.submodels) == 1
        and not (result.firth or specification.has_random_effects or specification.nonproportional)
        and not any(any(factor.states) for factor in result.encoder.factors)
        and submodel.basis.is_identity
        and submodel.layout.index.size**2 * n_rows <= MAX_INFORMATION_COST
    )


def _compute_eta(submodel: SubmodelResult, params: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the linear predictors, ``(n_logits, n_fits, n_rows)``, of `params`, ``(n_fits, n_parameters)``."""
    return params[:, submodel.layout.index].swapaxes(0, 1) @ design


def _maximize_likelihoods(
    submodel: SubmodelResult, design: np.ndarray, y: np.ndarray, weights: np.ndarray, is_feasible: np.ndarray
) -> np.ndarray:
    """Return the estimate for each row of `weights`, by full Newton steps from the estimate of `submodel`.

    A row is NaN unless it is feasible, has a nonsingular information and converges. Under separation it does not.
    """
    family, index, n_rows = submodel.family, submodel.layout.index, len(y)
    n_logits, n_columns = index.shape
    to_params = np.eye(len(submodel.params))[index.ravel()]
    products, column_scales = (design[:, None] * design).reshape(-1, n_rows).T, np.abs(design).max(axis=1)
    params, active = np.tile(submodel.params, (len(weights), 1)), np.flatnonzero(is_feasible)
    is_converged = np.zeros(len(weights), dtype=bool)
    for _ in range(_MAX_ITER):
        if not (n_active := len(active)):
            break
        response, flat_weights = family.encode_response(np.tile(y, n_active)), weights[active].ravel()
        eta = _compute_eta(submodel, params[active], design).reshape(n_logits, -1)
        log_p, score, hessian = family.compute_derivatives(
            family.gather_active_predictors(eta, response), response, True
        )
        assert hessian is not None
        score = family.scatter_gradient(score * flat_weights, response).reshape(n_logits, n_active, n_rows)
        gradient = (score @ design.T).swapaxes(0, 1).reshape(n_active, -1) @ to_params
        blocks = family.scatter_hessian(hessian * flat_weights, response).reshape(-1, n_rows) @ products
        blocks = blocks.reshape(n_logits, n_logits, n_active, n_columns, n_columns).transpose(2, 0, 3, 1, 4)
        information = to_params.T @ blocks.reshape(n_active, index.size, index.size) @ to_params
        scales = np.sqrt(information.diagonal(axis1=1, axis2=2))
        correlation = information / scales[:, None] / scales[..., None]
        is_valid = np.isfinite(log_p.reshape(n_active, -1).sum(axis=1) + correlation.sum(axis=(1, 2)))
        is_valid[is_valid] = np.linalg.eigvalsh(correlation[is_valid])[:, 0] > _MIN_EIGENVALUE
        active, step = active[is_valid], np.linalg.solve(information[is_valid], gradient[is_valid, :, None])[..., 0]
        params[active] += step
        is_converged[active] = (np.abs(step[:, index]) * column_scales).max(axis=(1, 2)) < _STEP_TOLERANCE
        active = active[~is_converged[active]]
    return np.where(is_converged[:, None], params, np.nan)
