"""Maximization of Laplace's approximation over covariance matrices that may be singular."""

import math
from functools import partial

import numpy as np

from skpas._core.linalg import compute_gram_root
from skpas._core.mixed.laplace import LaplaceObjective
from skpas._core.parameters import ParameterLayout
from skpas._core.problem import DIVERGENT_SD, EstimationProblem
from skpas._core.solvers.newton import OptimizerResult, maximize_objective

_TOLERANCE_FACTOR = 1000
_MAX_BFGS_ITER = 25
_MAX_RESTARTS = 3
_MIN_NONZERO_SD = 3e-3
_SADDLE_PROBE_SD = 0.03
_RESTART_SD = 0.3


@np.errstate(all="ignore")
def maximize_laplace_likelihood(problem: EstimationProblem, start: np.ndarray) -> OptimizerResult:
    """Maximize the objective, restarting from saddle points.

    In the result each covariance factor has a nonnegative diagonal, and the columns beyond its rank are exactly 0.
    """
    layout, likelihood = problem.layout, LaplaceObjective(problem.family, problem.layout, problem.arrays)
    solution = _maximize_locally(problem, likelihood, start, problem.max_iter)
    for _ in range(_MAX_RESTARTS):
        if not solution.converged or (restart := _find_saddle_exit(likelihood, solution.params)) is None:
            break
        candidate = _maximize_locally(problem, likelihood, restart, problem.max_iter - solution.n_iter)
        if not candidate.value > solution.value + 1e-7:
            break
        solution = candidate._replace(n_iter=solution.n_iter + candidate.n_iter)
    roots = [vectors * (sds * (sds >= _MIN_NONZERO_SD)) for vectors, sds in _decompose_blocks(layout, solution.params)]
    return solution._replace(params=_replace_covariance(layout, solution.params, roots))


def _maximize_locally(
    problem: EstimationProblem, likelihood: LaplaceObjective, start: np.ndarray, max_iter: int
) -> OptimizerResult:
    """Run BFGS from the approximate information and, if that fails, Newton's method with the accurate information."""

    def has_sd_diverged(params: np.ndarray) -> bool:
        return problem.layout.get_max_sd(params) > DIVERGENT_SD

    maximize = partial(
        maximize_objective, tol=_TOLERANCE_FACTOR * problem.scaled_tolerance, should_stop=has_sd_diverged
    )
    objective = problem.add_penalties(likelihood)
    solution = maximize(objective, start, max_iter=min(max_iter, _MAX_BFGS_ITER), bfgs_step_threshold=math.inf)
    is_final = solution.converged or solution.n_iter >= max_iter or has_sd_diverged(solution.params)
    if is_final or not math.isfinite(solution.value):
        return solution
    objective = problem.add_penalties(problem.build_likelihood())
    resumed = maximize(objective, solution.params, max_iter=max_iter - solution.n_iter, bfgs_step_threshold=0.1)
    return resumed._replace(n_iter=solution.n_iter + resumed.n_iter)


def _find_saddle_exit(likelihood: LaplaceObjective, params: np.ndarray) -> np.ndarray | None:
    """Return a new starting value if the likelihood increases with the variance in a direction that has almost none.

    The gradient in the factor L vanishes at a zero column, so the test uses the gradient G in ``L @ L.T``, which at a
    maximum is negative semidefinite on the null space of L.
    """
    layout, blocks = likelihood.layout, _decompose_blocks(likelihood.layout, params)
    if all(sds[-1] >= _SADDLE_PROBE_SD for _, sds in blocks):
        return None
    probe = _replace_covariance(
        layout, params, [vectors * np.maximum(sds, _SADDLE_PROBE_SD) for vectors, sds in blocks]
    )
    if (state := likelihood.compute_state(probe, is_exact=False)) is None:
        return None
    roots, is_saddle = [], False
    for (vectors, sds), gradient in zip(blocks, likelihood.compute_covariance_gradients(probe, state), strict=True):
        null_space = vectors[:, sds < _SADDLE_PROBE_SD]
        is_saddle |= bool(null_space.size and np.linalg.eigvalsh(null_space.T @ gradient @ null_space)[-1] > 0)
        roots.append(vectors * np.maximum(sds, _RESTART_SD))
    return _replace_covariance(layout, params, roots) if is_saddle else None


def _decompose_blocks(layout: ParameterLayout, params: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the principal axes, as columns, and the decreasing SDs along them, of each block of the covariance."""
    factor = layout.structure.build_factor(params[layout.covariance])
    blocks = [factor[block, block] for block in layout.structure.covariance_blocks]
    return [(np.ones((1, 1)), np.abs(block[0])) if len(block) == 1 else np.linalg.svd(block)[:2] for block in blocks]


def _replace_covariance(layout: ParameterLayout, params: np.ndarray, roots: list[np.ndarray]) -> np.ndarray:
    """Return `params` with the triangular factor of ``root @ root.T`` in each block. Trailing zero columns stay 0."""
    structure = layout.structure
    factor = np.zeros((structure.n_effects, structure.n_effects))
    for block, root in zip(structure.covariance_blocks, roots, strict=True):
        factor[block, block] = np.abs(root) if len(root) == 1 else compute_gram_root(root).T
    return layout.join_params(params[layout.fixed], factor[structure.factor_indices])
