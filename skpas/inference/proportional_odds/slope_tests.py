"""Statistics that compare an ordinal model with one in which some shared slopes are category-specific."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from skpas._core.aliasing import compute_gram_matrix
from skpas._core.families import MultinomialLogitFamily
from skpas._core.fitting import EstimationProblem, finalize_fit, fit_and_detect_separation
from skpas._core.likelihood import LogLikelihood, compute_expected_information
from skpas._core.linalg import invert_symmetric
from skpas._core.sandwich import compute_null_design_effect, iterate_cluster_contributions
from skpas._core.supremum import compute_likelihood_supremum
from skpas._model.covariance import CovarianceEstimate
from skpas._model.specification import ModelSpecification
from skpas.exceptions import FitError
from skpas.inference.hypotheses import HypothesisTestResult, compute_hotelling_test, compute_quadratic_form


class SlopeTests:
    """Tests of equal slopes. Each takes `columns`, the design columns whose slopes differ under the alternative.

    So that no test depends on a reference level, the marginal terms of a tested interaction are category-specific under
    both hypotheses, and the interactions that contain a tested term are shared under both.

    Parameters
    ----------
    problem, params
        The null model, and a consistent estimate of its parameters.
    specification
        Selects the covariance estimate and the small-sample corrections.
    max_log_likelihood : float or None
        The maximum of the null model's unpenalized log-likelihood. If None, it is computed on first use.
    column_factors : list of set
        The factor indices of each design column's term.
    """

    def __init__(
        self,
        problem: EstimationProblem,
        params: np.ndarray,
        specification: ModelSpecification,
        max_log_likelihood: float | None,
        column_factors: list[set[int]],
    ) -> None:
        self.problem, self.params = replace(problem, firth=False, max_iter=200), params
        self.layout, self.specification = problem.layout, specification
        self.shared_columns = np.arange(self.layout.n_category_specific_columns, self.layout.n_columns)
        self._max_log_likelihood, self._column_factors = max_log_likelihood, column_factors

    def compute_df(self, columns: np.ndarray) -> int:
        return len(columns) * (self.layout.n_logits - 1)

    def get_marginal_term_columns(self, columns: np.ndarray) -> np.ndarray:
        """Return the other shared columns whose term is marginal to (contained in) the term of `columns`."""
        return self._find_related_columns(columns, set.issubset)

    def _find_related_columns(self, columns: np.ndarray, relation: Callable[[set[int], set[int]], bool]) -> np.ndarray:
        factors, candidates = self._column_factors, sorted({*self.shared_columns.tolist()} - {*columns.tolist()})
        return np.array([column for column in candidates if relation(factors[column], factors[columns[0]])], int)

    def _build_nonproportional_model(self, columns: np.ndarray) -> tuple[EstimationProblem, np.ndarray]:
        """Return the model in which `columns` are category-specific, and the null estimate in its parameterization."""
        null_layout, arrays, order = self.layout, self.problem.arrays, np.arange(self.layout.n_columns)
        n_specific = null_layout.n_category_specific_columns
        if len(columns) < len(self.shared_columns):
            order = np.concatenate([order[:n_specific], columns, np.setdiff1d(self.shared_columns, columns)])
            arrays = replace(arrays, design=arrays.design[order])
        layout = self.problem.family.build_layout(len(order), n_specific + len(columns), null_layout.structure)
        params = layout.join_params(self.params[null_layout.index][:, order], self.params[null_layout.covariance])
        return replace(self.problem, layout=layout, arrays=arrays), params

    def _build_slope_contrasts(self, columns: np.ndarray) -> np.ndarray:
        """Return each logit's slope minus the first logit's, as contrasts of the fully non-proportional model."""
        index = np.arange(self.layout.index.size).reshape(self.layout.index.shape)[:, columns]
        identity = np.eye(self.layout.index.size)
        return (identity[index[1:]] - identity[index[0]]).reshape(-1, len(identity))

    def _build_wald_contrasts(self, columns: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Return the slope contrasts, conditional on zero contrasts for the interactions that contain `columns`."""
        contrasts = self._build_slope_contrasts(columns)
        if not len(interaction_columns := self._find_related_columns(columns, set.issuperset)):
            return contrasts
        constraints = self._build_slope_contrasts(interaction_columns)
        cross_covariance = constraints @ covariance[: constraints.shape[1], : constraints.shape[1]]
        precision = invert_symmetric(cross_covariance @ constraints.T)
        return contrasts - contrasts @ cross_covariance.T @ precision @ constraints

    def compute_likelihood_ratio_test(self, columns: np.ndarray) -> HypothesisTestResult:
        """Compare the suprema of the two models' unpenalized log-likelihoods."""
        if self._max_log_likelihood is None:
            self._max_log_likelihood = self._compute_supremum(self.problem, self.params)
        null_value = self._max_log_likelihood
        if len(marginal_columns := self.get_marginal_term_columns(columns)):
            null_value = self._compute_supremum(*self._build_nonproportional_model(marginal_columns))
        full_value = self._compute_supremum(*self._build_nonproportional_model(np.append(marginal_columns, columns)))
        return HypothesisTestResult(float(np.maximum(2 * (full_value - null_value), 0)), self.compute_df(columns))

    def compute_design_effect(self, columns: np.ndarray) -> float:
        """Return the mean design effect of the participants' efficient scores, bounded below by 1."""
        other_columns = np.setdiff1d(self.shared_columns, np.append(self.get_marginal_term_columns(columns), columns))
        contrasts, assumed = self._build_slope_contrasts(columns), self._build_slope_contrasts(other_columns)
        problem, params = self._build_nonproportional_model(self.shared_columns)
        return max(compute_null_design_effect(problem, params, contrasts, assumed), 1.0)

    def compute_williams_factor(self, columns: np.ndarray) -> float:
        """Return Williams's approximation of the likelihood-ratio statistic's null mean, divided by its df."""
        marginal_columns = self.get_marginal_term_columns(columns)
        marginal_bias = self._compute_williams_bias(marginal_columns) if len(marginal_columns) else 0
        bias = self._compute_williams_bias(np.append(marginal_columns, columns)) - marginal_bias
        return 1 + bias / (len(columns) * self.layout.n_logits)

    def _compute_williams_bias(self, columns: np.ndarray) -> float:
        """Return E[G²] - df ≈ (n Σ 1/rᵢ - 1)(n Σ 1/cⱼ - 1) / 6n for a two-way table with margins r and c.

        Σ 1/rᵢ equals the sum of squared leverages, which generalizes it to any design.
        """
        weights, design = self.problem.arrays.weights, self.problem.arrays.design[np.r_[0, columns]]
        counts = np.bincount(self.problem.arrays.y, weights)
        leverages = (invert_symmetric(compute_gram_matrix(design, weights)) @ design * design).sum(axis=0)
        total = counts.sum()
        return float((total * (weights @ leverages**2) - 1) * (total * (1 / counts).sum() - 1) / (6 * total))

    def _compute_supremum(self, problem: EstimationProblem, params: np.ndarray) -> float:
        """Maximize from `params`, moved if necessary to valid probabilities and away from the stationary SD of 0."""
        layout, initial_params = problem.layout, problem.layout.move_off_boundary(params)
        if self.specification.nonproportional:
            predictors = layout.compute_linear_predictors(params, problem.arrays.design)
            if problem.family.find_nonmonotonic_rows(predictors).any():
                initial_params[layout.fixed] = problem.compute_null_params()
        return compute_likelihood_supremum(problem, initial_params)

    @cached_property
    def _efficient_score_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The map from the fully non-proportional gradient to the contrasts' efficient scores, and their information.

        Both are adjusted for the null model's parameters, so the tests are valid at any consistent estimate of those.
        """
        problem, params = self._build_nonproportional_model(self.shared_columns)
        information = compute_expected_information(problem.family, problem.layout, problem.arrays, params)
        null_basis = np.eye(self.layout.n_fixed)[self.layout.index.ravel()]
        tested_indices = problem.layout.index[1:, self.shared_columns].ravel()
        slopes = information[tested_indices] @ null_basis @ invert_symmetric(null_basis.T @ information @ null_basis)
        score_map = np.eye(problem.layout.n_fixed)[tested_indices] - slopes @ null_basis.T
        return score_map, score_map @ information @ score_map.T

    def _compute_term_score_map(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Restrict `_efficient_score_map` to `columns`, with the marginal terms' contrasts as nuisance parameters."""
        index = np.arange(self.compute_df(self.shared_columns)).reshape(-1, len(self.shared_columns))
        tested = index[:, columns - self.layout.n_category_specific_columns].ravel()
        nuisance = index[:, self.get_marginal_term_columns(columns) - self.layout.n_category_specific_columns].ravel()
        score_map, information = self._efficient_score_map
        if not len(nuisance):
            return score_map[tested], information[tested][:, tested]
        slopes = information[tested][:, nuisance] @ invert_symmetric(information[nuisance][:, nuisance])
        adjusted_information = information[tested] - slopes @ information[nuisance]
        return score_map[tested] - slopes @ score_map[nuisance], adjusted_information[:, tested]

    @cached_property
    def _gradient(self) -> np.ndarray:
        problem, params = self._build_nonproportional_model(self.shared_columns)
        return LogLikelihood(problem.family, problem.layout, problem.arrays)(params, False).gradient

    def compute_score_test(self, columns: np.ndarray) -> HypothesisTestResult:
        """Return Rao's U'I⁻¹U, for efficient scores U with information I."""
        score_map, information = self._compute_term_score_map(columns)
        statistic = compute_quadratic_form(score_map @ self._gradient, information)
        return HypothesisTestResult(statistic, self.compute_df(columns))

    @cached_property
    def _cluster_scores(self) -> np.ndarray:
        problem, params = self._build_nonproportional_model(self.shared_columns)
        batches = iterate_cluster_contributions(problem, params)
        return np.vstack([contributions.scores[:, problem.layout.fixed] for contributions in batches])

    def compute_robust_score_test(self, columns: np.ndarray) -> HypothesisTestResult:
        """Divide the score statistic by its mean design effect (Rao and Scott's correction), bounded below by 1.

        Few clusters suffice to estimate that scalar, unlike a covariance matrix. Without the bound, an empty cell makes
        the clusters' scores nearly equal, and the test severely anti-conservative.
        """
        (score_map, information), test = self._compute_term_score_map(columns), self.compute_score_test(columns)
        if math.isnan(test.statistic):
            return test
        scores = self._cluster_scores @ score_map.T
        design_effect = float(np.vecdot(scores @ invert_symmetric(information), scores).sum()) / test.df
        return HypothesisTestResult(test.statistic / max(design_effect, 1.0), test.df)

    @cached_property
    def robust_fit(self) -> tuple[np.ndarray, CovarianceEstimate] | None:
        """The fully non-proportional fit; None if it has no estimate, or no cluster-robust covariance."""
        problem = self._build_nonproportional_model(self.shared_columns)[0].drop_random_effects()
        initial_fit, separation = fit_and_detect_separation(problem)
        if separation:
            return None
        try:
            problem, fit = finalize_fit(problem, initial_fit, self.layout.structure)
        except FitError:
            return None
        if not fit.converged:
            return None
        estimate = CovarianceEstimate(problem, fit.params, self.specification)
        return (fit.params, estimate) if estimate.unidentified_covariance is None else None

    def compute_robust_wald_test(self, columns: np.ndarray) -> HypothesisTestResult:
        """Test the slope contrasts of `robust_fit` with their cluster-robust covariance."""
        assert self.robust_fit is not None
        params, estimate = self.robust_fit
        contrasts = self._build_wald_contrasts(columns, estimate.model_covariance)
        contrasts = np.pad(contrasts, ((0, 0), (0, len(params) - contrasts.shape[1])))
        if estimate.has_degenerate_direction(contrasts):
            return HypothesisTestResult(math.nan, len(contrasts))
        values, covariance = contrasts @ params, contrasts @ estimate.covariance @ contrasts.T
        return compute_hotelling_test(values, covariance, estimate.n_participants, self.specification.small_sample)

    @cached_property
    def _binary_fits(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Brant's (1990) separate models of Y > j: their coefficients and joint covariance. None under separation."""
        arrays, family = self.problem.arrays, MultinomialLogitFamily(2)
        layout, coefficients, risks = family.build_layout(len(arrays.design), 1), [], []
        for logit_index in range(self.layout.n_logits):
            binary_arrays = replace(arrays, y=(arrays.y > logit_index).astype(np.intp))
            problem = EstimationProblem(family, layout, binary_arrays, has_intercept=True)
            fit, separation = fit_and_detect_separation(problem)
            if separation or not fit.converged:
                return None
            coefficients.append(fit.params)
            predictors = layout.compute_linear_predictors(fit.params, arrays.design, arrays.offset)
            risks.append(family.compute_probabilities(predictors)[1])

        @cache
        def compute_score_covariance(j: int, k: int) -> np.ndarray:
            # Sorting each row's two risks keeps the covariance positive semidefinite where the fitted curves cross.
            lower, upper = np.minimum(risks[j], risks[k]), np.maximum(risks[j], risks[k])
            return compute_gram_matrix(arrays.design, arrays.weights * lower * (1 - upper))

        inverses = [invert_symmetric(compute_score_covariance(j, j)) for j in range(len(risks))]
        blocks = [
            [left @ compute_score_covariance(*sorted((j, k))) @ right for k, right in enumerate(inverses)]
            for j, left in enumerate(inverses)
        ]
        return np.concatenate(coefficients), np.vstack([np.hstack(row) for row in blocks])

    def compute_brant_test(self, columns: np.ndarray) -> HypothesisTestResult:
        """Test that the separate binary models have equal slopes."""
        if self._binary_fits is None:
            return HypothesisTestResult(math.nan, self.compute_df(columns))
        coefficients, covariance = self._binary_fits
        contrasts = self._build_wald_contrasts(columns, covariance)
        statistic = compute_quadratic_form(contrasts @ coefficients, contrasts @ covariance @ contrasts.T)
        return HypothesisTestResult(statistic, len(contrasts))
