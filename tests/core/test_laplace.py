"""Laplace's approximation, compared with dense linear algebra and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from core.mixed_factories import TERMS, simulate_problem
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import minimize

from skpas._core.mixed import laplace_likelihood
from skpas._core.objective import INFEASIBLE
from skpas._core.parameters import MAX_FEASIBLE_SD
from skpas._core.sandwich import compute_shared_information

FAMILY_NAMES = ["binary", "adjacent", "cumulative", "partial"]


def build_case(family_name, terms_name, **options):
    """Return a problem with unequal weights, an offset and gaps in its group codes, and feasible parameters."""
    problem, structure = simulate_problem(family_name, terms_name, n_participants=7, n_swallows=4, **options)
    rng, n_rows = np.random.default_rng(1), len(problem.arrays)
    arrays = replace(
        problem.arrays,
        weights=rng.integers(1, 4, n_rows) * 1.0,
        offset=rng.normal(size=n_rows),
        group_codes=tuple(codes + (codes > 1) for codes in problem.arrays.group_codes),
    )
    problem = replace(problem, arrays=arrays, layout=problem.layout.with_covariance(structure))
    fixed = problem.compute_null_params() + 0.01 * np.cos(np.arange(problem.layout.n_fixed))
    return problem, problem.layout.join_params(fixed, rng.uniform(-0.4, 1, structure.n_parameters))


def compute_finite_differences(function, params, step=1e-5):
    return np.array([function(params + d) - function(params - d) for d in step * np.eye(len(params))]) / (2 * step)


def solve_dense_model(problem, params):
    """Return the value, and the modes and covariance of the raw effects, from the probabilities alone."""
    arrays, layout = problem.arrays, problem.layout
    designs, factors = [], []
    covariances = layout.structure.compute_covariances(params[layout.covariance])
    for codes, effects, covariance in zip(arrays.group_codes, arrays.effect_designs, covariances, strict=True):
        indicators = np.eye(codes.max() + 1)[codes]
        designs.append((indicators[:, :, None] * effects.T[:, None]).reshape(len(arrays), -1))
        factors.append(np.kron(np.eye(codes.max() + 1), np.linalg.cholesky(covariance)))
    factor = block_diag(*factors)
    loadings, eta = np.hstack(designs) @ factor, params[layout.index] @ arrays.design + arrays.offset

    def compute_log_terms(modes, step=1e-3):
        probabilities = [problem.family.compute_probabilities(eta + loadings @ modes + d) for d in (-step, 0, step)]
        lower, center, upper = arrays.weights * np.log(np.array(probabilities)[:, arrays.y, np.arange(len(arrays))])
        return center, (upper - lower) / (2 * step), (2 * center - lower - upper) / step**2

    def compute_loss(modes):
        values, scores, _ = compute_log_terms(modes)
        return modes @ modes / 2 - values.sum(), modes - scores @ loadings

    solution = minimize(compute_loss, np.zeros(len(factor)), jac=True, method="L-BFGS-B", tol=1e-14)
    precision = np.eye(len(factor)) + (loadings.T * compute_log_terms(solution.x)[2]) @ loadings
    value = -solution.fun - np.linalg.slogdet(precision)[1] / 2
    return value, factor @ solution.x, factor @ np.linalg.solve(precision, factor.T)


@pytest.mark.parametrize("terms_name", TERMS)
@pytest.mark.parametrize("family_name", FAMILY_NAMES)
def test_value_and_conditional_effects_match_dense_computation(family_name, terms_name):
    problem, params = build_case(family_name, terms_name)
    likelihood, (value, modes, covariance) = problem.build_marginal_likelihood(), solve_dense_model(problem, params)
    assert likelihood(params, False).value == pytest.approx(value, abs=2e-4)
    assert problem.build_objective()(params, False).value == pytest.approx(value, abs=2e-4)
    arrays, structure = problem.arrays, problem.layout.structure
    indices, start = [], 0
    for codes, effects in zip(arrays.group_codes, arrays.effect_designs, strict=True):
        indices.append(start + len(effects) * codes[:, None] + np.arange(len(effects)))
        start += len(effects) * (codes.max() + 1)
    indices, factor = (
        np.hstack(indices),
        structure.transform @ structure.build_factor(params[problem.layout.covariance]),
    )
    row_modes, row_covariances = likelihood.compute_row_posteriors(params, np.arange(len(arrays)))
    assert_allclose(row_modes @ factor.T, modes[indices], atol=2e-4)
    assert_allclose(factor @ row_covariances @ factor.T, covariance[indices[:, :, None], indices[:, None]], atol=2e-4)


@pytest.mark.parametrize("terms_name", ["slope", "uncorrelated", "twice_rated", "all"])
@pytest.mark.parametrize("family_name", FAMILY_NAMES)
def test_gradient_and_information_match_finite_differences(family_name, terms_name):
    problem, params = build_case(family_name, terms_name)
    likelihood = problem.build_likelihood()
    _, gradient, information = likelihood(params, True)
    assert_allclose(
        gradient, compute_finite_differences(lambda x: likelihood(x, False).value, params), rtol=1e-6, atol=1e-6
    )
    expected = -compute_finite_differences(lambda x: likelihood(x, False).gradient, params)
    scale = np.sqrt(np.abs(expected.diagonal()) + 1)
    assert_allclose(information / scale / scale[:, None], expected / scale / scale[:, None], atol=2e-4)


@pytest.mark.parametrize("options", [{"firth": True}, {"alpha": 2.0}], ids=str)
def test_penalized_gradient_matches_finite_differences(options):
    problem, params = build_case("cumulative", "all", **options)
    objective = problem.add_penalties(problem.build_likelihood())
    expected = compute_finite_differences(lambda x: objective(x, False).value, params)
    assert_allclose(objective(params, False).gradient, expected, rtol=1e-6, atol=1e-6)


def test_frequency_weights_equal_repeated_rows():
    problem, params = build_case("cumulative", "all")
    repeated = problem.arrays.take_rows(np.repeat(np.arange(len(problem.arrays)), problem.arrays.weights.astype(int)))
    expanded = replace(problem, arrays=replace(repeated, weights=np.ones(len(repeated))))
    actual, expected = problem.build_likelihood()(params, False), expanded.build_likelihood()(params, False)
    assert actual.value == pytest.approx(expected.value)
    assert_allclose(actual.gradient, expected.gradient, atol=1e-8)


def test_unordered_thresholds_and_huge_sds_are_infeasible():
    problem, params = build_case("cumulative", "crossed")
    unordered, huge = params.copy(), params.copy()
    unordered[problem.layout.thresholds], huge[-1] = params[problem.layout.thresholds[::-1]], 50
    with np.errstate(all="ignore"):
        for objective in (problem.build_likelihood(), problem.build_objective()):
            assert objective(unordered, True) is INFEASIBLE
            assert objective(huge, True) is INFEASIBLE
            assert np.isfinite(objective(params, True).value)
    assert problem.build_marginal_likelihood().compute_row_posteriors(unordered, np.arange(1)) is None


def test_information_is_infeasible_if_a_difference_step_leaves_the_domain():
    problem, params = build_case("binary", "crossed")
    likelihood, is_infeasible = problem.build_likelihood(), []
    for sign in (-1, 1):
        params[-1] = sign * np.nextafter(MAX_FEASIBLE_SD, 0)
        assert np.isfinite(likelihood(params, False).value)
        is_infeasible.append(likelihood(params, True) is INFEASIBLE)
    assert any(is_infeasible)


def collect_contributions(problem, params):
    batches = list(problem.build_marginal_likelihood().iterate_group_contributions(params))
    return [np.concatenate([batch[field] for batch in batches]) for field in range(4)]


@pytest.mark.parametrize("max_elements", [200, 2**22])
def test_cluster_contributions_are_each_clusters_own_likelihood(max_elements, monkeypatch):
    monkeypatch.setattr(laplace_likelihood, "_MAX_INFORMATION_ELEMENTS", max_elements)
    problem, params = build_case("cumulative", "slope")
    assert compute_shared_information(problem, params) is None
    for cluster, value, score, information in zip(*collect_contributions(problem, params), strict=True):
        single = replace(problem, arrays=problem.arrays.take_rows(problem.arrays.cluster_codes == cluster))
        expected = single.build_likelihood()(params, True)
        assert value == pytest.approx(expected.value)
        assert_allclose(score, expected.gradient, atol=1e-7)
        assert_allclose(information, expected.information, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("terms_name", ["crossed", "nested", "twice_rated"])
def test_cluster_and_shared_informations_give_the_model_variances(terms_name):
    problem, structure = simulate_problem("cumulative", terms_name, n_participants=30)
    problem = replace(problem, layout=problem.layout.with_covariance(structure))
    params, fixed = problem.layout.join_params(problem.compute_null_params(), 0.8), problem.layout.fixed
    likelihood = problem.build_marginal_likelihood()
    cluster_information = collect_contributions(problem, params)[3].sum(axis=0)[fixed, fixed]
    shared_information = likelihood.compute_shared_information(params)[fixed, fixed]
    expected = np.linalg.inv(likelihood(params, True).information[fixed, fixed]).diagonal()
    assert_allclose(np.linalg.inv(cluster_information + shared_information).diagonal(), expected, rtol=0.03)
    assert np.linalg.inv(cluster_information)[0, 0] > 1.5 * expected[0]
