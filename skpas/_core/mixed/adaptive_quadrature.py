"""The marginal likelihood of a model with one random intercept, by adaptive Gauss-Hermite quadrature."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from skpas._core.families import Family, MultinomialLogitFamily
from skpas._core.likelihood import ModelArrays
from skpas._core.mixed.gauss_hermite import make_gauss_hermite_rule
from skpas._core.mixed.group_batches import GroupBatch, compute_log_odds_loading, iterate_group_batches
from skpas._core.mixed.marginal_likelihood import GroupContributions
from skpas._core.mixed.node_posterior import NodePosterior
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.parameters import MAX_FEASIBLE_SD, ParameterLayout

_MAX_MODE_ITER = 100


class AdaptiveQuadratureLikelihood:
    """The `MarginalLikelihood` ``sum_g log ∫ prod_i P(y_i | eta_i + sd * loading @ z) ** w_i φ(z) dz``.

    The nodes of group g are centered on its conditional mode, and scaled by the conditional precision there. They are
    held constant in differentiation, so the SD is the coefficient of one more design column, ``loading @ z``.

    If `n_information_nodes` is given, a call's information is approximated with that smaller rule.
    """

    def __init__(
        self,
        family: Family,
        layout: ParameterLayout,
        arrays: ModelArrays,
        n_nodes: int,
        cache_batches: bool = True,
        n_information_nodes: int | None = None,
    ) -> None:
        self.layout, self.n_nodes, self.n_information_nodes = layout, n_nodes, n_information_nodes or n_nodes
        loading = compute_log_odds_loading(family)
        self.loading, self.n_dimensions = np.concatenate([0 * loading[:1], loading]), loading.shape[1]
        self.baseline_family = _make_baseline_family(len(self.loading))
        batches = iterate_group_batches(family, layout, arrays, n_nodes**self.n_dimensions)
        self.batches = list(batches) if cache_batches else batches
        self.cached_modes: dict[int, np.ndarray] = {}  # Warm starts, in logits, by the first group of each batch.

    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        if not abs(self.layout.get_intercept_sd(params)) < MAX_FEASIBLE_SD:
            return INFEASIBLE
        value, gradient, information = 0.0, np.zeros(len(params)), np.zeros((len(params), len(params)))
        for batch in self.batches:
            contributions = self._integrate_batch(batch, params, self.n_information_nodes if with_information else 0)
            value += contributions.values.sum()
            gradient += contributions.scores.sum(axis=0)
            information += contributions.informations.sum(axis=0)
        if not math.isfinite(value + information.sum()):
            return INFEASIBLE
        return ObjectiveEvaluation(float(value), gradient, information if with_information else None)

    def iterate_group_contributions(self, params: np.ndarray) -> Iterator[GroupContributions]:
        return (self._integrate_batch(batch, params, self.n_nodes) for batch in self.batches)

    def _find_batch_modes(
        self, batch: GroupBatch, log_odds: np.ndarray, sd: float, tol: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Run Newton's method until no step exceeds `tol` logits. Return None if `log_odds` is not finite.

        Return the modes, ``(n_dimensions, n_groups)``, and the precisions, ``(n_groups, n_dimensions, n_dimensions)``
        or, in one dimension, ``(n_groups,)``.
        """
        loading, n_dimensions, cache_key = sd * self.loading[1:], self.n_dimensions, batch.group_indices[0]
        is_cached = cache_key in self.cached_modes and abs(sd) > 0.05
        modes = self.cached_modes[cache_key] / sd if is_cached else np.zeros((n_dimensions, len(batch.group_indices)))
        eta, response = (np.ascontiguousarray(array.swapaxes(0, 1)) for array in (log_odds, batch.response))
        loading_products = (loading[:, None, :, None] * loading[:, None]).reshape(len(loading) ** 2, -1)
        for _ in range(_MAX_MODE_ITER):
            shifted_eta = eta + loading.dot(modes)[..., None]
            log_p, score, negative_hessian = self.baseline_family.compute_derivatives(shifted_eta, response, True)
            assert negative_hessian is not None
            gradient = loading.T.dot(np.vecdot(score, batch.weights)) - modes
            curvature = (
                np.vecdot(negative_hessian, batch.weights).reshape(len(loading_products), -1).T.dot(loading_products)
            )
            if n_dimensions == 1:
                precision = 1 + curvature[:, 0]
                step = gradient / precision
            else:
                precision = np.eye(n_dimensions) + curvature.reshape(-1, n_dimensions, n_dimensions)
                step = np.linalg.solve(precision, gradient.T[..., None])[..., 0].T
            # Damping a step of d logits to log(1 + d) prevents overshoot in the tails of the logistic function.
            step_length = abs(sd) * np.sqrt((step * step).sum(axis=0)) + 1e-300
            modes = modes + step * (np.log1p(step_length) / step_length)
            if not (max_step_length := step_length.max()) > tol:
                break
        if not (math.isfinite(max_step_length) and math.isfinite(log_p.sum())):
            return None
        self.cached_modes[cache_key] = modes * sd
        return modes, precision

    def _compute_node_transform(
        self, batch: GroupBatch, log_odds: np.ndarray, sd: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the modes, ``(n_groups, n_dimensions, 1)``, and triangular roots of the conditional covariances.

        The roots are NaN if `log_odds` is not finite.
        """
        if not sd or (solution := self._find_batch_modes(batch, log_odds, sd, tol=0.1)) is None:
            factors = np.tile(np.eye(self.n_dimensions) * (np.nan if sd else 1), (len(log_odds), 1, 1))
            return np.zeros((len(log_odds), self.n_dimensions, 1)), factors
        modes, precision = solution
        if self.n_dimensions == 1:
            return modes.T[..., None], precision[:, None, None] ** -0.5
        return modes.T[..., None], np.linalg.cholesky(np.linalg.inv(precision))

    def _integrate_batch(self, batch: GroupBatch, params: np.ndarray, n_information_nodes: int) -> GroupContributions:
        """Return a batch's contributions. If `n_information_nodes` is 0, `informations` has no rows."""
        sd, fixed_params, size = self.layout.get_intercept_sd(params), params[self.layout.fixed], len(params)
        log_odds = batch.compute_log_odds(fixed_params)
        modes, factors = self._compute_node_transform(batch, log_odds, sd)
        log_determinants = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)

        def apply_rule(n_nodes: int) -> tuple[np.ndarray, NodePosterior]:
            points, log_weights = _make_unweighted_rule(n_nodes, self.n_dimensions)
            nodes = (factors.reshape(-1, self.n_dimensions).dot(points)).reshape(len(modes), *points.shape) + modes
            log_weights = log_weights + log_determinants - np.einsum("gdp,gdp->gp", nodes, nodes) / 2
            sd_design = self.loading * nodes if self.n_dimensions == 1 else self.loading @ nodes
            return nodes, NodePosterior(batch, log_odds, sd, sd_design, log_weights)

        nodes, posterior = apply_rule(self.n_nodes)
        informations = np.empty((0, size, size))
        if n_information_nodes:
            source = posterior if n_information_nodes == self.n_nodes else apply_rule(n_information_nodes)[1]
            informations = source.compute_informations()
        values, scores = posterior.values, posterior.scores
        if batch.gap_design is not None and batch.gap_weights is not None:
            # log(1 - exp(-gap)) has the derivatives r and -r * (1 + r), where r = 1 / (exp(gap) - 1).
            ratios, fixed = 1 / np.expm1(_compute_gaps(batch, fixed_params)), self.layout.fixed
            values -= np.vecdot(np.log1p(ratios), batch.gap_weights)
            weighted_design = batch.gap_design.swapaxes(1, 2) * (batch.gap_weights * ratios)[:, None]
            scores[:, fixed] += weighted_design.sum(axis=2)
            if n_information_nodes:
                informations[:, fixed, fixed] += (weighted_design * (1 + ratios)[:, None]) @ batch.gap_design
        return GroupContributions(
            batch.group_indices, values, scores, informations, nodes.swapaxes(0, 1), posterior.weights
        )


def _compute_gaps(batch: GroupBatch, fixed_params: np.ndarray) -> np.ndarray:
    """Return the gaps between cumulative logits, ``(n_groups, group_size)``, at most 700; 1 where there is none."""
    assert batch.gap_design is not None
    assert batch.gap_weights is not None
    return np.where(batch.gap_weights, np.minimum(batch.gap_design @ fixed_params, 700), 1)


_make_baseline_family = cache(MultinomialLogitFamily)


@lru_cache(maxsize=64)
def _make_unweighted_rule(n_nodes: int, n_dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss-Hermite points, and their log weights divided by the kernel of the normal density."""
    points, log_weights = make_gauss_hermite_rule(n_nodes, n_dimensions)
    return points, log_weights + (points**2).sum(axis=0) / 2
