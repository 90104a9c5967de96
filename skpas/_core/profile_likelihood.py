"""Constrained maximization: likelihood-ratio statistics and profile confidence limits."""

import math
from functools import cached_property

import numpy as np

from skpas._core.constrained_objective import ConstrainedObjective
from skpas._core.linalg import compute_cholesky, invert_symmetric, invert_triangular
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.parameters import MIN_START_SD
from skpas._core.problem import DIVERGENT_SD, MAX_SD, SD_ACCURACY_MARGIN, EstimationProblem
from skpas._core.solvers.confidence_limit import solve_confidence_limit
from skpas._core.solvers.newton import OptimizerResult, maximize_objective

_MAX_QUADRATIC_WALD = 50  # Above this Wald statistic, the quadratic approximation gives a poor starting value.
_MAX_WALD_DISCREPANCY = 0.2
_MIN_INTERIOR_SD_Z = 4  # An SD that is fewer standard errors from 0 may have another local maximum there.
_MIN_PROFILE_START_SD = 0.2
_MAX_RELATIVE_CORRECTION = 0.3
_TWO_LEVEL_TOLERANCE = 3e-2  # The last step, in standard errors. It leaves an error that is quadratic in it.
_COARSE_TOLERANCE = 1e-3
_TWO_LEVEL_BFGS_THRESHOLD = 0.3
_MAX_COARSE_ITER = 20
_MAX_COARSE_SD = 0.15  # Up to this SD the coarse rule is as accurate as the solvers.
_ROOT_TOLERANCE = 5e-3  # The error of sqrt(LR) before the last Newton step, which leaves about its square.


class LikelihoodProfiler:
    """Maximizes a fit's objective l, penalties included, subject to linear constraints.

    For contrasts C, the likelihood-ratio statistic at t is::

        LR(t) = 2 * (l(params) - max of l(theta) subject to C @ theta = t)

    `params`, of shape ``(n_parameters,)``, is the unconstrained maximizer.
    """

    @np.errstate(all="ignore")
    def __init__(self, problem: EstimationProblem, params: np.ndarray) -> None:
        self.problem, self.layout, self.params = problem, problem.layout, params
        self.objective, self.bfgs_threshold = problem.build_objective(), problem.bfgs_step_threshold
        self.two_level_objectives = problem.build_two_level_objectives()
        optimum = self.objective(params, True)
        assert optimum.information is not None
        self.maximum, self.covariance = optimum.value, invert_symmetric(optimum.information)
        self.information, self.standard_errors = optimum.information, np.sqrt(self.covariance.diagonal())

    @cached_property
    def _coarse_optimum(self) -> ObjectiveEvaluation:
        assert self.two_level_objectives is not None
        return self.two_level_objectives[0](self.params, False)

    def _evaluate_coarse_rule(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        """Return the coarse objective, plus a linear function that makes it tangent to l at the estimate."""
        assert self.two_level_objectives is not None
        if (evaluation := self.two_level_objectives[0](params, with_information)) is INFEASIBLE:
            return evaluation
        value, gradient, _ = self._coarse_optimum
        value = evaluation.value + self.maximum - value - gradient.dot(params - self.params)
        return ObjectiveEvaluation(value, evaluation.gradient - gradient, evaluation.information)

    def compute_likelihood_ratio(self, contrasts: np.ndarray) -> float:
        """Return LR(0) for linearly independent contrasts, ``(n_contrasts, n_parameters)``; NaN on failure."""
        return self.fit_null_model(contrasts)[0]

    def fit_null_model(self, contrasts: np.ndarray) -> tuple[float, np.ndarray]:
        """Return `compute_likelihood_ratio` and the parameters that maximize l subject to ``C @ theta = 0``."""
        if not len(contrasts):
            return 0.0, self.params
        layout, params, cross_covariance = self.layout, self.params, self.covariance @ contrasts.T
        projector = cross_covariance @ np.linalg.solve(contrasts @ cross_covariance, contrasts)
        null_params = layout.move_off_boundary(
            layout.join_params(self.problem.compute_null_params(), params[layout.covariance])
        )
        starts = [params - projector @ params, null_params - projector @ null_params]
        wald_statistic = contrasts @ params @ np.linalg.solve(contrasts @ cross_covariance, contrasts @ params)
        basis, is_near = self._compute_null_space(contrasts), wald_statistic <= _MAX_QUADRATIC_WALD
        sd_indices = layout.sd_indices
        is_interior = (np.abs(params[sd_indices]) > _MIN_INTERIOR_SD_Z * self.standard_errors[sd_indices]).all()
        if self.problem.firth and len(contrasts) == 1 and is_interior and not contrasts[0, layout.covariance].any():
            # Firth's objective can have local maxima, so this start is accepted only if the profile is near quadratic.
            solution, objective = self._maximize_constrained(starts[0], basis, tol=3e-4)
            statistic = max(0.0, 2 * (self.maximum - solution.value))
            is_quadratic = abs(statistic - wald_statistic) <= _MAX_WALD_DISCREPANCY * wald_statistic
            if solution.converged and objective.is_concave and is_quadratic:
                return statistic, solution.params
        if (self.problem.firth or not is_near) and not (contrasts @ null_params).any():
            starts.reverse()
        free_sds = [index for index in sd_indices if not contrasts[:, index].any()]
        solutions = []
        for start in starts:
            for index in free_sds:
                start[index] = max(abs(start[index]), MIN_START_SD)
            solution, objective = self._maximize_constrained(start, basis, tol=3e-4)
            solutions.append(solution)
            if solution.converged and objective.is_concave:  # Otherwise there may be a higher local maximum.
                break
        solution = max(solutions, key=lambda solution: (solution.converged, solution.value))
        if not solution.converged and len(contrasts) == 1 and layout.get_max_sd(solution.params) <= MAX_SD:
            solution = self._solve_by_continuation(contrasts[0], basis)
        statistic = 2 * (self.maximum - solution.value)
        # Laplace's approximation can have a spurious maximum at a large SD, which is higher than the estimate's.
        is_spurious = statistic < 0 and layout.get_max_sd(solution.params) > MAX_SD
        return max(0.0, statistic) if solution.converged and not is_spurious else math.nan, solution.params

    def compute_confidence_limits(self, contrast: np.ndarray, cutoff: float) -> tuple[float, float]:
        """Return the lower and upper solutions of ``LR(t) = cutoff``, for a contrast of shape ``(n_parameters,)``."""
        cross_covariance, limits = self.covariance.dot(contrast), []
        standard_error = np.sqrt(cross_covariance.dot(contrast))
        wald_step, correction = cross_covariance * (math.sqrt(cutoff) / standard_error), np.zeros(len(contrast))
        for sign in (-1, 1):
            params = self._solve_limit(contrast * (sign / standard_error), cutoff, sign * wald_step + correction)
            if params is None:
                limits.append(self._find_limit(contrast, self._compute_null_space(contrast[None]), cutoff, sign))
                continue
            limits.append(float(contrast.dot(params)))
            # To second order, both limits differ from the Wald limits by the same vector.
            difference = params - self.params - sign * wald_step
            if difference.dot(self.information).dot(difference) < _MAX_RELATIVE_CORRECTION**2 * cutoff:
                correction = difference
        return limits[0], limits[1]

    def _solve_limit(self, contrast: np.ndarray, cutoff: float, step: np.ndarray) -> np.ndarray | None:
        """Return the parameters at the upper limit, from ``params + step``; None if `_find_limit` must search."""
        if self._may_be_saddle_point(self.params):
            return None
        objective, bfgs_threshold, tol = self.objective, self.bfgs_threshold, None
        target_value = self.maximum - cutoff / 2
        if self.two_level_objectives:
            coarse_objective, fine_objective = self.two_level_objectives
            params = solve_confidence_limit(
                self._evaluate_coarse_rule,
                self.params,
                step,
                contrast,
                target_value,
                bfgs_threshold,
                _TWO_LEVEL_TOLERANCE,
            )
            if params is not None:
                objective = coarse_objective if self._is_coarse_rule_accurate(params) else fine_objective
                step = params - self.params
                bfgs_threshold, tol = _TWO_LEVEL_BFGS_THRESHOLD, _TWO_LEVEL_TOLERANCE
        params = solve_confidence_limit(objective, self.params, step, contrast, target_value, bfgs_threshold, tol)
        if params is None or self.layout.get_max_sd(params) > DIVERGENT_SD or self._may_be_saddle_point(params):
            return None
        return params if contrast.dot(params - self.params) > 0 else None

    def _is_coarse_rule_accurate(self, params: np.ndarray) -> bool:
        return self.layout.get_max_sd(params) <= _MAX_COARSE_SD

    def _may_be_saddle_point(self, params: np.ndarray) -> bool:
        """Return whether an SD is near 0 under Laplace's approximation, whose information is never indefinite."""
        return self.problem.uses_laplace and bool(np.abs(params[self.layout.sd_indices]).min() < _MIN_PROFILE_START_SD)

    def compute_sd_limits(self, cutoff: float, sd_index: int = 0) -> tuple[float, float]:
        """Return the profile limits of the SD ``params[layout.sd_indices[sd_index]]``, which may be 0 and infinity."""
        problem, index = self.problem, self.layout.sd_indices[sd_index]
        sd, contrast = self.params[index], np.eye(len(self.params))[index]
        basis = self._compute_null_space(contrast[None])
        includes_zero = sd < 5 * self.standard_errors[index] and self.compute_likelihood_ratio(contrast[None]) <= cutoff
        lower = 0.0 if includes_zero else self._find_limit(contrast, basis, cutoff, -1, sd, max_first_step=0.7 * sd)
        upper = self._find_limit(contrast, basis, cutoff, 1, max_first_step=1.0 + sd)
        can_refine = math.isfinite(upper) and problem.family.loading.shape[1] == 1
        if can_refine and (refined_problem := problem.refine_approximation(upper / SD_ACCURACY_MARGIN)) is not problem:
            upper = LikelihoodProfiler(refined_problem, self.params).compute_sd_limits(cutoff, sd_index)[1]
        return lower, upper

    def _compute_null_space(self, contrasts: np.ndarray) -> np.ndarray:
        """Return a basis, ``(n_parameters, n_parameters - n_contrasts)``, that is orthonormal in the information."""
        basis = np.linalg.svd(contrasts * self.standard_errors)[2][len(contrasts) :].T * self.standard_errors[:, None]
        factor = compute_cholesky(basis.T.dot(self.information).dot(basis)) if basis.size else None
        return basis if factor is None else basis.dot(invert_triangular(factor))

    def _compute_tangent(self, contrast: np.ndarray) -> np.ndarray:
        """Return the derivative of the constrained maximizer in the value of `contrast`, at the optimum."""
        cross_covariance = self.covariance.dot(contrast)
        return cross_covariance / cross_covariance.dot(contrast)

    def _maximize_constrained(
        self, origin: np.ndarray, basis: np.ndarray, tol: float
    ) -> tuple[OptimizerResult, ConstrainedObjective]:
        """Maximize on ``origin + span(basis)``. The result's `step` is in the coordinates of `basis`."""
        if self.two_level_objectives:
            coarse_objective, fine_objective = self.two_level_objectives
            coarse = ConstrainedObjective(self._evaluate_coarse_rule, origin, basis)
            solution = self._run_solver(coarse, _COARSE_TOLERANCE, self.bfgs_threshold, _MAX_COARSE_ITER)
            is_accurate = solution.converged and self._is_coarse_rule_accurate(solution.params)
            fine = ConstrainedObjective(coarse_objective if is_accurate else fine_objective, solution.params, basis)
            fine.is_concave = coarse.is_concave
            solution = self._run_solver(fine, _TWO_LEVEL_TOLERANCE, _TWO_LEVEL_BFGS_THRESHOLD, _MAX_COARSE_ITER)
            if solution.converged:
                return solution, fine
        objective = ConstrainedObjective(self.objective, origin, basis)
        return self._run_solver(objective, tol, self.bfgs_threshold, max_iter=100), objective

    def _run_solver(
        self, objective: ConstrainedObjective, tol: float, bfgs_threshold: float, max_iter: int
    ) -> OptimizerResult:
        origin, basis = objective.origin, objective.basis

        def has_sd_diverged(coordinates: np.ndarray) -> bool:
            return self.layout.get_max_sd(origin + basis.dot(coordinates)) > 2 * MAX_SD

        start = np.zeros(basis.shape[1])
        should_stop = has_sd_diverged if self.problem.has_random_effects else None
        solution = maximize_objective(
            objective,
            start,
            max_iter=max_iter,
            tol=tol,
            bfgs_step_threshold=bfgs_threshold,
            restart_bfgs=not self.problem.uses_laplace,
            should_stop=should_stop,
        )
        return solution._replace(params=origin + basis.dot(solution.params))

    def _solve_by_continuation(self, contrast: np.ndarray, basis: np.ndarray) -> OptimizerResult:
        """Maximize at ``contrast @ params = 0``, by steps that keep the thresholds ordered."""
        params, tangent = self.params, self._compute_tangent(contrast)
        for _ in range(60):
            solution, _, is_full_step = self._step_along_profile(params, tangent, -contrast.dot(params), basis)
            if is_full_step or not solution.converged:
                break
            params = solution.params
        return solution._replace(converged=is_full_step and solution.converged)

    def _step_along_profile(
        self, params: np.ndarray, tangent: np.ndarray, distance: float, basis: np.ndarray
    ) -> tuple[OptimizerResult, ObjectiveEvaluation, bool]:
        """Take a predictor-corrector step, halving `distance` on failure. The flag is True if it was not halved."""
        n_feasible_attempts, sd_indices = 0, self.layout.sd_indices
        # The row of a constrained SD is 0 only up to rounding errors.
        free_sds = sd_indices[np.abs(basis[sd_indices]).sum(axis=1) > 1e-8 * self.standard_errors[sd_indices]].tolist()
        for attempt in range(30):
            start = params + tangent * (distance / 2**attempt)
            for index in free_sds:
                if abs(start[index]) < _MIN_PROFILE_START_SD:
                    start[index] = _MIN_PROFILE_START_SD
            solution, objective = self._maximize_constrained(start, basis, tol=1e-3)
            n_feasible_attempts += math.isfinite(solution.value)
            if solution.converged or n_feasible_attempts > 2:
                break
        return solution, objective.last_evaluation, attempt == 0

    def _find_limit(
        self,
        contrast: np.ndarray,
        basis: np.ndarray,
        cutoff: float,
        sign: int,
        outer_bound: float = math.inf,
        max_first_step: float = math.inf,
    ) -> float:
        """Solve ``sqrt(LR(estimate + sign * distance)) = sqrt(cutoff)`` by Newton's method, safeguarded by bisection.

        The distance is bracketed by `inner_bound` and `outer_bound`. If the profile cannot be followed to the solution,
        as when an SD diverges or rounding errors dominate Firth's penalty, the outer bound is used.
        That limit is conservative, and may be infinite.
        """
        estimate, critical_root = contrast.dot(self.params), math.sqrt(cutoff)
        params, tangent = self.params, self._compute_tangent(contrast)
        standard_error = math.sqrt(contrast @ self.covariance @ contrast)
        distance, inner_bound, target = 0.0, 0.0, min(min(critical_root, 4) * standard_error, max_first_step)
        root = 0.0
        for _ in range(40):
            step = sign * (target - distance)
            solution, evaluation, is_full_step = self._step_along_profile(params, tangent, step, basis)
            if not solution.converged:
                break
            previous_distance, distance = distance, sign * (contrast.dot(solution.params) - estimate)
            tangent, params = (solution.params - params) / (sign * (distance - previous_distance)), solution.params
            previous_root, root = root, math.sqrt(max(2 * (self.maximum - solution.value), 1e-12))
            inner_bound, outer_bound = (distance, outer_bound) if root < critical_root else (inner_bound, distance)
            # The derivative along the profile, corrected for the Newton step that followed the last evaluation.
            gradient_change = tangent if evaluation.information is None else evaluation.information.dot(tangent)
            slope = -sign * (evaluation.gradient.dot(tangent) - gradient_change.dot(basis.dot(solution.step))) / root
            target = distance + (critical_root - root) / slope if slope > 0 else math.inf
            is_near = abs(root - critical_root) < _ROOT_TOLERANCE * min(critical_root, 1)
            if is_near and abs(target - distance) < 0.02 * distance or outer_bound - inner_bound < 1e-7 * distance:
                return float(estimate + sign * (target if inner_bound <= target <= outer_bound else distance))
            if not inner_bound < target < min(outer_bound, 4 * distance):
                target = min((inner_bound + outer_bound) / 2, 4 * distance)
            is_stalled = not is_full_step and step * sign > 0 and root <= previous_root
            if root < critical_root and (is_stalled or self.layout.get_max_sd(params) > DIVERGENT_SD):
                break
        return float(estimate + sign * outer_bound)
