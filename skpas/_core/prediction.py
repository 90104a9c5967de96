"""Category probabilities, averaged over the distribution of any random effects."""

from collections.abc import Sequence

import numpy as np

from skpas._core.families import Family
from skpas._core.mixed.gauss_hermite import make_population_rule
from skpas._core.parameters import MAX_BATCH_ROWS, ParameterLayout, generate_row_slices


def average_probabilities(family: Family, eta: np.ndarray, shifts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return ``sum_q weights[q] * P(eta + shifts[q])``, of shape ``(n_categories, n_rows)``.

    `eta` has shape ``(n_logits, n_rows)``. `shifts` and `weights` have shapes ``(n_logits, n_rows, n_points)`` and
    ``(n_rows, n_points)``, or ``(n_logits, 1, n_points)`` and ``(n_points,)`` if all observations share one rule.
    """
    result, is_shared = np.empty((family.n_categories, eta.shape[1])), shifts.shape[1] == 1
    for rows in generate_row_slices(eta.shape[1], max(1, 2 * MAX_BATCH_ROWS // shifts.shape[2])):
        probabilities = family.compute_probabilities(eta[:, rows, None] + (shifts if is_shared else shifts[:, rows]))
        result[:, rows] = np.vecdot(probabilities, weights if is_shared else weights[rows])
    return result


def compute_population_probabilities(family: Family, eta: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Return ``E[P(eta + u)]`` over the sum u of the random effects, of shape ``(n_categories, n_rows)``.

    `sds` is the SD of u, as from `ParameterLayout.compute_row_sds`: of shape ``(n_rows,)``, ``(1,)`` or ``(0,)``.
    """
    if len(sds) == 1 and (sd := sds.item()):
        points, weights = make_population_rule(family, sd)
        return average_probabilities(family, eta, (sd * family.loading @ points)[:, None], weights)
    probabilities = np.empty((family.n_categories, eta.shape[1]))
    if len(sds) > 1:
        points, weights = make_population_rule(family, _get_max_finite(sds))
        for rows in generate_row_slices(eta.shape[1], max(1, 2 * MAX_BATCH_ROWS // len(weights))):
            shifted_eta = eta[:, rows, None] + sds[rows, None] * points
            probabilities[:, rows] = family.compute_probabilities(shifted_eta) @ weights
        return probabilities
    for rows in generate_row_slices(eta.shape[1]):
        probabilities[:, rows] = family.compute_probabilities(eta[:, rows])
    return probabilities


def sum_probabilities(
    family: Family,
    layout: ParameterLayout,
    params: np.ndarray,
    design: np.ndarray,
    weights: np.ndarray,
    effect_designs: Sequence[np.ndarray] = (),
    offset: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``sum_i weights[k, i] * E[P(k | eta_i + u_i)]`` for each category k, and its Jacobian in `params`.

    `weights` has shape ``(n_categories, n_rows)`` or ``(1, n_rows)``. The results have shapes ``(n_categories,)`` and
    ``(n_categories, n_parameters)``. The SD of u_i is ``||L.T @ z_i||``, for the standardized effects design z_i.
    """
    structure, n_rows = layout.structure, design.shape[1]
    effects = structure.standardize_effects(effect_designs, n_rows)
    loadings = structure.build_factor(params[layout.covariance]).T @ effects
    sds, (factor_rows, factor_columns) = np.sqrt((loadings * loadings).sum(axis=0)), structure.factor_indices
    points, point_weights = make_population_rule(family, max_sd := _get_max_finite(sds))
    unit_shifts = (family.loading @ points)[:, None]
    n_categories, n_logits, n_points = family.n_categories, family.n_logits, len(point_weights)
    total, covariance_gradient = np.zeros(n_categories), np.zeros((n_categories, layout.n_covariance))
    coefficient_gradient = np.zeros((n_categories, *layout.index.shape))
    for rows in generate_row_slices(n_rows, max(1, MAX_BATCH_ROWS // n_points)):
        eta = layout.compute_linear_predictors(params, design[:, rows], None if offset is None else offset[rows])
        if max_sd:
            eta = (eta[..., None] + sds[rows, None] * unit_shifts).reshape(n_logits, -1)
        probabilities = family.compute_probabilities(eta)
        total += np.vecdot(probabilities.reshape(n_categories, -1, n_points) @ point_weights, weights[:, rows])
        jacobian = family.compute_jacobian(eta, probabilities).reshape(n_categories, n_logits, -1, n_points)
        mean_jacobian = jacobian @ point_weights if max_sd else jacobian[..., 0]
        coefficient_gradient += (mean_jacobian * weights[:, None, rows]) @ design[:, rows].T
        if max_sd:
            sd_jacobian = np.vecdot(jacobian, unit_shifts * point_weights).sum(axis=1)
            sd_gradients = effects[factor_rows, rows] * loadings[factor_columns, rows] / np.maximum(sds[rows], 1e-300)
            covariance_gradient += (sd_jacobian * weights[:, rows]) @ sd_gradients.T
    fixed_gradients = map(layout.accumulate_parameter_gradient, coefficient_gradient)
    return total, np.array(list(map(layout.join_params, fixed_gradients, covariance_gradient)))


def _get_max_finite(sds: np.ndarray) -> float:
    """Return the largest SD, ignoring the observations whose effects design is missing."""
    return float(sds.max(initial=0.0, where=np.isfinite(sds)))
