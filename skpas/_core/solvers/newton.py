"""Newton's method with a backtracking line search, and BFGS updates where the Hessian is expensive or inexact."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skpas._core.linalg import invert_symmetric
from skpas._core.objective import INFEASIBLE, Objective, ObjectiveEvaluation

_MAX_STALLED_STEPS = 3
_MAX_LINE_SEARCH_STEPS = 24
_MIN_DIVERGENT_RATE = 0.45  # Under separation the ratio of successive decrements tends to exp(-1 / 2).


class OptimizerResult(NamedTuple):
    """The final iterate and objective value, with the last Newton step and the inverse information that gave it.

    `remaining_decrement` is the Newton decrement of `step` if the solver stopped because that step is divergent.
    """

    params: np.ndarray
    value: float
    converged: bool
    n_iter: int
    step: np.ndarray
    inverse_information: np.ndarray
    remaining_decrement: float = 0.0


@np.errstate(all="ignore")
def maximize_objective(
    objective: Objective,
    start: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    bfgs_step_threshold: float = 0.0,
    restart_bfgs: bool = True,
    inverse: np.ndarray | None = None,
    should_stop: Callable[[np.ndarray], bool] | None = None,
    is_divergent: Callable[[np.ndarray], bool] | None = None,
) -> OptimizerResult:
    """Maximize `objective` by steps ``H⁻¹ g``, for gradient g and information H.

    The Newton decrement ``sqrt(g.T @ H⁻¹ @ g)`` is the length of a step in standard errors. Its product with the
    observed rate of convergence estimates the error that remains after the step.

    Parameters
    ----------
    objective : Objective
    start : ndarray of shape (n_parameters,)
        If it is infeasible, the result has the value ``-inf``.
    max_iter : int
    tol : float
        The remaining error, in standard errors, at which the solver has converged.
    bfgs_step_threshold : float
        Below this decrement H⁻¹ is updated by BFGS.
    restart_bfgs : bool
        Whether to recompute H⁻¹ when BFGS stalls. That loses the updates, so it does not suit a rough approximation H.
    inverse : ndarray of shape (n_parameters, n_parameters), optional
        An initial approximation of H⁻¹.
    should_stop : callable, optional
        Called with each iterate. A true result ends the iteration without convergence.
    is_divergent : callable, optional
        Like `should_stop`, but called with the next step, and only while convergence is slow.
    """
    params, step = start, np.zeros(len(start))
    current = objective(params, inverse is None)
    if not math.isfinite(current.value):
        return OptimizerResult(params, -math.inf, False, 0, step, np.empty((0, 0)))
    if inverse is None:
        inverse = _invert_information(objective, params, current)
    previous_decrement, n_iter, stalled_step_count = 0.0, 0, 0
    min_rate = 0.2 if bfgs_step_threshold else 0.0
    while n_iter < max_iter and not (should_stop and should_stop(params)):
        n_iter += 1
        step = inverse.dot(current.gradient)
        decrement = math.sqrt(abs(step.dot(current.gradient)))
        convergence_rate = min(1.0, max(decrement / previous_decrement, min_rate)) if previous_decrement else 1.0
        if decrement * convergence_rate <= tol:
            return OptimizerResult(params + step, current.value + decrement**2 / 2, True, n_iter, step, inverse)
        if is_divergent and n_iter > 2 and convergence_rate > _MIN_DIVERGENT_RATE and is_divergent(step):
            return OptimizerResult(params, current.value, False, n_iter, step, inverse, decrement)
        use_bfgs = decrement < bfgs_step_threshold
        # Under quadratic convergence the next iteration's error estimate is this product. The last can reuse H⁻¹.
        is_next_step_last = not bfgs_step_threshold and decrement * convergence_rate**4 < tol / 10
        with_information = not (use_bfgs or is_next_step_last)
        accepted_step, trial = _run_line_search(objective, params, current, step, decrement, with_information)
        is_full_step = accepted_step is step
        stalled_step_count += not is_full_step and trial.value - current.value < 1e-3 * min(decrement, 1) ** 2
        if trial is INFEASIBLE or stalled_step_count > _MAX_STALLED_STEPS:
            # Rounding or quadrature error exceeds the increase, or the iterate is on the boundary of the domain.
            return OptimizerResult(params, current.value, decrement <= max(1e-3, 30 * tol), n_iter, step, inverse)
        params = params + accepted_step
        # An old or updated H⁻¹ has stalled unless a full step at least halved the squared decrement.
        if with_information or (
            restart_bfgs and not (is_full_step and trial.gradient.dot(inverse).dot(trial.gradient) < 0.5 * decrement**2)
        ):
            inverse = _invert_information(objective, params, trial)
        if use_bfgs:
            inverse = update_inverse_hessian(inverse, accepted_step, current.gradient - trial.gradient)
        current, previous_decrement = trial, decrement if is_full_step else 0.0
    return OptimizerResult(params, current.value, False, n_iter, step, inverse)


def _invert_information(objective: Objective, params: np.ndarray, evaluation: ObjectiveEvaluation) -> np.ndarray:
    information = objective(params, True).information if evaluation.information is None else evaluation.information
    assert information is not None
    return invert_symmetric(information)


def _run_line_search(
    objective: Objective,
    params: np.ndarray,
    current: ObjectiveEvaluation,
    step: np.ndarray,
    decrement: float,
    with_information: bool,
) -> tuple[np.ndarray, ObjectiveEvaluation]:
    """Shorten `step` until the objective increases. Return it and the evaluation there, or `INFEASIBLE` on failure.

    Near the optimum, rounding and quadrature errors can exceed the true increase. A small decrease is therefore
    accepted if the trapezoidal rule on the gradients at both ends gives an increase.
    """
    max_decrease = min(decrement / 4, 0.1) + 1e-13 * abs(current.value)
    for attempt in range(_MAX_LINE_SEARCH_STEPS):
        trial = objective(params + step, with_information)
        increase = trial.value - current.value
        if -max_decrease < increase < math.inf and (increase > 0 or step.dot(current.gradient + trial.gradient) > 0):
            return step, trial
        step = step / (2 if attempt < 6 else 8)
    return step, INFEASIBLE


def update_inverse_hessian(inverse: np.ndarray, step: np.ndarray, gradient_decrease: np.ndarray) -> np.ndarray:
    """Return the BFGS update ``(I - s y' / s'y) B (I - y s' / s'y) + s s' / s'y``, or B itself unless ``s'y > 0``.

    B is `inverse`, s is `step` and y is `gradient_decrease`.
    """
    secant_product = step.dot(gradient_decrease)
    if not secant_product > 0:
        return inverse
    direction = inverse.dot(gradient_decrease) / secant_product
    half_update = ((1 + gradient_decrease.dot(direction)) / (2 * secant_product) * step - direction)[:, None] * step
    return inverse + half_update + half_update.T
