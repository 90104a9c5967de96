"""The definition of an estimation problem, from which solvers and the profiler build their objectives."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from skpas._core.covariance_structure import NO_RANDOM_EFFECTS
from skpas._core.families import Family
from skpas._core.firth import FirthPenalty, has_exact_firth_hessian
from skpas._core.likelihood import LogLikelihood, ModelArrays
from skpas._core.mixed.adaptive_quadrature import AdaptiveQuadratureLikelihood
from skpas._core.mixed.gauss_hermite import select_coarse_node_count, select_node_count
from skpas._core.mixed.laplace import LaplaceObjective
from skpas._core.mixed.laplace_likelihood import LaplaceLikelihood
from skpas._core.mixed.marginal_likelihood import MarginalLikelihood
from skpas._core.objective import Objective
from skpas._core.parameters import ParameterLayout
from skpas._core.penalties import PenalizedObjective, RidgePenalty

MAX_SD = 10.0
"""The largest random-effect SD, in logits, that is accepted as an estimate."""
DIVERGENT_SD = 1.5 * MAX_SD
SD_ACCURACY_MARGIN = 1.3
"""An approximation that was chosen for one SD is still accepted at this multiple of it."""
_MIN_BFGS_MULTIPLICATIONS = 3e6
_MIN_BFGS_COST_RATIO = 12


@dataclass(frozen=True)
class EstimationProblem:
    """The data, model and settings that define ``log_likelihood(params) + sum of penalty(params[fixed])``.

    This class alone selects the implementations of `MarginalLikelihood` and of the penalties.

    Attributes
    ----------
    family, layout, arrays
        The model and its data. The model has random effects if the layout has covariance parameters.
    has_intercept : bool
        Whether the first design column is the intercept.
    alpha : float
        The strength of the ridge penalty.
    firth : bool
        Whether to add Firth's penalty.
    n_nodes : int
        The number of quadrature nodes for each dimension of the random effect.
    max_iter, tol
        The iteration limit, and the tolerance in logits.
    integration : {"auto", "laplace"}
        "auto" is adaptive quadrature for a single random intercept, and otherwise Laplace's approximation.
    """

    family: Family
    layout: ParameterLayout
    arrays: ModelArrays
    has_intercept: bool
    alpha: float = 0.0
    firth: bool = False
    n_nodes: int = 1
    max_iter: int = 200
    tol: float = 1e-8
    integration: Literal["auto", "laplace"] = "auto"

    @property
    def has_random_effects(self) -> bool:
        return self.layout.n_covariance > 0

    @property
    def uses_laplace(self) -> bool:
        is_quadrature_possible = self.integration == "auto" and self.layout.structure.is_single_intercept
        return self.has_random_effects and not is_quadrature_possible

    @property
    def mean_offset(self) -> float:
        offset = self.arrays.offset
        return 0.0 if offset is None else float(np.average(offset, weights=self.arrays.weights))

    def drop_random_effects(self) -> Self:
        """Return the problem with only the fixed effects."""
        return replace(self, layout=self.layout.with_covariance(NO_RANDOM_EFFECTS), n_nodes=1)

    def refine_approximation(self, sd: float) -> Self:
        """Return a problem whose marginal likelihood is accurate at `sd`: this same object, if it already is."""
        n_nodes = 1 if self.uses_laplace else select_node_count(self.family, sd)
        return replace(self, n_nodes=n_nodes) if n_nodes > self.n_nodes else self

    def build_marginal_likelihood(self, cache_batches: bool = True) -> MarginalLikelihood:
        """Return the likelihood by group. Without `cache_batches` it needs less memory, and can be evaluated once."""
        if self.uses_laplace:
            return LaplaceLikelihood(self.family, self.layout, self.arrays)
        return AdaptiveQuadratureLikelihood(self.family, self.layout, self.arrays, self.n_nodes, cache_batches)

    def build_likelihood(self) -> Objective:
        """Return the unpenalized log-likelihood, with any random effects integrated out."""
        if self.has_random_effects:
            return self.build_marginal_likelihood()
        return LogLikelihood(self.family, self.layout, self.arrays)

    def build_penalties(self) -> list[Objective]:
        """Return the functions of the fixed effects that are added to the log-likelihood."""
        penalties: list[Objective] = []
        if self.alpha:
            penalties.append(RidgePenalty(self.family, self.layout, self.alpha, self.has_intercept))
        if self.firth:
            penalties.append(FirthPenalty(self.family, self.layout, self.arrays))
        return penalties

    def build_objective(self) -> Objective:
        """Return the log-likelihood plus its penalties, for solvers: its information may be approximate."""
        if self.uses_laplace:
            return self.add_penalties(LaplaceObjective(self.family, self.layout, self.arrays))
        return self.add_penalties(self.build_likelihood())

    def build_two_level_objectives(self) -> tuple[Objective, Objective] | None:
        """Return the objective by a coarse rule, and the accurate one with the coarse rule's information.

        Return None unless the quadrature has several dimensions, where the coarse rule is many times cheaper.
        """
        if (n_nodes := select_coarse_node_count(self.family, self.n_nodes)) == self.n_nodes:
            return None
        likelihood = AdaptiveQuadratureLikelihood(
            self.family, self.layout, self.arrays, self.n_nodes, n_information_nodes=n_nodes
        )
        return replace(self, n_nodes=n_nodes).build_objective(), self.add_penalties(likelihood)

    def add_penalties(self, objective: Objective) -> Objective:
        for penalty in self.build_penalties():
            objective = PenalizedObjective(objective, penalty, self.layout)
        return objective

    def compute_null_params(self) -> np.ndarray:
        """Return the maximum-likelihood fixed effects, ``(n_fixed,)``, of the model without predictors.

        If the offset varies they are only starting values: the maximum for an offset that is constant at its mean.
        """
        params = np.zeros(self.layout.n_fixed)
        if self.has_intercept:
            counts = np.bincount(self.arrays.y, self.arrays.weights, self.family.n_categories)
            params[self.layout.thresholds] = self.family.compute_null_intercepts(counts) - self.mean_offset
        return params

    @property
    def scaled_tolerance(self) -> float:
        """`tol` converted from logits to standard errors."""
        return self.tol * min(math.sqrt(self.arrays.weights.sum()), 1000)

    @property
    def is_hessian_expensive(self) -> bool:
        """Whether the Hessian costs so much more than the gradient that BFGS is faster than Newton's method."""
        cost = self.layout.information_cost
        is_large = not self.has_random_effects and cost * len(self.arrays) > _MIN_BFGS_MULTIPLICATIONS
        return is_large and cost > _MIN_BFGS_COST_RATIO * self.layout.index.size

    @property
    def bfgs_step_threshold(self) -> float:
        """The Newton decrement below which BFGS updates are used. Near the optimum they correct an inexact Hessian."""
        if self.uses_laplace:
            return math.inf
        if self.firth and not has_exact_firth_hessian(self.layout, len(self.arrays)):
            return 0.1
        return math.inf if self.is_hessian_expensive else 0.0
