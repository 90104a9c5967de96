"""The covariance matrix of the parameters, and small-sample corrections for few participants."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from skpas._core.likelihood import compute_expected_information
from skpas._core.linalg import compute_cholesky, invert_symmetric
from skpas._core.mixed.marginal_likelihood import GroupContributions
from skpas._core.problem import EstimationProblem
from skpas._core.sandwich import (
    SandwichType,
    compute_cluster_influence,
    compute_mean_design_effect,
    compute_shared_information,
    iterate_cluster_contributions,
)
from skpas._core.separation import find_separation
from skpas._model.specification import ModelSpecification
from skpas._model.strata import Stratum, build_strata

_MAX_RETAINED_ELEMENTS = 2**20
_MIN_DESIGN_EFFECT = 1e-6
_RIDGE = 1e-11  # Times the model's covariance. It keeps every robust variance positive, so that it can be rescaled.


class HypothesisDecomposition(NamedTuple):
    """A basis of a hypothesis' robust part, the sum of the other dimensions' variance factors, and the residual df."""

    robust_contrasts: np.ndarray
    factor_sum: float
    df: float


class CovarianceEstimate:
    """The model-based and cluster-robust covariances of `params`. It keeps no reference to `problem`.

    For G participants and b between-participant dimensions, the variance of a contrast and its df are:

    =======================  ========================================  =====================
    model                    with `small_sample`                       without
    =======================  ========================================  =====================
    `cluster`                (G - 1) / G times CR3, G - 1              G / (G - 1) times CR0
    random effects, within   CR2, G - b                                model-based
    random effects, between  G / (G - b) times model-based, G - b      model-based
    =======================  ========================================  =====================

    The last rule also applies to a grouping such as sites or raters, with its own G and b. An effect with a random
    slope by such a grouping has the model-based variance, with G - b df. A contrast in several `strata` has the largest
    of their factors and the smallest of their df.

    With any random slope, CR2 takes the covariance parameters as known, and the model-based variance that is due to
    their estimation is added. With few participants the leverages on a slope's SD and correlation are near 1, which
    would inflate CR2, and the model's own variance is biased upward by the boundary at an SD of 0.

    Attributes
    ----------
    model_covariance : ndarray of shape (n_parameters, n_parameters)
        The inverse of the unpenalized information, with zeros for a covariance parameter on the boundary.
    robust_covariance : ndarray of shape (n_parameters, n_parameters)
        ``influence.T @ influence``, plus `unidentified_covariance` and the model-based parts: `shared_covariance`, and
        any from the covariance parameters. It is `model_covariance` if no contrast is robust.
    influence : ndarray of shape (n_participants, n_parameters) or None
        The scaled influence function of each cluster.
    unidentified_covariance : ndarray of shape (n_parameters, n_parameters) or None
        `model_covariance` times `_extrapolate_design_effect`, restricted to the directions in which cluster scores
        carry no information: the separated ones, and those that a single cluster determines.
    shared_covariance : ndarray of shape (n_parameters, n_parameters) or None
        The part of `model_covariance` that is from random effects that are not nested in the clusters.
    strata : sequence of Stratum
        The contrasts that keep the model-based variance under `small_sample`.
    n_participants : int
        G, or 0 if the rows are independent.
    """

    influence: np.ndarray | None = None
    unidentified_covariance: np.ndarray | None = None
    _single_cluster_covariance: np.ndarray | None = None
    shared_covariance: np.ndarray | None = None
    strata: Sequence[Stratum] = ()
    _extrapolated_design_effect = 1.0

    @np.errstate(all="ignore")
    def __init__(
        self,
        problem: EstimationProblem,
        params: np.ndarray,
        specification: ModelSpecification,
        separated_directions: np.ndarray | None = None,
    ) -> None:
        self.specification, cluster_codes = specification, problem.arrays.cluster_codes
        self.n_participants = 0 if cluster_codes is None else int(np.count_nonzero(np.bincount(cluster_codes)))
        if specification.has_random_effects and specification.small_sample:
            self.strata = build_strata(problem, specification)
        elif not specification.is_clustered:
            information = _compute_information(problem, params, specification)
            self.robust_covariance = self.model_covariance = _invert_information(problem, params, information)
            return
        if separated_directions is None and problem.firth and specification.firth is True:
            separation = find_separation(problem.family, problem.drop_random_effects().layout, problem.arrays)
            separated_directions = separation.directions / separation.scale[:, None] if separation else None
        self._set_covariances(problem, params, separated_directions)

    @classmethod
    def from_state(cls, specification: ModelSpecification, state: dict[str, Any]) -> Self:
        """Return the estimate, without `influence`, from the attributes that Wald tables need, by name."""
        estimate = cls.__new__(cls)
        vars(estimate).update(state, specification=specification)
        return estimate

    def remove_data(self) -> Self:
        """Return a copy without `influence`, which has a row for each participant."""
        estimate = copy(self)
        estimate.influence = None
        return estimate

    @property
    def participant_stratum(self) -> Stratum | None:
        """The stratum between participants, which only a model with random effects and without `cluster` has."""
        name = self.specification.participant_name
        return next((stratum for stratum in self.strata if stratum.name == name and not stratum.is_slope), None)

    @property
    def df(self) -> float:
        """The participants' degrees of freedom: infinite for z, and NaN if there are too few participants."""
        if stratum := self.participant_stratum:
            return stratum.df
        if not (self.specification.is_clustered and self.specification.small_sample):
            return math.inf
        return float(self.n_participants - 1) or math.nan

    @property
    def has_cluster_covariance(self) -> bool:
        """Whether every contrast is robust, with no part from random effects that the clusters share."""
        return self.specification.is_clustered and not self.strata and self.shared_covariance is None

    @property
    def has_robust_covariance(self) -> bool:
        return self.specification.is_clustered or bool(self.strata)

    @property
    def covariance(self) -> np.ndarray:
        """The covariance that `compute_error_scales` rescales: robust under `cluster`, and otherwise model-based."""
        return self.robust_covariance if self.specification.is_clustered else self.model_covariance

    def _set_covariances(self, problem: EstimationProblem, params: np.ndarray, separated: np.ndarray | None) -> None:
        """Compute both covariances, in one pass over the clusters if their informations sum to H and are small."""
        batches, shared_information = None, compute_shared_information(problem, params)
        if shared_information is None and self.n_participants * len(params) ** 2 <= _MAX_RETAINED_ELEMENTS:
            batches = [GroupContributions(*batch[:4]) for batch in iterate_cluster_contributions(problem, params)]
            information = sum((batch.informations.sum(axis=0) for batch in batches), np.zeros(()))
        else:
            information = _compute_information(problem, params, self.specification)
        self.model_covariance = covariance = _invert_information(problem, params, information)
        shrinkage = 1 - 1 / max(self.n_participants, 2)
        factors: dict[SandwichType, float] = {"CR0": 1 / shrinkage, "CR2": 1.0, "CR3": shrinkage}
        sandwich_type: SandwichType = "CR3" if self.specification.small_sample else "CR0"
        sandwich_type = sandwich_type if self.specification.is_clustered else "CR2"
        if sandwich_type == "CR2" and not problem.layout.structure.is_intercept_only:
            covariance, fixed = np.zeros_like(covariance), problem.layout.fixed
            covariance[fixed, fixed] = invert_symmetric(information[fixed, fixed])
        influence, directions = compute_cluster_influence(problem, params, covariance, sandwich_type, batches)
        self.influence = influence = influence * math.sqrt(factors[sandwich_type])
        self.robust_covariance = influence.T @ influence + ((1 + _RIDGE) * self.model_covariance - covariance)
        if shared_information is not None and shared_information.any():
            self.shared_covariance = covariance @ shared_information @ covariance
            self.robust_covariance += self.shared_covariance
        if directions.size:
            self._single_cluster_covariance = _restrict_covariance(information, directions)
        if separated is not None:
            directions = np.hstack([directions, np.pad(separated, ((0, len(params) - len(separated)), (0, 0)))])
        if directions.size:
            restricted, robust = _restrict_covariance(information, directions), self.robust_covariance
            self._extrapolated_design_effect = _extrapolate_design_effect(problem, information, robust, restricted)
            self.unidentified_covariance = self._extrapolated_design_effect * restricted
            self.robust_covariance += self.unidentified_covariance

    def _find_strata(self, contrast_matrix: np.ndarray) -> list[tuple[Stratum, np.ndarray]]:
        return [(stratum, ~stratum.classifier.find_within_contrasts(contrast_matrix)) for stratum in self.strata]

    def find_robust_contrasts(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a mask of the contrasts whose variance is from `robust_covariance`."""
        is_robust = np.full(len(contrast_matrix), self.has_robust_covariance)
        for _, is_member in self._find_strata(contrast_matrix):
            is_robust &= ~is_member
        return is_robust

    def compute_model_factors(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return the factor on the model-based variance of each contrast. It is 1, and unused, for a robust one."""
        factors = np.ones(len(contrast_matrix))
        for stratum, is_member in self._find_strata(contrast_matrix):
            np.maximum(factors, stratum.variance_factor, out=factors, where=is_member)
        return factors

    @np.errstate(all="ignore")
    def compute_df(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return the degrees of freedom of each contrast's t statistic."""
        df = np.full(len(contrast_matrix), self.df)
        if len(self.strata) <= bool(self.participant_stratum):
            return df
        if self.shared_covariance is not None:
            variances = compute_variances(contrast_matrix, self.model_covariance)
            shared_variances = compute_variances(contrast_matrix, self.shared_covariance)
            df = self._combine_df(np.nan_to_num(shared_variances / variances))
        for stratum, is_member in self._find_strata(contrast_matrix):
            np.minimum(df, stratum.df, out=df, where=is_member)
        return df

    def _combine_df(self, shared_proportions: np.ndarray) -> np.ndarray:
        """Return Satterthwaite's df, at most `df`, of variances of which `shared_covariance` gives these proportions.

        That part has the smallest df of any grouping. It matters for means, such as thresholds and probabilities.
        """
        shared_df = min(np.nan_to_num(stratum.df, nan=1) for stratum in self.strata)
        return np.minimum(1 / ((1 - shared_proportions) ** 2 / self.df + shared_proportions**2 / shared_df), self.df)

    def decompose_hypothesis(self, contrast_matrix: np.ndarray) -> HypothesisDecomposition:
        """Assign each dimension of a hypothesis to the first stratum that has it. The rows must be independent."""
        remaining, factor_sum, df = contrast_matrix, 0.0, self.df
        if not self.has_robust_covariance:
            return HypothesisDecomposition(contrast_matrix[:0], len(contrast_matrix), df)
        if self.strata and self.shared_covariance is not None:
            proportion = compute_mean_design_effect(contrast_matrix, self.model_covariance, self.shared_covariance)
            df = float(self._combine_df(np.array(proportion)))
        for stratum in self.strata:
            if len(stratum.classifier.find_within_subspace(contrast_matrix)) == len(contrast_matrix):
                continue
            df = float(np.minimum(df, stratum.df))
            within = stratum.classifier.find_within_subspace(remaining) if len(remaining) else remaining
            remaining, factor_sum = within, factor_sum + (len(remaining) - len(within)) * stratum.variance_factor
        return HypothesisDecomposition(remaining, factor_sum, df)

    def find_robust_subspace(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a basis of the part of a hypothesis that is tested robustly. The rows must be independent."""
        padding = np.zeros((len(contrast_matrix), len(self.model_covariance) - contrast_matrix.shape[1]))
        return self.decompose_hypothesis(np.hstack([contrast_matrix, padding])).robust_contrasts

    def find_invalid_robust_errors(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a mask of the contrasts that have a component in an unidentified direction."""
        return self._find_components(contrast_matrix, self.unidentified_covariance)

    def find_single_cluster_contrasts(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a mask of the contrasts that are not estimable without one particular cluster."""
        return self._find_components(contrast_matrix, self._single_cluster_covariance)

    def find_degenerate_contrasts(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a mask of the contrasts on which no cluster has any influence, so that their robust variance is 0."""
        model_variances = compute_variances(contrast_matrix, self.model_covariance)
        return compute_variances(contrast_matrix, self.robust_covariance) < _MIN_DESIGN_EFFECT * model_variances

    def has_degenerate_direction(self, contrast_matrix: np.ndarray) -> bool:
        """Return whether some combination of the rows, which must be independent, is a degenerate contrast."""
        excess = contrast_matrix @ (self.robust_covariance - _MIN_DESIGN_EFFECT * self.model_covariance)
        return compute_cholesky(excess @ contrast_matrix.T) is None

    def _find_components(self, contrast_matrix: np.ndarray, restricted_covariance: np.ndarray | None) -> np.ndarray:
        if restricted_covariance is None:
            return np.zeros(len(contrast_matrix), dtype=bool)
        restricted_variances = compute_variances(contrast_matrix, restricted_covariance)
        return restricted_variances > 1e-8 * compute_variances(contrast_matrix, self.model_covariance)

    def compute_min_design_effect(self, contrast_matrix: np.ndarray) -> float:
        """Return 1 or, if a contrast depends on one cluster, whose score cannot estimate it, an extrapolated value."""
        return self._extrapolated_design_effect if self.find_single_cluster_contrasts(contrast_matrix).any() else 1.0

    def compute_error_scales(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return the factor on the standard error that `covariance` gives each row of `contrast_matrix`."""
        if not self.has_robust_covariance:
            return np.ones(len(contrast_matrix))
        variances = compute_robust_variances(contrast_matrix, self.robust_covariance, self.model_covariance)
        if self.strata:
            model_variances = compute_variances(contrast_matrix, self.model_covariance)
            model_variances *= self.compute_model_factors(contrast_matrix)
            variances = np.where(self.find_robust_contrasts(contrast_matrix), variances, model_variances)
        return compute_scales(variances, contrast_matrix, self.covariance)


def compute_variances(contrast_matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the diagonal of LVL', for a `contrast_matrix` L of shape ``(n_contrasts, n_parameters)``."""
    products = np.matmul(contrast_matrix, covariance, out=np.empty_like(contrast_matrix, float))  # In the layout of L.
    return np.maximum(np.einsum("ij,ij->i", products, contrast_matrix), 0)


def compute_robust_variances(contrast_matrix: np.ndarray, robust: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return the variances under the covariance `robust` or, where those are 0, under `model`.

    A robust variance is 0 if every cluster gives the same estimate, which few discrete scores can do by chance.
    """
    variances, model_variances = compute_variances(contrast_matrix, robust), compute_variances(contrast_matrix, model)
    return np.where(variances < _MIN_DESIGN_EFFECT * model_variances, model_variances, variances)


def compute_scales(variances: np.ndarray, contrast_matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the factors on the standard errors under `covariance` that give `variances`; 1 where an error is 0."""
    unscaled = compute_variances(contrast_matrix, covariance)
    return np.sqrt(np.divide(variances, unscaled, out=np.ones(len(variances)), where=unscaled > 0))


def _compute_information(
    problem: EstimationProblem, params: np.ndarray, specification: ModelSpecification
) -> np.ndarray:
    """Return the unpenalized information."""
    layout = problem.layout
    if specification.information == "expected" and not (specification.has_random_effects or specification.is_clustered):
        information = compute_expected_information(problem.family, layout, problem.arrays, params)
        if np.isfinite(information).all():  # It is undefined if any row has nonmonotonic cumulative probabilities.
            return information
    observed = problem.build_likelihood()(params, True).information
    assert observed is not None
    return observed


def _invert_information(problem: EstimationProblem, params: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Invert `information`, taking each zero column of the covariance factor, which is on the boundary, as known.

    All covariance parameters are taken as known if they make it indefinite, as they can at Firth's estimate. Replacing
    the negative eigenvalues instead would depend on the reference levels.
    """
    layout = problem.layout
    if not layout.n_covariance:
        return invert_symmetric(information)
    column_norms = np.abs(layout.structure.build_factor(params[layout.covariance])).sum(axis=0)
    free = layout.join_params(np.ones(layout.n_fixed), column_norms[layout.structure.factor_indices[1]]).nonzero()[0]
    if (problem.firth or problem.uses_laplace) and compute_cholesky(information[free[:, None], free]) is None:
        free = free[: layout.n_fixed]
    covariance = np.zeros_like(information)
    covariance[free[:, None], free] = invert_symmetric(information[free[:, None], free])
    return covariance


def _extrapolate_design_effect(
    problem: EstimationProblem, information: np.ndarray, robust: np.ndarray, restricted: np.ndarray
) -> float:
    """Return Kish's ``1 + (m - 1) ρ`` for the rows whose linear predictors vary under the covariance `restricted`.

    With cluster totals w of those rows, ``m = Σw² / Σw``. The correlation ρ solves the same equation for all rows and
    the design effect of the intercept's score, which is maximized over combinations of the logits.
    """
    layout, arrays = problem.layout, problem.arrays
    assert arrays.cluster_codes is not None
    rows = information[layout.thresholds]
    whitened = np.linalg.cholesky(invert_symmetric(rows[:, layout.thresholds])).T @ rows
    intercept_effect = np.linalg.eigvalsh(whitened @ robust @ whitened.T)[-1]
    variances = layout.compute_predictor_covariance(restricted[layout.fixed, layout.fixed], arrays.design).trace()
    masks = variances > 1e-8 * variances.max(), True
    totals = [np.bincount(arrays.cluster_codes, arrays.weights * mask) for mask in masks]
    size, overall_size = (weights @ weights / weights.sum() for weights in totals)
    if not (size > 1 and overall_size > 1):
        return 1.0
    return float(1 + (size - 1) * np.clip((intercept_effect - 1) / (overall_size - 1), 0, 1))


def _restrict_covariance(information: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return ``B (B'HB)⁺ B'``, for `directions` B and `information` H."""
    basis = directions / np.sqrt(abs(((information @ directions) * directions).sum(0)))
    return basis @ np.linalg.pinv(basis.T @ information @ basis, 1e-9, hermitian=True) @ basis.T
