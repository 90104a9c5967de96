"""Venzon and Moolgavkar's method, which solves for a profile confidence limit without following the profile."""

import math

import numpy as np

from skpas._core.linalg import compute_cholesky, invert_from_cholesky
from skpas._core.objective import Objective
from skpas._core.solvers.newton import update_inverse_hessian

_MAX_ITER = 14
_MAX_BACKTRACKS = 4
_MAX_STEP = 3.0  # In standard errors.
# The error of the limit is cubic in the last step with an exact Hessian, and otherwise quadratic.
_EXACT_HESSIAN_TOLERANCE = 1e-2
_INEXACT_HESSIAN_TOLERANCE = 1e-3


def solve_confidence_limit(
    objective: Objective,
    origin: np.ndarray,
    step: np.ndarray,
    contrast: np.ndarray,
    target_value: float,
    bfgs_step_threshold: float,
    tol: float | None = None,
) -> np.ndarray | None:
    """Maximize ``contrast @ params`` subject to ``objective(params) = target_value``. Return None on failure.

    Each step solves that problem for the quadratic model with value l, gradient g and information H::

        step = H⁻¹ (g + multiplier * contrast)
        multiplier² = (2 * (l - target_value) + g.T @ H⁻¹ @ g) / (contrast.T @ H⁻¹ @ contrast)

    `contrast` has a standard error of 1. The first iterate is ``origin + step``, where `origin` is feasible.
    A step is halved if it ends at an infeasible point, or where H is not positive definite in the other parameters,
    so that a saddle point is not accepted.
    `bfgs_step_threshold` is that of `maximize_objective`, and `tol` bounds the last step, in standard errors.
    """
    tolerance = tol or (_INEXACT_HESSIAN_TOLERANCE if bfgs_step_threshold else _EXACT_HESSIAN_TOLERANCE)
    params, step_length, backtrack_count = origin, math.inf, 0
    gradient, inverse = np.empty(0), np.empty((0, 0))
    for _ in range(_MAX_ITER):
        use_bfgs = step_length < min(bfgs_step_threshold, 1.0)
        trial = objective(params + step, not use_bfgs)
        factor = None
        if trial.information is not None and (factor := compute_cholesky(trial.information)) is None:
            # The profile may be convex here. Curvature that is added along the contrast does not move the solution.
            factor = compute_cholesky(trial.information + contrast[:, None] * contrast)
            tolerance = tol or _INEXACT_HESSIAN_TOLERANCE
        if not math.isfinite(trial.value) or factor is None and not use_bfgs:
            if (backtrack_count := backtrack_count + 1) > _MAX_BACKTRACKS:
                return None
            step = step / 2
            continue
        if factor is None:
            inverse = update_inverse_hessian(inverse, step, gradient - trial.gradient)
        else:
            inverse = invert_from_cholesky(factor)
        params, gradient = params + step, trial.gradient
        excess = 2 * (trial.value - target_value) + gradient.dot(inverse).dot(gradient)
        multiplier = math.sqrt(max(excess, 0.0) / contrast.dot(inverse).dot(contrast))
        residual = gradient + multiplier * contrast
        step = inverse.dot(residual)
        step_length = math.sqrt(abs(step.dot(residual)))
        if step_length < tolerance and excess > 0:
            return params + step
        if step_length > _MAX_STEP:
            step *= _MAX_STEP / step_length
    return None
