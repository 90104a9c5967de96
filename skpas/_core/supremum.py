"""The supremum of the unpenalized log-likelihood, which exists even if a maximum does not."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from skpas._core.likelihood import LogLikelihood
from skpas._core.penalties import PenalizedObjective
from skpas._core.problem import EstimationProblem
from skpas._core.solvers.newton import maximize_objective

_BARRIER_WEIGHTS = (1e1, 1e0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)


@np.errstate(all="ignore")
def compute_likelihood_supremum(problem: EstimationProblem, start: np.ndarray) -> float:
    """Return the supremum of the unpenalized log-likelihood over valid probabilities; NaN on failure.

    Under separation, or if the unconstrained cumulative probabilities are not monotonic, the supremum is on the
    boundary. A log-barrier method approaches it: each category of each observation gets a pseudo-count that tends to 0.
    """
    problem = replace(problem, firth=False, alpha=0.0)
    family, layout, arrays, likelihood = problem.family, problem.layout, problem.arrays, problem.build_objective()

    def is_nonmonotonic(params: np.ndarray) -> bool:
        return bool(family.find_nonmonotonic_rows(layout.compute_linear_predictors(params, arrays.design)).any())

    threshold = problem.bfgs_step_threshold
    maximize = partial(maximize_objective, bfgs_step_threshold=threshold, restart_bfgs=not problem.uses_laplace)
    solution = maximize(likelihood, start, max_iter=40, tol=1e-4, should_stop=is_nonmonotonic)
    if solution.converged and not is_nonmonotonic(solution.params):
        return solution.value
    threshold = threshold if problem.uses_laplace else 0.0  # Newton's method, wherever the Hessian is exact.
    rows, y = np.divmod(np.arange(len(arrays) * family.n_categories), family.n_categories)
    pseudo_arrays, params = replace(arrays.select_rows(rows), y=y), start
    for total_weight in _BARRIER_WEIGHTS:
        barrier = LogLikelihood(family, layout, replace(pseudo_arrays, weights=np.full(len(y), total_weight / len(y))))
        objective, tol = PenalizedObjective(likelihood, barrier, layout), math.sqrt(total_weight) / 30
        solution = maximize(objective, params, max_iter=100, tol=tol, bfgs_step_threshold=threshold)
        params = solution.params - solution.step if solution.converged else solution.params
    return likelihood(params, False).value if solution.converged else math.nan
