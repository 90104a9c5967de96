"""The steps of a fit: maximize without random effects, detect separation, penalize, add the random effects."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skpas._core.covariance_structure import CovarianceStructure
from skpas._core.problem import DIVERGENT_SD, MAX_SD, SD_ACCURACY_MARGIN, EstimationProblem
from skpas._core.separation import Separation, find_separation
from skpas._core.solvers.initialization import run_initial_iterations
from skpas._core.solvers.laplace_solver import maximize_laplace_likelihood
from skpas._core.solvers.mixed_initialization import compute_starting_params
from skpas._core.solvers.newton import OptimizerResult, maximize_objective
from skpas.exceptions import FitError

_MIN_NONZERO_SD = 1e-3
_SMALL_GROUP_WEIGHT = 4
_MAX_SMALL_GROUP_SD = 6.0


@dataclass(frozen=True)
class PointEstimate:
    """The maximizer, ``(n_parameters,)``, its penalized and unpenalized objective values, and convergence status."""

    params: np.ndarray
    objective_value: float
    log_likelihood: float
    converged: bool
    n_iter: int


def fit_and_detect_separation(problem: EstimationProblem) -> tuple[OptimizerResult, Separation | None]:
    """Maximize an objective without Firth's penalty or random effects, stopping early if the data are separated."""
    solution, has_maximum = run_initial_iterations(problem)
    if has_maximum:
        return solution, None
    if separation := find_separation(problem.family, problem.layout, problem.arrays, solution.step):
        return solution, separation
    if (max_iter := problem.max_iter - solution.n_iter) > 0:
        objective = problem.build_objective()
        resumed = maximize_objective(objective, solution.params, max_iter=max_iter, tol=problem.scaled_tolerance)
        solution = resumed._replace(n_iter=solution.n_iter + resumed.n_iter)
    return solution, None


def extrapolate_divergent_fit(solution: OptimizerResult, separation: Separation) -> np.ndarray | None:
    """Return a start for Firth's fit from an unpenalized fit that stopped early; None unless the empty cell is large.

    Along a single direction of separation, the squared Newton decrement is the expected count of the empty cell, and
    each step divides it by e. The penalty adds about 1/2 to the observed count, so both objectives have the same path
    while the expected count is above that. The start is where it reaches 1.
    """
    expected_count, directions = solution.remaining_decrement**2, separation.directions
    if directions.shape[1] > 1 or expected_count < 1:
        return None
    projected_step = directions.dot((solution.step * separation.scale).dot(directions)) / separation.scale
    return np.asarray(solution.params + solution.step + (math.log(expected_count) - 1) * projected_step)


def maximize_penalized_likelihood(problem: EstimationProblem, start: np.ndarray | None = None) -> OptimizerResult:
    """Maximize the likelihood with Firth's penalty and without random effects.

    That objective can have local maxima along a direction of separation, so the solver starts from the null model,
    unless it converges from `start`, the result of `extrapolate_divergent_fit`.
    """
    maximize = partial(
        maximize_objective,
        problem.build_objective(),
        max_iter=problem.max_iter,
        tol=problem.scaled_tolerance,
        bfgs_step_threshold=problem.bfgs_step_threshold,
    )
    if start is not None and (solution := maximize(start)).converged:
        return solution
    return maximize(problem.compute_null_params())


def finalize_fit(
    problem: EstimationProblem, solution: OptimizerResult, structure: CovarianceStructure
) -> tuple[EstimationProblem, PointEstimate]:
    """Return the final problem and its estimate, adding `structure` to the fixed-effects `solution`."""
    if structure.n_parameters:
        problem = replace(problem, layout=problem.layout.with_covariance(structure), n_nodes=1)
        if problem.uses_laplace:
            solution = _fit_random_effects(problem, solution)
        else:
            problem, solution = _fit_random_intercept(problem, solution)
    log_likelihood = solution.value
    if problem.firth or problem.alpha:
        with np.errstate(all="ignore"):
            log_likelihood = problem.build_likelihood()(solution.params, False).value
    return problem, PointEstimate(solution.params, solution.value, log_likelihood, solution.converged, solution.n_iter)


def _fit_random_effects(problem: EstimationProblem, fixed_solution: OptimizerResult) -> OptimizerResult:
    """Maximize Laplace's approximation to the marginal likelihood."""
    layout = problem.layout
    solution = maximize_laplace_likelihood(problem, compute_starting_params(problem, fixed_solution.params))
    _check_laplace_sds(problem, solution.params)
    if solution.converged and solution.value < fixed_solution.value or not solution.params[layout.covariance].any():
        return fixed_solution._replace(params=layout.join_params(fixed_solution.params), n_iter=solution.n_iter)
    return solution


def _check_laplace_sds(problem: EstimationProblem, params: np.ndarray) -> None:
    """Raise an error if a term's SD has diverged.

    With very small groups Laplace's approximation has a spurious maximum at an SD of 7 or more, where it overstates
    the likelihood of the groups whose scores agree. The limit for such a term is therefore below `MAX_SD`.
    """
    structure, arrays = problem.layout.structure, problem.arrays
    factor = np.abs(structure.build_factor(params[problem.layout.covariance]))
    if factor.max() <= _MAX_SMALL_GROUP_SD:
        return
    term_sds = [factor[effects].max() for effects in structure.effect_slices]
    for term_index in np.argsort(term_sds)[::-1].tolist():
        mean_group_weight = arrays.weights.sum() / np.count_nonzero(np.bincount(arrays.group_codes[term_index]))
        max_sd = _MAX_SMALL_GROUP_SD if mean_group_weight < _SMALL_GROUP_WEIGHT else MAX_SD
        if term_sds[term_index] > max_sd:
            raise FitError(
                f"An SD of random term {term_index + 1} exceeds {max_sd:g} logits, where Laplace's approximation is "
                "unreliable, because the scores of each of its groups are nearly constant given the predictors.",
                "unbounded_random_effect_sd",
                hint="Remove that term or its slopes, or keep one row for each of its groups.",
                term_index=term_index,
            )


def _fit_random_intercept(
    problem: EstimationProblem, fixed_solution: OptimizerResult
) -> tuple[EstimationProblem, OptimizerResult]:
    """Maximize the marginal likelihood, restarting with a finer approximation whenever the SD requires one."""
    layout, params = problem.layout, compute_starting_params(problem, fixed_solution.params)
    sd, n_iter = layout.get_max_sd(params), 0
    while (refined_problem := problem.refine_approximation(sd)) is not problem:
        problem = refined_problem
        solution = maximize_objective(
            problem.build_objective(),
            params,
            max_iter=problem.max_iter,
            tol=100 * problem.scaled_tolerance,
            bfgs_step_threshold=problem.bfgs_step_threshold,
            should_stop=partial(_is_sd_out_of_range, problem),
        )
        sd, n_iter = layout.get_max_sd(solution.params), n_iter + solution.n_iter
        params = layout.join_params(solution.params[layout.fixed], sd)
    if sd > MAX_SD:
        raise FitError(
            f"The SD of the random intercept exceeds {MAX_SD:g} logits, because the scores of each participant are "
            "nearly constant given the predictors.",
            "unbounded_random_effect_sd",
            hint="Keep one row for each participant, or use cluster= instead.",
            cli_hint="Keep one row for each participant, or use --cluster instead.",
        )
    if sd < _MIN_NONZERO_SD or math.isfinite(solution.value) and solution.value < fixed_solution.value:
        return problem, fixed_solution._replace(params=layout.join_params(fixed_solution.params, 0.0), n_iter=n_iter)
    return problem, solution._replace(params=params, n_iter=n_iter)


def _is_sd_out_of_range(problem: EstimationProblem, params: np.ndarray) -> bool:
    sd = problem.layout.get_max_sd(params)
    return sd > DIVERGENT_SD or problem.refine_approximation(sd / SD_ACCURACY_MARGIN) is not problem
