"""Confidence intervals for the predicted risk of each row, by the delta method on the logit scale."""

from typing import Any

import numpy as np
import pandas as pd

from skpas._core.mixed.gauss_hermite import make_population_rule
from skpas._core.parameters import MAX_BATCH_ROWS, generate_row_slices
from skpas._design.prediction_data import PredictionData
from skpas._diagnostics import collect_diagnostics
from skpas._model.prediction import (
    SubmodelPredictors,
    combine_stage_probabilities,
    compute_category_probabilities,
    compute_predictors,
    compute_stage_probabilities,
    iterate_data_batches,
    iterate_data_designs,
)
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.inference.delta_method import apply_delta_method, compute_probability_limits
from skpas.inference.estimates import LinearEstimates
from skpas.inference.pooling import pool_over_imputations

_COLUMNS = pd.Index(["risk", "conf_low", "conf_high"])


def build_risk_frame(
    result: FitResult, data: PredictionData, at_least: Any, level: float, index: pd.Index | None
) -> pd.DataFrame:
    """Return ``risk``, ``conf_low`` and ``conf_high``. The limits are NaN where a risk is not estimable."""
    result.check_supports_inference("predict_risk_interval()")
    result.check_participants()
    encoder, values = result.response_encoder, np.empty((len(_COLUMNS), data.n_rows))
    risk_weights = encoder.compute_risk_weights(at_least, exact=True)[encoder.observed_indices]
    with collect_diagnostics() as diagnostics:
        for rows, batch in iterate_data_batches(data):
            estimates = _estimate_risks(result, batch, risk_weights)
            values[0, rows] = risks = estimates.estimate.clip(0, 1)
            values[1:, rows] = compute_probability_limits(risks, estimates.std_error, estimates.df, level)
    if diagnostics:
        compute_category_probabilities(result, data)  # Emits each warning once, with its count over all batches.
    return pd.DataFrame(values.T, index, _COLUMNS.copy(), copy=False)


@pool_over_imputations
def _estimate_risks(result: FitResult, data: PredictionData, risk_weights: np.ndarray) -> LinearEstimates:
    """Estimate ``risk_weights @ P(observed categories)`` for each row, averaged over any random effects."""
    predictors = compute_predictors(result, data)
    probabilities = compute_stage_probabilities(result, predictors)
    risks = risk_weights @ combine_stage_probabilities(result, probabilities)
    jacobians, design_vectors, is_invalid = [], [], np.zeros(data.n_rows, dtype=bool)
    for index, (submodel, matrix, nonestimable_mask) in enumerate(iterate_data_designs(result, data)):
        membership = result.stage_category_map[index] == np.arange(submodel.family.n_categories)[:, None]
        weights = (membership * risk_weights) @ combine_stage_probabilities(result, probabilities, index)
        design_vectors.append(design := submodel.basis.transform_matrix(matrix))
        jacobians.append(_compute_row_jacobian(submodel, predictors[index], probabilities[index], design, weights))
        if nonestimable_mask is not None:
            is_invalid |= nonestimable_mask & (np.ptp(weights, axis=0) >= 1e-12)
    estimates = apply_delta_method(result, risks, jacobians, design_vectors)
    estimates.scale[is_invalid] = np.nan
    return estimates


def _compute_row_jacobian(
    submodel: SubmodelResult,
    predictors: SubmodelPredictors,
    probabilities: np.ndarray,
    design: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Differentiate ``sum_k weights[k, i] E[P(k | eta_i + u_i)]`` for each row i: ``(n_rows, n_parameters)``.

    `weights` may have one column for all rows.
    """
    layout = submodel.layout
    jacobian = np.zeros((layout.n_parameters, design.shape[1]))
    if layout.n_covariance:
        eta_gradient, jacobian[layout.covariance] = _integrate_gradients(submodel, predictors, weights)
    else:
        eta_gradient = np.einsum("kji,ki->ji", submodel.family.compute_jacobian(predictors.eta, probabilities), weights)
    for parameter_indices, logit_gradient in zip(layout.index, eta_gradient, strict=True):
        for parameter_index, column in zip(parameter_indices, design, strict=True):
            jacobian[parameter_index] += column * logit_gradient
    return jacobian.T


def _integrate_gradients(
    submodel: SubmodelResult, predictors: SubmodelPredictors, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients in eta, ``(n_logits, n_rows)``, and in the covariance parameters, averaged over u_i.

    The SD of u_i is ``‖Lᵀ z_i‖``, for the covariance factor L and the standardized effects design z_i.
    """
    family, structure, n_rows = submodel.family, submodel.layout.structure, predictors.eta.shape[1]
    effects = structure.standardize_effects(predictors.effect_designs, n_rows)
    loadings = structure.build_factor(submodel.params[submodel.layout.covariance]).T @ effects
    sds, weights = np.sqrt((loadings * loadings).sum(axis=0)), np.broadcast_to(weights, (len(weights), n_rows))
    points, point_weights = make_population_rule(family, float(sds.max()))
    unit_shifts = (family.loading @ points)[:, None]
    eta_gradient, sd_gradient = np.empty((family.n_logits, n_rows)), np.empty(n_rows)
    for rows in generate_row_slices(n_rows, max(1, MAX_BATCH_ROWS // len(point_weights))):
        eta = predictors.eta[:, rows, None] + sds[rows, None] * unit_shifts
        derivatives = family.compute_jacobian(eta.reshape(family.n_logits, -1)).reshape(-1, *eta.shape)
        gradient = np.einsum("kjiq,ki->jiq", derivatives, weights[:, rows])
        eta_gradient[:, rows] = gradient @ point_weights
        sd_gradient[rows] = (gradient * unit_shifts).sum(axis=0) @ point_weights
    factor_rows, factor_columns = structure.factor_indices
    return eta_gradient, effects[factor_rows] * loadings[factor_columns] * (sd_gradient / sds.clip(1e-300))
