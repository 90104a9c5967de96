"""Estimates of linear functions of the parameters, and their Wald or profile-likelihood inference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from skpas._model.covariance import compute_variances
from skpas._model.pooled import is_pooled
from skpas._model.submodel import SubmodelResult
from skpas._utils.column_names import ESTIMATE_COLUMNS
from skpas._utils.validation import check_choice
from skpas.exceptions import SkpasError
from skpas.inference.hypotheses import Hypothesis, RestrictedModelFitter

Columns = dict[str, np.ndarray]
"""Arrays of equal length, by column name."""
MAX_PROFILED_BASELINE_Z = 5
"""Holding a more distant intercept at 0 drives the SDs to where Laplace's approximation has no maximum."""
MAX_PROFILED_DIMENSIONS = 3
"""Of a multinomial random intercept. With more, a product rule has at least 625 nodes for each participant."""


@dataclass(frozen=True, eq=False)
class LinearEstimates:
    """Estimates of n linear, or linearized, functions of p parameters, with their joint covariance.

    The covariance is ``S J V Jᵀ S``, where ``S = diag(scale)``. It is stored as these factors, so that memory grows
    as n p and not as n².

    Attributes
    ----------
    estimate : ndarray of shape (n,)
        NaN where the function is not estimable.
    jacobian : ndarray of shape (n, p)
        J, the derivatives of the functions with respect to the parameters.
    parameter_covariance : ndarray of shape (p, p)
        V, the covariance of the parameters.
    scale : ndarray of shape (n,)
        The small-sample and robustness factor on each standard error; NaN where there is no standard error.
    df : ndarray of shape (n,)
        The degrees of freedom of each t statistic; infinite for a z statistic.
    labels : mapping of str to ndarray of shape (n,)
        The columns that identify each function.
    """

    estimate: np.ndarray
    jacobian: np.ndarray
    parameter_covariance: np.ndarray
    scale: np.ndarray
    df: np.ndarray
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_point_estimates(cls, estimate: np.ndarray, **labels: np.ndarray) -> "LinearEstimates":
        """Return estimates whose covariance and degrees of freedom are NaN, for a fit that supports no inference."""
        missing = np.full(len(estimate), np.nan)
        return cls(estimate, np.empty((len(estimate), 0)), np.empty((0, 0)), missing, missing, labels)

    @property
    def std_error(self) -> np.ndarray:
        """The standard errors, of shape (n,), computed without the full covariance."""
        return self.scale * np.sqrt(compute_variances(self.jacobian, self.parameter_covariance))

    @property
    def covariance(self) -> np.ndarray:
        """The full covariance, of shape (n, n). The row and column of an invalid standard error are NaN."""
        return self.jacobian @ self.parameter_covariance @ self.jacobian.T * np.outer(self.scale, self.scale)


def is_profile_expensive(submodel: SubmodelResult) -> bool:
    """Return whether each of a profile's evaluations integrates over so many dimensions that "auto" does without it."""
    return submodel.specification.has_random_effects and submodel.family.loading.shape[1] > MAX_PROFILED_DIMENSIONS


def resolve_interval_method(submodel: SubmodelResult, method: str) -> str:
    """Return "wald" if `method` is "auto" and no estimate is profiled by default, and otherwise `method`."""
    return "wald" if method == "auto" and (is_pooled(submodel) or is_profile_expensive(submodel)) else method


def should_use_profile(submodel: SubmodelResult, method: str = "auto") -> bool:
    """Return whether `method` profiles every estimate. "auto" does so after Firth's penalty, except under `cluster`."""
    check_choice("method", method, ("auto", "wald", "profile"))
    specification, method = submodel.specification, resolve_interval_method(submodel, method)
    if specification.supports_inference and not is_pooled(submodel):
        return method == "profile" or method == "auto" and submodel.firth and not specification.is_clustered
    if method == "profile":
        message = 'method="profile" is not available: a fit that is shrunk, or to imputed values, has no profile.'
        raise SkpasError(message, "profile_unavailable", 'Use method="auto".', parameter="method")
    return False


def _select_profiled_rows(submodel: SubmodelResult, estimates: LinearEstimates, method: str) -> np.ndarray:
    """Return a mask of the estimates to profile. "auto" includes those that have no valid robust error."""
    if should_use_profile(submodel, method):
        if method == "auto" and submodel.specification.uses_laplace and "row_type" in estimates.labels:
            is_distant = np.abs(estimates.estimate) > MAX_PROFILED_BASELINE_Z * estimates.std_error
            return np.asarray(~(is_distant & (estimates.labels["row_type"] == "intercept")))
        return np.ones(len(estimates.estimate), dtype=bool)
    if resolve_interval_method(submodel, method) == "wald" or not submodel.specification.supports_inference:
        return np.zeros(len(estimates.estimate), dtype=bool)
    is_invalid = submodel.covariance_estimate.find_invalid_robust_errors(estimates.jacobian)
    return is_invalid & submodel.covariance_estimate.find_robust_contrasts(estimates.jacobian)


def compute_linear_estimates(
    submodel: SubmodelResult,
    columns: np.ndarray,
    logit_indices: np.ndarray,
    is_estimable: np.ndarray | bool = True,
    **labels: np.ndarray,
) -> LinearEstimates:
    """Estimate linear combinations of the coefficients of single logits.

    Parameters
    ----------
    submodel : SubmodelResult
    columns : ndarray of shape (n_fitted_columns, n)
        The weight of each fitted design column in each combination.
    logit_indices : ndarray of shape (n,)
        The logit whose coefficients each combination uses.
    is_estimable : ndarray of shape (n,), or bool
        The estimate and its standard error are NaN where this is False.
    **labels : ndarray of shape (n,)
    """
    contrast_matrix = submodel.build_contrast_matrix(columns, logit_indices)
    estimate = np.where(is_estimable, contrast_matrix @ submodel.params, np.nan)
    if not submodel.specification.supports_inference:
        return LinearEstimates.from_point_estimates(estimate, **labels)
    covariance_estimate = submodel.covariance_estimate
    scale = np.where(is_estimable, covariance_estimate.compute_error_scales(contrast_matrix), np.nan)
    df = covariance_estimate.compute_df(contrast_matrix)
    return LinearEstimates(estimate, contrast_matrix, covariance_estimate.covariance, scale, df, labels)


def compute_critical_values(level: float, df: np.ndarray | float) -> np.ndarray:
    """Return the two-sided quantiles of t, or of z where `df` is infinite."""
    if isinstance(df, np.ndarray) and df.size > 1 and (df == df[0]).all():
        return np.full(len(df), compute_critical_values(level, df[0]))
    return np.where(np.isinf(df), ndtri((1 + level) / 2), stdtrit(df, (1 + level) / 2))


def _compute_p_values(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    return 2 * np.where(np.isinf(df), ndtr(-np.abs(statistic)), stdtr(df, -np.abs(statistic)))


def compute_wald_columns(estimates: LinearEstimates, level: float) -> Columns:
    """Return `ESTIMATE_COLUMNS`, with the statistic ``estimate / SE`` and the interval ``estimate ± t SE``."""
    estimate, std_error, df = estimates.estimate, estimates.std_error, estimates.df
    statistic = estimate / np.where(std_error > 0, std_error, np.nan)
    half_width = compute_critical_values(level, df) * std_error
    limits = estimate - half_width, estimate + half_width
    columns = estimate, std_error, statistic, df, _compute_p_values(statistic, df), *limits
    return dict(zip(ESTIMATE_COLUMNS, columns, strict=True))


@np.errstate(all="ignore")
def compute_inference_columns(
    submodel: SubmodelResult, estimates: LinearEstimates, level: float, method: str = "auto"
) -> Columns:
    """Return `ESTIMATE_COLUMNS` for the result of `compute_linear_estimates`, by the Wald or the profile method.

    The profile statistic is the signed root of the scaled likelihood ratio against zero. The profile interval inverts
    that test, with the same scale at every value.
    """
    columns = compute_wald_columns(estimates, level)
    if not (is_profiled := _select_profiled_rows(submodel, estimates, method)).any():
        return columns
    fitter, critical_values = RestrictedModelFitter(submodel), compute_critical_values(level, estimates.df)
    for row in np.flatnonzero(is_profiled & (columns["std_error"] > 0) & (estimates.df > 0)).tolist():
        hypothesis = Hypothesis(fitter, estimates.jacobian[row, None])
        scale = hypothesis.compute_scale()
        root = math.sqrt(scale.compute_statistic(hypothesis.compute_likelihood_ratio()))
        columns["statistic"][row] = math.copysign(root, estimates.estimate[row])
        columns["conf_low"][row], columns["conf_high"][row] = fitter.profiler.compute_confidence_limits(
            estimates.jacobian[row], scale.compute_cutoff(critical_values[row] ** 2)
        )
    return columns | {"p_value": _compute_p_values(columns["statistic"], estimates.df)}


@np.errstate(over="ignore")
def compute_odds_ratio_columns(columns: Columns) -> Columns:
    """Exponentiate log odds ratios and their confidence limits."""
    sources = {"odds_ratio": "estimate", "or_low": "conf_low", "or_high": "conf_high"}
    return {name: np.exp(columns[source]) for name, source in sources.items()}


def concatenate_columns(blocks: list[Columns]) -> Columns:
    """Concatenate blocks of rows that have the same columns."""
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
