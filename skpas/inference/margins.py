"""Predictive margins: probabilities averaged over the training rows, with their covariance by the delta method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skpas._core.prediction import sum_probabilities
from skpas._design.encoded_data import EncodedData
from skpas._design.reference_grid import expand_grid
from skpas._model.covariance import compute_variances
from skpas._model.prediction import (
    SubmodelDesign,
    build_effect_designs,
    combine_stage_probabilities,
    compute_submodel_probabilities,
    iterate_submodel_designs,
)
from skpas._model.results import FitResult
from skpas.exceptions import DataError
from skpas.inference.delta_method import apply_delta_method, compute_probability_limits
from skpas.inference.estimates import Columns, LinearEstimates, compute_wald_columns
from skpas.inference.nesting import NestedFactor, find_nested_factors
from skpas.inference.pooling import pool_over_imputations

GridAxes = dict[str, list[float]]
"""The encoded values of each predictor. The grid's points are their combinations, the last axis changing fastest."""


class _PointMeans(NamedTuple):
    """Means over the training rows at one grid point.

    Attributes
    ----------
    probabilities : ndarray of shape (n_categories,)
        NaN if the point is not estimable.
    gradients : list of ndarray of shape (n_categories, n_parameters)
        The derivatives of `probabilities` with respect to the parameters of each submodel.
    design_means : list of ndarray of shape (n_fitted_columns,)
        The means of the fitted columns of each submodel.
    """

    probabilities: np.ndarray
    gradients: list[np.ndarray]
    design_means: list[np.ndarray]


@pool_over_imputations
def estimate_marginal_means(
    result: FitResult,
    axes: GridAxes,
    at_least: Any = None,
    point_weights: np.ndarray | None = None,
    log_scale: bool = False,
) -> LinearEstimates:
    """Estimate the mean probabilities at each grid point, or linear combinations of them.

    Parameters
    ----------
    result : FitResult
    axes : dict of str to list
        The predictors to set in every training row.
    at_least : int or str, optional
        A score or category, for P(outcome ≥ `at_least`) instead of the probability of each observed category.
    point_weights : ndarray of shape (n_combinations, n_points), optional
        By default the identity.
    log_scale : bool
        Whether to combine the logarithms of the mean probabilities. A combination has no standard error if most of
        its variance is from separation or from one participant.

    Returns
    -------
    LinearEstimates
        Labelled by ``combination_index`` and ``category_index``. The latter changes fastest.
    """
    response_encoder = result.response_encoder
    category_weights = np.eye(len(response_encoder.observed_indices))
    if at_least is not None:
        risk_weights = response_encoder.compute_risk_weights(at_least, exact=True)
        category_weights = risk_weights[None, response_encoder.observed_indices]
    data, grid = _aggregate_remaining_predictors(result, axes), expand_grid(axes)
    points = [dict(zip(grid, point, strict=True)) for point in zip(*grid.values(), strict=True)] or [{}]
    nested_factors = find_averaged_nested_factors(result, axes)
    point_means = [
        _compute_point_means(result, _select_nested_rows(data, point, nested_factors), point) for point in points
    ]
    point_weights = np.eye(len(points)) if point_weights is None else point_weights
    probabilities = np.array([means.probabilities for means in point_means]) @ category_weights.T
    values, slopes = probabilities, np.ones_like(probabilities)
    if log_scale:
        probabilities = np.where(probabilities > 0, probabilities, np.nan)
        values, slopes = np.log(probabilities), np.nan_to_num(1 / probabilities)
    combination_means = point_weights @ np.nan_to_num(values)
    combination_means[point_weights[:, np.isnan(values[:, 0])].any(axis=1)] = np.nan
    estimate = combination_means.ravel()
    combination_indices, category_indices = np.divmod(np.arange(len(estimate)), len(category_weights))
    labels = {"combination_index": combination_indices, "category_index": category_indices}
    if not result.specification.supports_inference:
        return LinearEstimates.from_point_estimates(estimate, **labels)

    jacobians, design_vectors = [], []
    for index in range(len(result.submodels)):
        gradients = slopes[..., None] * (category_weights @ np.array([means.gradients[index] for means in point_means]))
        jacobians.append((point_weights @ gradients.reshape(len(points), -1)).reshape(len(estimate), -1))
        design_means = np.array([means.design_means[index] for means in point_means])
        design_vectors.append((point_weights @ design_means)[combination_indices].T)
    estimates = apply_delta_method(result, estimate, jacobians, design_vectors, **labels)
    if log_scale:
        estimates.scale[_compute_unidentified_variances(result, jacobians) > estimates.std_error**2 / 2] = np.nan
    return estimates


def _compute_unidentified_variances(result: FitResult, jacobians: list[np.ndarray]) -> np.ndarray:
    """Return the variance from directions without a valid robust error, in which a log risk is far from normal."""
    variances = np.zeros(len(jacobians[0]))
    for submodel, jacobian in zip(result.submodels, jacobians, strict=True):
        if (covariance := submodel.covariance_estimate.unidentified_covariance) is not None:
            variances += compute_variances(jacobian, covariance)
    return variances


def compute_probability_columns(estimates: LinearEstimates, level: float) -> Columns:
    """Return `ESTIMATE_COLUMNS` for probabilities p: no test, and ``expit(logit(p) ± t SE / (p (1 - p)))``."""
    columns, probability = compute_wald_columns(estimates, level), estimates.estimate.clip(0, 1)
    limits = compute_probability_limits(probability, columns["std_error"], estimates.df, level)
    columns["conf_low"], columns["conf_high"] = limits
    columns["statistic"][:] = columns["p_value"][:] = np.nan
    return columns | {"estimate": probability}


def _aggregate_remaining_predictors(result: FitResult, axes: GridAxes) -> EncodedData:
    """Return the unique training rows of the predictors that are not in `axes`, with weights that sum to 1."""
    data = result.training_data
    values = {name: column for name, column in data.values.items() if name not in axes}
    y, weights = np.zeros(len(data), dtype=np.intp), data.weights / data.weights.sum()
    return EncodedData(data.variables, values, y, weights, None).aggregate_duplicate_rows()


def find_averaged_nested_factors(result: FitResult, axes: GridAxes) -> list[NestedFactor]:
    """Return the nested factors that are not in `axes`, but have a parent there."""
    factors = find_nested_factors(result.submodels[0])
    return [factor for factor in factors if factor.name not in axes and axes.keys() & factor.parents]


def _select_nested_rows(data: EncodedData, point: dict[str, Any], nested_factors: list[NestedFactor]) -> EncodedData:
    """Return the rows whose levels of `nested_factors` were observed at `point`, with weights that sum to 1."""
    for factor in nested_factors:
        values = data.values | {name: np.full(len(data), value) for name, value in point.items()}
        if (is_observed := factor.compute_weights(values, data.variables) > 0).any():
            data = replace(data, weights=data.weights / data.weights[is_observed].sum()).select_rows(is_observed)
    return data


def _compute_point_means(result: FitResult, data: EncodedData, point: dict[str, Any]) -> _PointMeans:
    """Set the predictors in `point` in every row of `data`, and average."""
    values = data.values | {name: np.full(len(data), value) for name, value in point.items()}
    factor_values, invalid_factors = result.encoder.evaluate_with_error_mask(values, len(data))
    for factor_index in invalid_factors:
        term = result.encoder.factors[factor_index].expression.text
        message = f"Term {term!r} is not finite, or has no fitted level, at the requested values of {', '.join(point)}."
        raise DataError(message, "invalid_grid_value", "Choose other values.", term=term)
    matrix = result.encoder.assemble_matrix(factor_values, len(data))
    designs = list(iterate_submodel_designs(result, values, matrix))
    effects = [build_effect_designs(result, index, values, factor_values, len(data)) for index in range(len(designs))]
    fitted_matrices = [design.submodel.basis.transform_matrix(design.matrix) for design in designs]
    if len(designs) == 1:
        submodel, offset = designs[0].submodel, result.encoder.assemble_offset(factor_values)
        if submodel.specification.nonproportional:  # The call warns about nonmonotonic cumulative probabilities.
            compute_submodel_probabilities(
                result, 0, submodel.compute_linear_predictors(matrix), None, None, effects[0]
            )
        probabilities, gradient = sum_probabilities(
            submodel.family,
            submodel.layout,
            submodel.params,
            fitted_matrices[0],
            data.weights[None],
            effects[0],
            offset,
        )
        gradients = [gradient]
    else:
        stage_probabilities, gradients = [], []
        for index, (stage, stage_matrix, nonestimable_mask) in enumerate(designs):
            eta = stage.compute_linear_predictors(stage_matrix)
            stage_probabilities.append(
                compute_submodel_probabilities(result, index, eta, nonestimable_mask, None, effects[index])
            )
        probabilities = combine_stage_probabilities(result, stage_probabilities) @ data.weights
        for index, category_map in enumerate(result.stage_category_map):
            weights = combine_stage_probabilities(result, stage_probabilities, index) * data.weights
            gradients.append(
                _compute_stage_gradient(designs[index], fitted_matrices[index], effects[index], category_map, weights)
            )
    if designs[0].nonestimable_mask is not None:
        probabilities = probabilities * np.nan
    return _PointMeans(probabilities, gradients, [fitted_matrix @ data.weights for fitted_matrix in fitted_matrices])


def _compute_stage_gradient(
    design: SubmodelDesign,
    fitted_matrix: np.ndarray,
    effect_designs: Sequence[np.ndarray],
    category_map: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Differentiate the mean probabilities with respect to one stage's parameters: (n_categories, n_parameters).

    `weights`, of shape (n_categories, n_rows), is the product of the row weights and the other stages' probabilities.
    """
    stage = design.submodel
    if design.nonestimable_mask is not None:
        weights = weights * ~design.nonestimable_mask
    gradient = np.zeros((len(category_map), len(stage.params)))
    for category in np.flatnonzero(category_map >= 0):
        _, jacobian = sum_probabilities(
            stage.family, stage.layout, stage.params, fitted_matrix, weights[category, None], effect_designs
        )
        gradient[category] = jacobian[category_map[category]]
    return gradient
