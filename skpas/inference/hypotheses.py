"""Joint tests that several linear functions of the parameters are all zero."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from skpas._core.profile_likelihood import LikelihoodProfiler
from skpas._core.sandwich import compute_mean_design_effect, compute_null_design_effect
from skpas._model.submodel import SubmodelResult

SubmodelContrasts = Sequence[tuple[SubmodelResult, np.ndarray]]
"""Submodels, each with a contrast matrix of shape (n_contrasts, n_parameters)."""

_MAX_EXPONENT = 600.0


class HypothesisTestResult(NamedTuple):
    """A χ² test or, if `df_residual` is finite, an F test.

    `is_boundary` marks a test that a variance is zero, whose distribution is the equal mixture of χ²(df - 1) and
    χ²(df). `is_robust_wald` marks a cluster-robust Wald test.
    """

    statistic: float
    df: float
    df_residual: float = math.inf
    is_boundary: bool = False
    is_robust_wald: bool = False

    @property
    def p_value(self) -> float:
        """The upper tail probability; NaN unless both degrees of freedom are positive."""
        if not (self.df > 0 and self.df_residual > 0):
            return math.nan
        if math.isinf(self.df_residual):
            p_value = float(chdtrc(self.df, self.statistic))
            if self.is_boundary:
                return (p_value + (float(chdtrc(self.df - 1, self.statistic)) if self.df > 1 else 0)) / 2
            return p_value
        return float(fdtrc(self.df, self.df_residual, self.statistic))


NO_TEST = HypothesisTestResult(math.nan, math.nan, math.nan)


def build_chi2_or_f_test(statistic: float, df: float, df_residual: float) -> HypothesisTestResult:
    """Refer `statistic` to χ²(df) or, unless `df_residual` is infinite, ``statistic / df`` to F(df, df_residual)."""
    return HypothesisTestResult(statistic if math.isinf(df_residual) else statistic / df, df, df_residual)


class LikelihoodRatioScale(NamedTuple):
    """The increasing map from a likelihood ratio LR to q times the F statistic of its q dimensions.

    It is ``LR / design_effect`` or, if `stratum_df` ν is finite, ``ν (exp(LR / (ν design_effect)) - 1)``. The latter is
    for effects between G groups, whose design effect is G / ν, and gives the exact F test in a balanced linear model.
    """

    design_effect: float
    stratum_df: float = math.inf

    def compute_statistic(self, likelihood_ratio: float) -> float:
        scaled, df = likelihood_ratio / self.design_effect, self.stratum_df
        return scaled if math.isinf(df) else df * math.expm1(min(scaled / df, _MAX_EXPONENT))

    def compute_cutoff(self, statistic: float) -> float:
        """Return the likelihood ratio that `compute_statistic` maps to `statistic`."""
        df = self.stratum_df
        return self.design_effect * (statistic if math.isinf(df) else df * math.log1p(statistic / df))


class RestrictedModelFitter:
    """Fits one submodel under linear constraints, and caches each fit."""

    def __init__(self, submodel: SubmodelResult) -> None:
        self.submodel = submodel
        self._null_fits: dict[bytes, tuple[float, np.ndarray]] = {}

    @cached_property
    def profiler(self) -> LikelihoodProfiler:
        return LikelihoodProfiler(self.submodel.problem, self.submodel.params)

    @cached_property
    def _column_norms(self) -> np.ndarray:
        design = self.submodel.problem.arrays.design
        return np.sqrt(np.vecdot(design, design))

    def build_constraints(self, span: np.ndarray, is_category_specific: np.ndarray) -> np.ndarray:
        """Return the matrix C, of shape (n_constraints, n_parameters), such that a nested model has ``C params = 0``.

        Parameters
        ----------
        span : ndarray of shape (n_nested_columns, n_fitted_columns)
            Each column of the nested model as a combination of the fitted columns.
        is_category_specific : ndarray of shape (n_nested_columns,)
            Whether the nested model gives that column a separate coefficient in each logit.
        """
        layout = self.submodel.layout
        n_specific = layout.n_category_specific_columns
        complement = self._compute_orthogonal_complement(span)
        constraints = np.zeros((len(complement), layout.n_parameters))
        constraints[:, layout.index[0]] = complement
        if layout.n_logits == 1:
            return constraints
        # In these directions, every other logit must have the coefficients of the first.
        shared_directions = self._compute_orthogonal_complement(span[is_category_specific, :n_specific])
        equalities = np.zeros((layout.n_logits - 1, len(shared_directions), layout.n_parameters))
        equalities[..., layout.index[0, :n_specific]] = -shared_directions
        for block, parameter_indices in zip(equalities, layout.index[1:, :n_specific], strict=True):
            block[:, parameter_indices] = shared_directions
        return np.concatenate([constraints, *equalities])

    def _compute_orthogonal_complement(self, span: np.ndarray) -> np.ndarray:
        """Return rows that are a basis of the orthogonal complement of the rows of `span`."""
        n_columns = span.shape[1]
        if (np.count_nonzero(span, axis=1) == 1).all():
            return np.eye(n_columns)[~span.any(axis=0)]
        scaled = span * self._column_norms[:n_columns]
        if ((scaled[:, 0] != 0) & ~scaled[:, 1:].any(axis=1)).any():
            # Project out the intercept, with which a column that has a large offset is numerically collinear.
            scaled[scaled[:, 1:].any(axis=1), 0] = 0
        _, singular_values, vectors = np.linalg.svd(scaled / np.linalg.norm(scaled, axis=1).clip(1e-300)[:, None])
        complement = vectors[np.count_nonzero(singular_values > 1e-6) :]
        return np.where(np.abs(complement) > 1e-9, complement, 0) * self._column_norms[:n_columns]

    @np.errstate(all="ignore")
    def fit_null_model(self, constraints: np.ndarray | None) -> tuple[float, np.ndarray]:
        """Return twice the decrease in the maximized (penalized) log-likelihood under `constraints`, and the fit."""
        if constraints is None or not len(constraints):
            return 0.0, self.submodel.params
        if (key := constraints.tobytes()) not in self._null_fits:
            self._null_fits[key] = self.profiler.fit_null_model(constraints)
        return self._null_fits[key]


class Hypothesis(NamedTuple):
    """The null hypothesis that `constraints` hold, against the alternative that only `assumed_constraints` do.

    `likelihood_ratio` is the test statistic, if the caller has computed it already.
    """

    fitter: RestrictedModelFitter
    constraints: np.ndarray
    assumed_constraints: np.ndarray | None = None
    likelihood_ratio: float | None = None

    @property
    def df(self) -> int:
        return len(self.constraints) - (0 if self.assumed_constraints is None else len(self.assumed_constraints))

    def build_contrast_matrix(self) -> np.ndarray:
        """Return the combinations of `constraints` whose estimates are uncorrelated with `assumed_constraints`."""
        if self.assumed_constraints is None or not len(self.assumed_constraints):
            return self.constraints
        covariance = self.fitter.submodel.covariance_estimate.model_covariance
        tested, assumed = (
            matrix / np.sqrt(np.vecdot(matrix @ covariance, matrix))[:, None]
            for matrix in (self.constraints, self.assumed_constraints)
        )
        return np.linalg.svd(assumed @ covariance @ tested.T).Vh[len(assumed) :] @ tested

    def compute_likelihood_ratio(self) -> float:
        """Return the likelihood-ratio statistic between the two restricted models.

        The null fit of a separated effect can drive the SD of its random slope to infinity. The Wald statistic, which
        separation makes conservative, is returned then.
        """
        if self.likelihood_ratio is not None:
            return self.likelihood_ratio
        offset = self.fitter.fit_null_model(self.assumed_constraints)[0]
        statistic, submodel = self.fitter.fit_null_model(self.constraints)[0] - offset, self.fitter.submodel
        if math.isnan(statistic) and submodel.firth and submodel.specification.uses_laplace:
            contrasts, covariance = self.build_contrast_matrix(), submodel.covariance_estimate.model_covariance
            return compute_quadratic_form(contrasts @ submodel.params, contrasts @ covariance @ contrasts.T)
        return float(np.maximum(statistic, 0))

    @np.errstate(all="ignore")
    def compute_design_effect(self) -> float:
        """Return the divisor of the likelihood ratio: the mean of the design effects of the hypothesis' dimensions.

        Those that are tested robustly share one design effect of at least 1. It is from the robust covariance where
        that is valid, and otherwise from the participants' scores at the null fit.
        """
        submodel = self.fitter.submodel
        if not submodel.specification.participant_name:
            return 1.0
        estimate = submodel.covariance_estimate
        contrasts, factor_sum, _ = estimate.decompose_hypothesis(self.build_contrast_matrix())
        if not len(contrasts):
            return factor_sum / self.df
        if estimate.find_invalid_robust_errors(contrasts).any():
            likelihood_ratio, null_params = self.fitter.fit_null_model(self.constraints)
            if math.isnan(likelihood_ratio):
                return compute_mean_design_effect(contrasts, estimate.model_covariance, estimate.robust_covariance)
            effect = compute_null_design_effect(submodel.problem, null_params, contrasts, self.assumed_constraints)
        else:
            effect = compute_mean_design_effect(contrasts, estimate.model_covariance, estimate.robust_covariance)
        effect = max(effect, estimate.compute_min_design_effect(contrasts))
        return (len(contrasts) * effect + factor_sum) / self.df

    def compute_scale(self) -> LikelihoodRatioScale:
        """Return the scale of the likelihood ratio. It has a stratum's df if every dimension is between its groups."""
        design_effect, submodel = self.compute_design_effect(), self.fitter.submodel
        if submodel.specification.has_random_effects:
            estimate = submodel.covariance_estimate
            robust_contrasts, _, df = estimate.decompose_hypothesis(self.build_contrast_matrix())
            factors = [item.variance_factor for item in estimate.strata if item.df == df and not item.is_slope]
            if not len(robust_contrasts) and any(math.isclose(factor, design_effect) for factor in factors):
                return LikelihoodRatioScale(design_effect, df)
        return LikelihoodRatioScale(design_effect)

    def compute_statistic(self) -> float:
        """Return the scaled likelihood ratio: a χ² statistic, or `df` times an F statistic."""
        return self.compute_scale().compute_statistic(self.compute_likelihood_ratio())

    def compute_residual_df(self) -> float:
        """Return the denominator degrees of freedom: infinite for a χ² test, and NaN if there are too few groups."""
        submodel = self.fitter.submodel
        if not submodel.specification.participant_name:
            return math.inf
        return submodel.covariance_estimate.decompose_hypothesis(self.build_contrast_matrix()).df


def compute_joint_test(hypotheses: Sequence[Hypothesis]) -> HypothesisTestResult:
    """Test one hypothesis of each submodel jointly, omitting the stages that have too few participants for any test.

    Under `cluster` the test is the robust Wald test, if that exists. Otherwise the sum of the scaled likelihood ratios
    is referred to χ²(q) or, divided by q, to F(q, the smallest residual df).
    """
    hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.df]
    if not (testable := [hypothesis for hypothesis in hypotheses if hypothesis.compute_residual_df() > 0]):
        return HypothesisTestResult(math.nan, sum(hypothesis.df for hypothesis in hypotheses))
    if testable[0].fitter.submodel.specification.is_clustered:
        contrasts = [(hypothesis.fitter.submodel, hypothesis.build_contrast_matrix()) for hypothesis in testable]
        if not math.isnan((test := _compute_robust_wald_test(contrasts)).statistic):
            return test._replace(is_robust_wald=True)
    statistic = sum(map(Hypothesis.compute_statistic, testable))
    df, df_residual = sum(hypothesis.df for hypothesis in testable), min(map(Hypothesis.compute_residual_df, testable))
    return build_chi2_or_f_test(statistic, df, df_residual)


def has_cluster_wald_test(contrasts: SubmodelContrasts) -> bool:
    """Return whether the clusters' influences alone give a valid covariance of `contrasts`."""
    return all(
        (estimate := submodel.covariance_estimate).has_cluster_covariance
        and not estimate.find_invalid_robust_errors(matrix).any()
        and not estimate.has_degenerate_direction(matrix)
        for submodel, matrix in contrasts
    )


def _compute_robust_wald_test(contrasts: SubmodelContrasts) -> HypothesisTestResult:
    if not has_cluster_wald_test(contrasts):
        return NO_TEST
    estimates = np.concatenate([matrix @ submodel.params for submodel, matrix in contrasts])
    n_clusters = min(submodel.covariance_estimate.n_participants for submodel, _ in contrasts)
    influence = stack_influences(contrasts)
    small_sample = contrasts[0][0].specification.small_sample
    return compute_hotelling_test(estimates, influence.T @ influence, n_clusters, small_sample)


def stack_influences(contrasts: SubmodelContrasts) -> np.ndarray:
    """Return D, ``(n_clusters, n_contrasts)``: each cluster's influence on the contrasts of all submodels.

    ``DᵀD`` is their cluster-robust covariance, including that between submodels.
    """
    blocks = []
    for submodel, contrast_matrix in contrasts:
        assert submodel.training_data is not None  # The property raises a SkpasError after remove_data().
        influence = submodel.covariance_estimate.influence
        blocks.append(np.empty((0, len(contrast_matrix))) if influence is None else influence @ contrast_matrix.T)
    n_clusters = max(map(len, blocks))
    return np.hstack([np.vstack([block, np.zeros((n_clusters - len(block), block.shape[1]))]) for block in blocks])


def compute_hotelling_test(
    estimates: np.ndarray, covariance: np.ndarray, n_clusters: int, small_sample: bool
) -> HypothesisTestResult:
    """Refer ``W = eᵀV⁻¹e`` to χ²(q) or, under `small_sample`, ``W (G - q) / (q (G - 1))`` to F(q, G - q).

    There are q estimates e with covariance V, and G clusters. The statistic is NaN if q ≥ G.
    """
    df, statistic = len(estimates), compute_quadratic_form(estimates, covariance)
    if df >= n_clusters:
        return HypothesisTestResult(math.nan, df)
    if not small_sample:
        return HypothesisTestResult(statistic, df)
    return HypothesisTestResult(statistic * (n_clusters - df) / (df * (n_clusters - 1)), df, n_clusters - df)


def compute_quadratic_form(estimates: np.ndarray, covariance: np.ndarray) -> float:
    """Return ``eᵀV⁻¹e`` for estimates e with covariance V, or NaN if V is singular or not finite."""
    if not (covariance.diagonal() > 0).all() or not np.isfinite(covariance).all():
        return math.nan
    std_errors = np.sqrt(covariance.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / std_errors / std_errors[:, None])
    if eigenvalues[0] <= 1e-11:
        return math.nan
    return float(((estimates / std_errors) @ eigenvectors) ** 2 @ (1 / eigenvalues))
