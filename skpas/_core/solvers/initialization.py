"""Starting values, and the initial iterations that usually make the linear program for separation unnecessary."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from skpas._core.aliasing import compute_gram_matrix
from skpas._core.likelihood import ModelArrays
from skpas._core.linalg import invert_symmetric
from skpas._core.problem import EstimationProblem
from skpas._core.separation import is_separating_step
from skpas._core.solvers.newton import OptimizerResult, maximize_objective

_MAX_NEWTON_ITER = 12
_MAX_BFGS_ITER = 36
_MAX_CONVERGED_LOGIT_STEP = 0.02
_SUBSAMPLE_STRIDES = (3, 5, 7, 11, 13)  # Primes, which are unlikely to match the period of a balanced design.
_MIN_SUBSAMPLE_ROWS = 4000
_MIN_SUBSAMPLE_ROWS_PER_PARAMETER = 60


def run_initial_iterations(problem: EstimationProblem) -> tuple[OptimizerResult, bool]:
    """Run a limited number of iterations. Return the result, and whether it shows that a finite maximum exists.

    Under separation every Newton step changes some linear predictor by about one logit, so convergence with a small
    last step shows that a maximum exists. So does a maximum on a full-rank subsample, or a ridge penalty.
    """
    maximize = partial(maximize_objective, problem.build_objective(), tol=problem.scaled_tolerance)
    if (subsample := select_subsample(problem)) is not None:
        warm_start, has_maximum = run_initial_iterations(replace(problem, arrays=subsample, tol=1e-4, max_iter=200))
        if has_maximum:
            start, inverse = warm_start.params, warm_start.inverse_information
            solution = maximize(start, max_iter=problem.max_iter, bfgs_step_threshold=math.inf, inverse=inverse)
            if math.isfinite(solution.value):
                return solution, True
    start, n_bfgs_iter, has_ridge = problem.compute_null_params(), 0, bool(problem.alpha)
    if problem.is_hessian_expensive:
        max_iter = min(problem.max_iter, _MAX_BFGS_ITER)
        inverse = _invert_null_information(problem)
        solution = maximize(start, max_iter=max_iter, bfgs_step_threshold=math.inf, inverse=inverse)
        if has_ridge and solution.converged or solution.n_iter == problem.max_iter:
            return solution, has_ridge
        start, n_bfgs_iter = solution.params, solution.n_iter - 1
    max_iter = problem.max_iter - n_bfgs_iter
    if has_ridge:
        solution, has_maximum = maximize(start, max_iter=max_iter), True
    else:
        is_divergent = partial(is_separating_step, problem.family, problem.layout, problem.arrays)
        solution = maximize(start, max_iter=min(max_iter, _MAX_NEWTON_ITER), is_divergent=is_divergent)
        logit_step = problem.layout.compute_linear_predictors(solution.step, problem.arrays.design)
        has_maximum = solution.converged and bool(np.abs(logit_step).max() < _MAX_CONVERGED_LOGIT_STEP)
    return solution._replace(n_iter=n_bfgs_iter + solution.n_iter), has_maximum


def select_subsample(problem: EstimationProblem) -> ModelArrays | None:
    """Return every k-th row, rescaled to the total weight; None if too small, rank-deficient or missing a category."""
    arrays = problem.arrays
    max_stride = len(arrays) // max(_MIN_SUBSAMPLE_ROWS, _MIN_SUBSAMPLE_ROWS_PER_PARAMETER * problem.layout.n_fixed)
    if not (strides := [stride for stride in _SUBSAMPLE_STRIDES if stride <= max_stride]):
        return None
    subsample = arrays.select_rows(slice(None, None, max(strides)))
    if not (_is_full_rank(subsample) and np.bincount(subsample.y, minlength=problem.family.n_categories).all()):
        return None
    return replace(subsample, weights=subsample.weights * (arrays.weights.sum() / subsample.weights.sum()))


def _is_full_rank(arrays: ModelArrays) -> bool:
    gram = compute_gram_matrix(arrays.design, arrays.weights)
    norms = np.sqrt(gram.diagonal())
    return bool(norms.all() and np.linalg.eigvalsh(gram / norms / norms[:, None])[0] > 1e-9)


def _invert_null_information(problem: EstimationProblem) -> np.ndarray:
    """Return the inverse information, ``(n_fixed, n_fixed)``, at the null model.

    At the mean offset all observations have the same W there, so a root of the Gram matrix can replace the design.
    """
    layout, params = problem.layout, problem.compute_null_params()
    eigenvalues, eigenvectors = np.linalg.eigh(compute_gram_matrix(problem.arrays.design, problem.arrays.weights))
    expected = problem.family.compute_expected_information(params[layout.thresholds, None] + problem.mean_offset)
    gram_root = eigenvectors * np.sqrt(np.abs(eigenvalues))
    information = layout.compute_information(expected.repeat(len(eigenvalues), axis=2), gram_root)
    for penalty in problem.build_penalties():
        information += penalty(params, True).information
    return invert_symmetric(information)
