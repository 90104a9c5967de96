"""Laplace's approximation to the marginal likelihood, for any number of random-effect terms."""

import math
from typing import NamedTuple

import numpy as np

from skpas._core.families import Family
from skpas._core.likelihood import ModelArrays
from skpas._core.linalg import map_eigenvalues
from skpas._core.mixed.fixed_contributions import build_active_design
from skpas._core.mixed.sparse_cholesky import SparseCholesky
from skpas._core.mixed.sparsity_pattern import SparsityPattern
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.parameters import MAX_FEASIBLE_SD, ParameterLayout

_MAX_MODE_ITER = 200
_EXACT_MODE_TOLERANCE = 1e-11
_MIN_MODE_TOLERANCE = 1e-8
_MAX_MODE_TOLERANCE = 0.03
_MODE_FORCING_TERM = 0.03
_MIN_INVERTIBLE_SD = 1e-5
_BOUNDARY_PROBE_SD = 1e-3


class LaplaceState(NamedTuple):
    """The approximation at one parameter vector. Rows are in the last axis, and derivatives include the weights.

    Attributes
    ----------
    modes : ndarray of shape (n_random,)
        The conditional modes of the standard normal random effects u.
    loadings : ndarray of shape (n_effects, n_rows)
        The vectors ``v_i = L.T @ z_i``.
    active_eta, curvatures : ndarray of shape (n_active, n_rows)
        The active predictors, and the derivatives of `-shift_scores` in them.
    log_p, shift_scores : ndarray of shape (n_rows,)
        The unweighted log P(y), and the derivative of the log-likelihood in a shift of all predictors.
    predictor_scores : ndarray of shape (n_active, n_rows)
        The total derivative of `value` in the active predictors.
    loading_scores : ndarray of shape (n_effects, n_rows)
        The total derivative of `value` in `loadings`.
    """

    value: float
    modes: np.ndarray
    cholesky: SparseCholesky
    loadings: np.ndarray
    active_eta: np.ndarray
    curvatures: np.ndarray
    log_p: np.ndarray
    shift_scores: np.ndarray
    predictor_scores: np.ndarray
    loading_scores: np.ndarray


class LaplaceObjective:
    """Laplace's approximation with its exact gradient and a cheap approximate information, for BFGS.

    The random effects shift every linear predictor of row i by ``v_i @ u``. With s_i and -w_i the first and second
    derivatives of its weighted log-likelihood l_i in that shift, at the mode u::

        value = sum_i l_i - u @ u / 2 - log det(H) / 2,    H = I + sum_i w_i * v_i @ v_i.T

    The mode depends on the parameters through the log determinant only. That dependence takes one adjoint solve::

        a = -H⁻¹ @ sum_i h_i * (d w_i / d shift) * v_i / 2,    h_i = v_i @ H⁻¹ @ v_i
        d value / d eta_i = d l_i / d eta_i - h_i / 2 * d w_i / d eta_i + (v_i @ a) * d s_i / d eta_i
        d value / d v_i = sum(d value / d eta_i) * u + s_i * a - w_i * H⁻¹ @ v_i
    """

    def __init__(self, family: Family, layout: ParameterLayout, arrays: ModelArrays) -> None:
        self.family, self.layout, self.arrays = family, layout, arrays
        self.pattern = SparsityPattern(layout.structure, arrays.group_codes)
        self.effects = layout.structure.standardize_effects(arrays.effect_designs, len(arrays))
        self.design, self.offset = build_active_design(family, layout, arrays)
        self.response = family.encode_response(arrays.y)
        self.warm_modes = np.zeros(self.pattern.n_random)

    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        if (state := self.compute_state(params, is_exact=False)) is None:
            return INFEASIBLE
        information = self.approximate_information(params, state) if with_information else None
        return ObjectiveEvaluation(state.value, self.compute_gradient(state), information)

    def compute_state(self, params: np.ndarray, is_exact: bool = True) -> LaplaceState | None:
        """Find the modes by damped Newton steps from the previous modes. Return None if `params` is infeasible.

        Unless `is_exact`, the tolerance is proportional to the first step, so it tightens as a solver converges.
        """
        family, pattern, layout, weights = self.family, self.pattern, self.layout, self.arrays.weights
        if not layout.get_max_sd(params) < MAX_FEASIBLE_SD:
            return None
        effect_indices, flat_indices = pattern.effect_indices, pattern.effect_indices.ravel()
        loadings = layout.structure.build_factor(params[layout.covariance]).T.dot(self.effects)
        weighted_loadings = loadings * weights
        pair_products = weighted_loadings.take(pattern.pairs[0], axis=0) * loadings.take(pattern.pairs[1], axis=0)
        active_eta = params[layout.fixed].dot(self.design.reshape(layout.n_fixed, -1)).reshape(self.offset.shape)
        modes, tolerance = self.warm_modes, _EXACT_MODE_TOLERANCE
        active_eta += self.offset
        active_eta += _sum_products(loadings, modes.take(effect_indices))
        for iteration in range(_MAX_MODE_ITER):
            shift_scores, curvatures, moments = family.compute_shift_derivatives(active_eta, self.response)
            shift_curvatures = _sum_rows(curvatures)
            entries = np.bincount(pattern.pair_entries, (pair_products * shift_curvatures).ravel(), pattern.n_entries)
            cholesky = SparseCholesky(pattern, entries)
            mode_gradient = np.bincount(flat_indices, (weighted_loadings * shift_scores).ravel()) - modes
            step = cholesky.solve(mode_gradient.copy())
            shifts = _sum_products(loadings, step.take(effect_indices))
            step_length = float(np.abs(shifts).max()) * family.quadrature_scale_factor
            if not (iteration or is_exact):
                tolerance = max(min(_MODE_FORCING_TERM * step_length, _MAX_MODE_TOLERANCE), _MIN_MODE_TOLERANCE)
            if not step_length > tolerance:
                break
            # Damping a step of d logits to log(1 + 2 d) prevents overshoot in the tails of the logistic function.
            if (damping := math.log1p(2 * step_length) / step_length) < 1:
                step, shifts = damping * step, damping * shifts
            modes = modes + step
            active_eta += shifts
        log_p, scores, _ = family.compute_derivatives(active_eta, self.response, False)
        value = log_p.dot(weights) - (modes.dot(modes) + np.log(cholesky.get_pivots()).sum()) / 2
        if not (math.isfinite(value) and step_length <= tolerance):
            return None

        row_inverses = cholesky.compute_selected_inverse().take(pattern.entry_indices)
        inverse_loadings = _sum_products(row_inverses, loadings[:, None])
        determinant_scores = family.compute_curvature_gradient(curvatures, moments)
        determinant_scores *= _sum_products(loadings, inverse_loadings) / -2
        determinant_gradient = np.bincount(flat_indices, (weighted_loadings * _sum_rows(determinant_scores)).ravel())
        # The last Newton step enters the value and the scores to first order, without another factorization.
        value += step.dot(mode_gradient / 2 + determinant_gradient)
        self.warm_modes = modes = modes + step
        row_adjoints = cholesky.solve(determinant_gradient).take(effect_indices)
        curvatures, shift_scores = curvatures * weights, (shift_scores - shift_curvatures * shifts) * weights
        scores += determinant_scores
        scores *= weights
        scores -= curvatures * (shifts + _sum_products(loadings, row_adjoints))
        loading_scores = modes.take(effect_indices) * _sum_rows(scores)
        loading_scores += row_adjoints * shift_scores - inverse_loadings * _sum_rows(curvatures)
        return LaplaceState(
            float(value), modes, cholesky, loadings, active_eta, curvatures, log_p, shift_scores, scores, loading_scores
        )

    def compute_gradient(self, state: LaplaceState) -> np.ndarray:
        """Return the gradient, ``(n_parameters,)``."""
        fixed_gradient = self.design.reshape(self.layout.n_fixed, -1).dot(state.predictor_scores.ravel())
        factor_gradient = self.effects.dot(state.loading_scores.T)
        return np.concatenate([fixed_gradient, factor_gradient[self.layout.structure.factor_indices]])

    def compute_covariance_gradients(self, params: np.ndarray, state: LaplaceState) -> list[np.ndarray]:
        """Return the gradient G in each block of ``L @ L.T``, from ``d value / d L = 2 G @ L``. L must be regular."""
        structure, factor_gradient = self.layout.structure, self.effects.dot(state.loading_scores.T)
        inverse_factor = np.linalg.inv(structure.build_factor(params[self.layout.covariance]))
        gradients = [
            factor_gradient[block, block].dot(inverse_factor[block, block]) for block in structure.covariance_blocks
        ]
        return [(gradient + gradient.T) / 4 for gradient in gradients]

    def sum_by_effect(self, state: LaplaceState, columns: np.ndarray) -> np.ndarray:
        """Return ``sum_i columns[:, i] * v_i``, of shape ``(len(columns), n_random)``."""
        indices = self.pattern.effect_indices.ravel()
        return np.array([np.bincount(indices, (state.loadings * column).ravel()) for column in columns])

    def approximate_information(self, params: np.ndarray, state: LaplaceState) -> np.ndarray:
        """Return the average information of the working Gaussian model, which is positive semidefinite.

        For the marginal covariance V of the working response and its residual r, theta_j enters like a fixed effect
        with the design column ``(d V / d theta_j) @ V⁻¹ @ r / sqrt(2)``. The curvature of ``L @ L.T`` adds ``|2 G|``
        for each column of L, which is the whole information of a column at 0.
        """
        layout, structure, effect_indices = self.layout, self.layout.structure, self.pattern.effect_indices
        if (is_singular := np.abs(params[layout.sd_indices]) < _MIN_INVERTIBLE_SD).any():
            params = params.copy()
            params[layout.sd_indices[is_singular]] = _BOUNDARY_PROBE_SD
            state = self.compute_state(params) or state
        (rows, columns), fixed, covariance = structure.factor_indices, layout.fixed, layout.covariance
        effect_scores = np.bincount(effect_indices.ravel(), (self.effects * state.shift_scores).ravel())
        working_design = self.effects[rows] * state.modes.take(effect_indices)[columns]
        working_design += state.loadings[columns] * effect_scores.take(effect_indices)[rows]
        working_design *= math.sqrt(0.5)
        weighted_design = np.empty((layout.n_parameters, len(self.arrays)))
        np.einsum("pjn,jn->pn", self.design, state.curvatures, out=weighted_design[fixed])
        weighted_design[covariance] = working_design * _sum_rows(state.curvatures)
        negative_hessian = self.family.compute_derivatives(state.active_eta, self.response, True)[2]
        assert negative_hessian is not None
        hessian_times_design = np.einsum("jkn,pkn->pjn", negative_hessian * self.arrays.weights, self.design)
        information = np.empty((layout.n_parameters, layout.n_parameters))
        flat_shape = layout.n_fixed, -1
        information[fixed, fixed] = hessian_times_design.reshape(flat_shape) @ self.design.reshape(flat_shape).T
        information[:, covariance] = weighted_design @ working_design.T
        information[covariance, fixed] = information[fixed, covariance].T
        cross_information = self.sum_by_effect(state, weighted_design)
        information -= state.cholesky.solve(cross_information.copy()) @ cross_information.T
        curvature = np.zeros((structure.n_effects, structure.n_effects))
        for block, gradient in zip(
            structure.covariance_blocks, self.compute_covariance_gradients(params, state), strict=True
        ):
            curvature[block, block] = 2 * map_eigenvalues(gradient, np.abs)
        information[covariance, covariance] += curvature[rows[:, None], rows] * (columns[:, None] == columns)
        return information


def _sum_rows(array: np.ndarray) -> np.ndarray:
    """Return ``array.sum(axis=0)``, with less overhead for one or two rows."""
    return array[0] if len(array) == 1 else array[0] + array[1] if len(array) == 2 else array.sum(axis=0)


def _sum_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return ``(first * second).sum(axis=0)``, without a temporary array."""
    return first[0] * second[0] if len(first) == 1 else np.einsum("k...,k...->...", first, second)
