"""The parameter layout, linear algebra, the solver and overflow handling."""

import math

import numpy as np
import pytest
from core.problem_factories import build_problem, make_params
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

from skpas._core.covariance_structure import RANDOM_INTERCEPT, CovarianceStructure
from skpas._core.families import CumulativeFamily, MultinomialLogitFamily
from skpas._core.linalg import compute_cholesky, invert_symmetric
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.solvers.newton import maximize_objective


@pytest.mark.parametrize("n_covariance", [0, 1, 3])
def test_named_blocks_round_trip_through_join_params(n_covariance):
    layout = CumulativeFamily(3).build_layout(3, 2, CovarianceStructure(RANDOM_INTERCEPT.terms * n_covariance))
    matrix, covariance = np.array([[1.0, 2, 5], [3, 4, 5]]), np.array([-0.1, -2, 0.7])[:n_covariance]
    params = layout.join_params(matrix, covariance)
    assert_array_equal(params[layout.thresholds], [1, 3])
    assert_array_equal(params[layout.coefficients], [[2, 5], [4, 5]])
    assert_array_equal(params[layout.covariance], covariance)
    assert_array_equal(layout.join_params(params[layout.fixed], covariance), params)
    assert_array_equal(layout.move_off_boundary(params), [1, 2, 3, 4, 5, *[0.5, 2, 0.7][:n_covariance]])
    assert layout.get_max_sd(params) == np.abs(covariance).max(initial=0)


@pytest.mark.parametrize("size", [3, 70])
def test_indefinite_matrix_is_inverted_with_absolute_eigenvalues(size):
    diagonal = np.arange(size) - 0.5
    assert compute_cholesky(np.diag(diagonal)) is None
    assert_allclose(invert_symmetric(np.diag(diagonal)), np.diag(1 / np.abs(diagonal)), atol=1e-12)


def test_multinomial_log_probabilities_do_not_overflow():
    family, eta, y = MultinomialLogitFamily(3), np.array([[800.0, -800, 1], [790, 2, 900]]), np.array([2, 1, 0])
    log_p, _, _ = family.compute_derivatives(eta, family.encode_response(y), True)
    assert_allclose(log_p, log_softmax(np.vstack([np.zeros(3), eta]), axis=0)[y, np.arange(3)])


def test_firth_penalty_is_infeasible_at_unordered_thresholds():
    problem = build_problem("cumulative", 0, 40, 1.0, firth=True)
    params = make_params(problem)
    params[problem.layout.thresholds] = [-1, 0, 1]
    assert problem.build_objective()(params, True) is INFEASIBLE


def evaluate_bounded_quadratic(params, with_information):
    """Evaluate -(x - 1)² / 2 on the domain x <= 0, which excludes its maximum."""
    return INFEASIBLE if params[0] > 0 else ObjectiveEvaluation(-((params[0] - 1) ** 2) / 2, 1 - params, np.eye(1))


@pytest.mark.parametrize(("start", "expected_value"), [(0.0, -0.5), (1.0, -math.inf)], ids=["boundary", "infeasible"])
def test_solver_reports_nonconvergence_without_a_feasible_step(start, expected_value):
    solution = maximize_objective(evaluate_bounded_quadratic, np.array([start]), max_iter=50, tol=1e-8)
    assert (solution.converged, solution.value, solution.params[0]) == (False, expected_value, start)


def test_bfgs_converges_from_a_convex_region():
    def evaluate_cosine(params, with_information):
        return ObjectiveEvaluation(np.cos(params[0]), -np.sin(params), np.cos(params)[None])

    solution = maximize_objective(evaluate_cosine, np.array([3.0]), max_iter=50, tol=1e-9, bfgs_step_threshold=math.inf)
    assert solution.converged
    assert_allclose(solution.value, 1)
