"""The covariance of nonlinear functions of the parameters of all submodels, by the delta method."""

from collections.abc import Sequence

import numpy as np

from skpas._model.covariance import compute_robust_variances, compute_scales, compute_variances
from skpas._model.results import FitResult
from skpas.inference.estimates import LinearEstimates, compute_critical_values

_MIN_VARIANCE = 1e-20


def apply_delta_method(
    result: FitResult,
    estimate: np.ndarray,
    jacobians: Sequence[np.ndarray],
    design_vectors: Sequence[np.ndarray],
    **labels: np.ndarray,
) -> LinearEstimates:
    """Return n estimates with their covariance and degrees of freedom.

    Parameters
    ----------
    result : FitResult
    estimate : ndarray of shape (n,)
    jacobians : sequence of ndarray of shape (n, n_parameters)
        The derivatives in the parameters of each submodel.
    design_vectors : sequence of ndarray of shape (n_fitted_columns, n)
        The linear contrast of each submodel that each estimate corresponds to. It selects the type of standard error.
    **labels : ndarray of shape (n,)
    """
    specification, jacobian = result.specification, jacobians[0] if len(jacobians) == 1 else np.hstack(jacobians)
    covariance, scale = result.build_covariance(specification.is_clustered), np.where(np.isnan(estimate), np.nan, 1.0)
    df, variances, robust_jacobians = np.full(len(estimate), np.inf), np.zeros(len(estimate)), []
    for index, (submodel, stage_jacobian) in enumerate(zip(result.submodels, jacobians, strict=True)):
        stage_covariance = submodel.covariance_estimate
        # A later stage limits the degrees of freedom only of the estimates that depend on it.
        contributes = not index or compute_variances(stage_jacobian, stage_covariance.model_covariance) > _MIN_VARIANCE
        if not specification.has_random_effects:  # All contrasts have the same type of standard error.
            np.minimum(df, stage_covariance.df, out=df, where=contributes)
            continue
        contrast_matrix = submodel.build_contrast_matrix(design_vectors[index], np.zeros(len(estimate), dtype=np.intp))
        np.minimum(df, stage_covariance.compute_df(contrast_matrix), out=df, where=contributes)
        is_robust = stage_covariance.find_robust_contrasts(contrast_matrix)
        robust_jacobians.append(stage_jacobian * is_robust[:, None])
        stage_variances = compute_variances(stage_jacobian, stage_covariance.model_covariance)
        factors = stage_covariance.compute_model_factors(contrast_matrix)
        variances += np.where(contributes & ~is_robust, factors * stage_variances, 0)
    if specification.has_random_effects or specification.is_clustered:
        robust, model = result.build_covariance(is_robust=True), result.build_covariance(is_robust=False)
        variances += compute_robust_variances(np.hstack(robust_jacobians or jacobians), robust, model)
        scale *= compute_scales(variances, jacobian, covariance)
    return LinearEstimates(estimate, jacobian, covariance, scale, df, labels)


@np.errstate(all="ignore")
def compute_probability_limits(
    probability: np.ndarray, std_error: np.ndarray, df: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``expit(logit(p) ∓ h) = p / (p + (1 - p) exp(±h))``, where ``h = t SE / (p (1 - p))``."""
    complement = 1 - probability
    odds_factor = np.exp(compute_critical_values(level, df) * std_error / (probability * complement))
    lower = probability / (probability + complement * odds_factor)
    return lower, probability / (probability + complement / odds_factor)
