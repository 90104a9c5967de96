"""Degrees of freedom after multiple imputation, and the pooled Wald test D1."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from skpas._model.pooled import PooledSubmodel, build_parameter_map
from skpas.inference.hypotheses import (
    Hypothesis,
    HypothesisTestResult,
    RestrictedModelFitter,
    has_cluster_wald_test,
    stack_influences,
)


@np.errstate(all="ignore")
def compute_barnard_rubin_df(between_fraction: np.ndarray, n_imputations: int, complete_df: np.ndarray) -> np.ndarray:
    """Return ``1 / (λ² / (m - 1) + (ν + 3) / (ν (ν + 1) (1 - λ)))``, for complete-data df ν, which may be infinite.

    λ is the fraction of the total variance that is between imputations, and at least 1e-4, as in R's mice.
    """
    fraction = np.maximum(between_fraction, 1e-4)
    return 1 / (fraction**2 / (n_imputations - 1) + 1 / (_shrink_df(complete_df) * (1 - fraction)))


def _shrink_df(complete_df: np.ndarray | float) -> np.ndarray | float:
    return complete_df * (1 - 2 / (complete_df + 3))


def compute_pooled_test(hypotheses: Sequence[Hypothesis]) -> HypothesisTestResult:
    """Test one hypothesis of each `PooledSubmodel` jointly, by D1. Every imputation tests the same contrasts."""
    hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.df]
    by_submodel = [_split_by_imputation(item) for item in hypotheses if item.compute_residual_df() > 0]
    if not by_submodel:
        return HypothesisTestResult(math.nan, sum(hypothesis.df for hypothesis in hypotheses))
    estimates, covariances, dfs = zip(*map(_estimate_constraints, zip(*by_submodel, strict=True)), strict=True)
    statistic, df_residual = compute_d1_statistic(np.array(estimates), np.mean(covariances, axis=0), min(dfs))
    return HypothesisTestResult(statistic, len(estimates[0]), df_residual)


def _split_by_imputation(hypothesis: Hypothesis) -> list[Hypothesis]:
    pooled, contrast_matrix = hypothesis.fitter.submodel, hypothesis.build_contrast_matrix()
    assert isinstance(pooled, PooledSubmodel)
    return [
        Hypothesis(RestrictedModelFitter(submodel), contrast_matrix @ build_parameter_map(submodel, pooled))
        for submodel in pooled.imputations
    ]


def _estimate_constraints(hypotheses: Sequence[Hypothesis]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return one imputation's estimates, with the covariance and df under which their Wald test is its own.

    That is the model's covariance times the design effect or, under `cluster`, the robust one with Hotelling's factor.
    """
    contrasts = [(hypothesis.fitter.submodel, hypothesis.constraints) for hypothesis in hypotheses]
    estimates = np.concatenate([matrix @ submodel.params for submodel, matrix in contrasts])
    df = min(hypothesis.compute_residual_df() for hypothesis in hypotheses)
    is_robust = contrasts[0][0].specification.is_clustered and len(estimates) <= df
    if is_robust and has_cluster_wald_test(contrasts):
        influence, factor = stack_influences(contrasts), 1 / (1 - (len(estimates) - 1) / df)
        return estimates, factor * influence.T @ influence, df - len(estimates) + 1
    blocks = [
        hypothesis.compute_design_effect() * matrix @ submodel.covariance_estimate.model_covariance @ matrix.T
        for hypothesis, (submodel, matrix) in zip(hypotheses, contrasts, strict=True)
    ]
    return estimates, block_diag(*blocks), df


def compute_d1_statistic(estimates: np.ndarray, within: np.ndarray, complete_df: float) -> tuple[float, float]:
    """Return ``F = q'U⁻¹q / (k (1 + r))`` and its denominator df, or NaN for both if U is singular.

    q is the mean of `estimates`, of shape (m, k), U is `within`, and ``r = (1 + 1/m) tr(B U⁻¹) / k``.
    """
    n_imputations, n_constraints = estimates.shape
    if not (np.isfinite(within).all() and (within.diagonal() > 0).all() and complete_df > 0):
        return math.nan, math.nan
    std_errors = np.sqrt(within.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(within / std_errors / std_errors[:, None])
    if eigenvalues[0] <= 1e-11:
        return math.nan, math.nan
    whitened = (estimates / std_errors) @ eigenvectors / np.sqrt(eigenvalues)
    increase = (1 + 1 / n_imputations) * float(whitened.var(axis=0, ddof=1).mean())
    statistic = float((whitened.mean(axis=0) ** 2).mean()) / (1 + increase)
    return statistic, _compute_d1_df(max(increase, 1e-12), n_imputations, n_constraints, complete_df)


def _compute_d1_df(increase: float, n_imputations: int, n_constraints: int, complete_df: float) -> float:
    """Return Li, Raghunathan and Rubin's df or, if `complete_df` is finite, Reiter's.

    Where Reiter's is undefined, the former is combined with the observed-data df as Barnard and Rubin's is.
    """
    t, shrunken_df = n_constraints * (n_imputations - 1), float(_shrink_df(complete_df))
    if t <= 4:
        large_sample_df = t * (1 + 1 / n_constraints) * (1 + 1 / increase) ** 2 / 2
    else:
        large_sample_df = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
        a = increase * t / (t - 2)
        c1, c2 = shrunken_df - 2 * (1 + a), shrunken_df - 4 * (1 + a)
        if 0 < c2 < math.inf:
            terms = c1 / (1 + a) ** 2 + (8 * c1 / c2 + 4) / (1 + a) + 4 / c1 + 16 * c1 / c2**2 + 8 / c2
            return 4 + c2 / (1 + a**2 * terms / (t - 4))
    return 1 / (1 / large_sample_df + (1 + increase) / shrunken_df)
