"""What inference needs from Laplace's approximation: accurate informations, cluster scores and conditional effects."""

from collections.abc import Callable, Iterator

import numpy as np

from skpas._core.likelihood import ModelArrays
from skpas._core.mixed.laplace import LaplaceObjective, LaplaceState
from skpas._core.mixed.marginal_likelihood import GroupContributions
from skpas._core.mixed.sparsity_pattern import find_parent_groups
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.parameters import ParameterLayout, generate_row_slices

_DIFFERENCE_STEP = 1e-5  # In standard errors.
_MAX_INFORMATION_ELEMENTS = 2**22


def find_shared_effects(layout: ParameterLayout, arrays: ModelArrays) -> np.ndarray:
    """Return a mask, ``(n_effects,)``, of the effects whose grouping is not nested in the clusters."""
    assert arrays.cluster_codes is not None
    is_shared = [find_parent_groups(codes, arrays.cluster_codes) is None for codes in arrays.group_codes]
    return np.repeat(is_shared, [len(term.transform) for term in layout.structure.terms])


class LaplaceLikelihood(LaplaceObjective):
    """The `MarginalLikelihood` by Laplace's approximation. Its information is a finite difference of exact gradients.

    Its independent groups are those of ``arrays.cluster_codes``. If a term is not nested in the clusters, as raters
    are not in participants, the clusters are independent only given that term's effects u. Their contributions are
    then conditional on ``u + K @ fixed``, where -K is the derivative of the mode of u in the fixed effects. That makes
    the scores efficient for u, and leaves the information ``K.T @ K`` of the prior of u to no cluster.
    """

    @np.errstate(all="ignore")
    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        if (state := self.compute_state(params)) is None:
            return INFEASIBLE
        information = None
        if with_information:
            information = self._compute_negative_jacobian(self.compute_gradient, params, state, np.arange(len(params)))
            if not np.isfinite(information).all():
                return INFEASIBLE
        return ObjectiveEvaluation(state.value, self.compute_gradient(state), information)

    @np.errstate(all="ignore")
    def compute_row_posteriors(self, params: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the normal approximation to the posterior of the effects u of `rows`; None if `params` is infeasible.

        The modes have shape ``(len(rows), n_effects)``, and the covariances ``(len(rows), n_effects, n_effects)``.
        """
        if (state := self.compute_state(params)) is None:
            return None
        covariances = state.cholesky.compute_selected_inverse()[self.pattern.entry_indices[..., rows]]
        return state.modes[self.pattern.effect_indices[:, rows]].T, covariances.T

    @np.errstate(all="ignore")
    def compute_shared_information(self, params: np.ndarray) -> np.ndarray:
        """Return the information, ``(n_parameters, n_parameters)``, from the terms not nested in the clusters."""
        information, fixed = np.zeros((len(params), len(params))), self.layout.fixed
        shared_indices = np.unique(self.pattern.effect_indices[find_shared_effects(self.layout, self.arrays)])
        sensitivities = self._compute_sensitivities(self._require_state(params))[:, shared_indices]
        information[fixed, fixed] = sensitivities @ sensitivities.T
        return information

    def iterate_group_contributions(self, params: np.ndarray) -> Iterator[GroupContributions]:
        layout, codes, is_shared = self.layout, self.arrays.cluster_codes, find_shared_effects(self.layout, self.arrays)
        assert codes is not None
        design, offset, params = self.design, self.offset, params.copy()
        if is_shared.any():
            state = self._require_state(params)
            indices, loadings = self.pattern.effect_indices[is_shared], state.loadings[is_shared]
            design_shift = (self._compute_sensitivities(state)[:, indices] * loadings).sum(axis=1)
            design = design - design_shift[:, None]
            offset = offset + params[layout.fixed] @ design_shift + (state.modes[indices] * loadings).sum(axis=0)
        is_free = np.concatenate([np.ones(layout.n_fixed, dtype=bool), ~is_shared[layout.structure.factor_indices[0]]])
        params[~is_free] = 0
        clusters, codes = np.unique(codes, return_inverse=True)
        for batch in generate_row_slices(len(clusters), max(1, _MAX_INFORMATION_ELEMENTS // len(params) ** 2)):
            rows = np.flatnonzero((codes >= batch.start) & (codes < batch.stop))
            conditional = LaplaceLikelihood(self.family, layout, self.arrays.take_rows(rows))
            conditional.design, conditional.offset = design.take(rows, axis=-1), offset.take(rows, axis=-1)
            terms = conditional._split_by_cluster(params, codes[rows] - batch.start, np.flatnonzero(is_free))
            yield GroupContributions(clusters[batch], *terms)

    @np.errstate(all="ignore")
    def _require_state(self, params: np.ndarray) -> LaplaceState:
        state = self.compute_state(params)
        assert state is not None, "params is outside the domain of the likelihood"
        return state

    def _compute_sensitivities(self, state: LaplaceState) -> np.ndarray:
        """Return minus the derivative of the modes in the fixed effects, ``(n_fixed, n_random)``."""
        return state.cholesky.solve(self.sum_by_effect(state, (self.design * state.curvatures).sum(axis=1)))

    @np.errstate(all="ignore")
    def _split_by_cluster(
        self, params: np.ndarray, codes: np.ndarray, free_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each cluster's value, score and information. Every term with a nonzero SD is nested in `codes`."""
        rows, columns = self.layout.structure.factor_indices

        def compute_cluster_scores(state: LaplaceState) -> np.ndarray:
            fixed_scores = np.einsum("pjn,jn->pn", self.design, state.predictor_scores)
            row_scores = [*fixed_scores, *(self.effects[rows] * state.loading_scores[columns])]
            return np.array([np.bincount(codes, scores) for scores in row_scores]).T

        state, effect_clusters = self._require_state(params), np.empty(self.pattern.n_random, dtype=np.intp)
        effect_clusters[self.pattern.effect_indices] = codes
        effect_terms = np.bincount(effect_clusters, state.modes**2 + np.log(state.cholesky.get_pivots())) / 2
        values = np.bincount(codes, state.log_p * self.arrays.weights)
        values = values - np.pad(effect_terms, (0, len(values) - len(effect_terms)))
        informations = self._compute_negative_jacobian(compute_cluster_scores, params, state, free_indices)
        return values, compute_cluster_scores(state), informations

    def _compute_negative_jacobian(
        self,
        compute_scores: Callable[[LaplaceState], np.ndarray],
        params: np.ndarray,
        state: LaplaceState,
        free_indices: np.ndarray,
    ) -> np.ndarray:
        """Return minus the Jacobian of scores, ``(..., n_parameters)``, by forward differences in `free_indices`.

        The directions are orthonormal in the approximate information, so the error does not depend on its conditioning.
        A mean square of the design is added to that metric, which bounds the steps in logits too. The result
        is NaN if a step leaves the domain.
        """
        metric, design = self.approximate_information(params, state), self.design.reshape(self.layout.n_fixed, -1)
        metric[self.layout.fixed, self.layout.fixed] += design @ design.T / len(self.arrays)
        metric[self.layout.covariance, self.layout.covariance] += np.eye(self.layout.n_covariance)
        metric = metric[free_indices[:, None], free_indices]
        scale = np.sqrt(np.where(metric.diagonal() > 0, metric.diagonal(), 1))
        eigenvalues, eigenvectors = np.linalg.eigh(metric / scale / scale[:, None])
        lengths = _DIFFERENCE_STEP / np.sqrt(np.maximum(eigenvalues, 1e-8))
        steps = np.zeros((len(free_indices), len(params)))
        steps[:, free_indices] = (eigenvectors * lengths).T / scale
        scores, differences = compute_scores(state), []
        for step in steps:
            self.warm_modes = state.modes
            shifted = self.compute_state(params + step)
            differences.append(scores - (np.nan if shifted is None else compute_scores(shifted)))
        jacobian = np.zeros((*scores.shape, len(params)))
        jacobian[..., free_indices] = np.stack(differences, axis=-1) @ ((eigenvectors / lengths).T * scale)
        return (jacobian + jacobian.swapaxes(-1, -2)) / 2
