"""The proximal Newton method, for a likelihood with an elastic-net penalty."""

import math
from dataclasses import replace

import numpy as np

from skpas._core.families import MultinomialLogitFamily
from skpas._core.linalg import invert_symmetric
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.problem import EstimationProblem
from skpas._core.solvers.initialization import select_subsample
from skpas._core.solvers.newton import OptimizerResult, update_inverse_hessian

_DAMPING = 1e-10  # Relative to the diagonal. It makes the Hessian of aliased columns invertible.
_MAX_LINE_SEARCH_STEPS = 30


class ElasticNetObjective:
    """The log-likelihood minus ``alpha * (l1_ratio * ||z||₁ + (1 - l1_ratio) / 2 * ||z||²)``, over the slopes z.

    The value includes the L1 term. The gradient and information are those of the smooth part.

    The coordinates are the parameters, except for baseline logits of three or more categories. There, as in
    scikit-learn, the reference category has slopes too, which are appended and subtracted from the others, so that
    predictions do not depend on the reference.

    Attributes
    ----------
    basis : ndarray of shape (n_fixed, n_coordinates)
        ``params = basis @ coordinates``.
    l1_weights, l2_weights : ndarray of shape (n_coordinates,)
    """

    def __init__(self, problem: EstimationProblem, l1_ratio: float) -> None:
        family, layout = problem.family, problem.layout
        self.objective, slope_indices = replace(problem, alpha=0.0).build_objective(), layout.index
        slope_indices = slope_indices[:, int(problem.has_intercept) :]
        is_baseline = isinstance(family, MultinomialLogitFamily) and not family.adjacent and family.n_logits > 1
        n_reference_slopes = slope_indices.shape[1] * is_baseline
        self.basis = np.eye(layout.n_fixed, layout.n_fixed + n_reference_slopes)
        self.basis[slope_indices[:, :n_reference_slopes], layout.n_fixed + np.arange(n_reference_slopes)] = -1
        strengths = np.zeros(self.basis.shape[1])
        strengths[slope_indices] = strengths[layout.n_fixed :] = problem.alpha
        self.l1_weights, self.l2_weights = l1_ratio * strengths, (1 - l1_ratio) * strengths
        self.is_overparameterized = bool(n_reference_slopes)

    def __call__(self, coordinates: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        evaluation = self.objective(self.basis.dot(coordinates), with_information)
        if evaluation is INFEASIBLE:
            return INFEASIBLE
        value, gradient, information = evaluation
        if self.is_overparameterized:
            gradient = gradient.dot(self.basis)
            information = None if information is None else self.basis.T.dot(information).dot(self.basis)
        if information is not None:
            information.flat[:: len(information) + 1] += self.l2_weights
        shrinkage = self.l2_weights * coordinates
        value -= shrinkage.dot(coordinates) / 2 + self.l1_weights.dot(np.abs(coordinates))
        return ObjectiveEvaluation(value, gradient - shrinkage, information)


@np.errstate(all="ignore")
def maximize_elastic_net(problem: EstimationProblem, l1_ratio: float) -> OptimizerResult:
    """Maximize the likelihood of a problem without random effects, under the elastic net. Zeros are exact."""
    objective, result, _ = _maximize_coordinates(problem, l1_ratio)
    return result._replace(params=objective.basis.dot(result.params))


def _maximize_coordinates(
    problem: EstimationProblem, l1_ratio: float
) -> tuple[ElasticNetObjective, OptimizerResult, np.ndarray]:
    """Repeatedly maximize the quadratic model of the smooth part plus the L1 term. Also return the last Hessian.

    A large problem starts from the solution and Hessian of a subsample. Where the Hessian is expensive or inexact, it
    gets secant updates, and is recomputed only if a step fails to shorten the next one.
    """
    objective = ElasticNetObjective(problem, l1_ratio)
    coordinates, hessian, current = np.zeros(len(objective.l1_weights)), None, INFEASIBLE
    use_updates = bool(problem.bfgs_step_threshold)
    if (subsample := select_subsample(problem)) is not None:
        _, warm_start, hessian = _maximize_coordinates(replace(problem, arrays=subsample, tol=1e-4), l1_ratio)
        if (current := objective(warm_start.params, False)) is not INFEASIBLE:
            coordinates, use_updates = warm_start.params, True
    if current is INFEASIBLE:
        coordinates[problem.layout.fixed] = problem.compute_null_params()
        current = objective(coordinates, True)
        hessian = current.information
    assert hessian is not None
    previous_decrement, converged, n_iter, step = math.inf, False, 0, np.zeros(len(coordinates))
    while n_iter < problem.max_iter and not converged:
        n_iter += 1
        target = solve_l1_quadratic(hessian, current.gradient, coordinates, objective.l1_weights)
        step = target - coordinates
        decrement = math.sqrt(abs(step.dot(hessian).dot(step)))
        rate = min(1.0, max(decrement / previous_decrement, 0.2 * use_updates)) if n_iter > 1 else 1.0
        if converged := decrement * rate <= problem.scaled_tolerance:
            coordinates = target
            break
        with_information = not use_updates or decrement > 0.7 * previous_decrement
        for _ in range(_MAX_LINE_SEARCH_STEPS):
            trial = objective(coordinates + step, with_information)
            if trial.value >= current.value - 1e-13 * abs(current.value):
                break
            step = step / 2
        else:
            converged = decrement <= 1e-3
            break
        hessian = hessian if trial.information is None else trial.information
        if use_updates:  # Exchanging the vectors of the inverse's BFGS update gives the DFP update of the Hessian.
            hessian = update_inverse_hessian(hessian, current.gradient - trial.gradient, step)
        coordinates, current, previous_decrement = coordinates + step, trial, decrement
    return objective, OptimizerResult(coordinates, current.value, converged, n_iter, step, np.empty((0, 0))), hessian


def solve_l1_quadratic(
    hessian: np.ndarray, gradient: np.ndarray, center: np.ndarray, l1_weights: np.ndarray
) -> np.ndarray:
    """Return the x that maximizes ``gradient @ d - d @ hessian @ d / 2 - l1_weights @ |x|``, where ``d = x - center``.

    This is an active-set method. With the signs of x fixed, the maximizer solves a linear system. Coordinates that
    change sign leave the active set, and zero coordinates whose gradient exceeds their weight enter it.
    """
    hessian = hessian + np.diag(_DAMPING * hessian.diagonal() + 1e-100)
    linear_term, is_free, x = gradient + hessian.dot(center), l1_weights == 0, center

    def compute_value(point: np.ndarray) -> float:
        return point.dot(linear_term - hessian.dot(point) / 2) - l1_weights.dot(np.abs(point))

    is_face_optimal = False
    for _ in range(10 * len(x) + 10):
        residual = linear_term - hessian.dot(x)
        is_entering = (x == 0) & (np.abs(residual) > l1_weights * (1 + 1e-9)) & ~is_free
        if is_face_optimal and not is_entering.any():
            break
        signs = np.sign(np.where(is_entering, residual, x))
        is_face_optimal = False
        while not is_face_optimal:
            active = ((signs != 0) | is_free).nonzero()[0]
            target = x.copy()
            face_gradient = linear_term - hessian.dot(x) - l1_weights * signs
            target[active] += invert_symmetric(hessian[active][:, active]).dot(face_gradient[active])
            is_leaving = (target * signs < 0) & ~is_free
            if is_face_optimal := not is_leaving.any():
                x = target
            elif compute_value(projected := np.where(is_leaving, 0, target)) > compute_value(x):
                x, signs[is_leaving] = projected, 0
            else:  # Move only as far as the first change of sign, which cannot decrease the value.
                fractions = np.divide(x, x - target, out=np.full(len(x), np.inf), where=is_leaving)
                is_leaving = fractions == fractions.min()
                x, signs[is_leaving] = np.where(is_leaving, 0, x + fractions.min() * (target - x)), 0
    return x
