"""Per-group contributions, conditional modes and averages over the random intercept."""

from dataclasses import replace

import numpy as np
import pytest
from core.problem_factories import FAMILIES, build_problem, make_params
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.stats import norm

from skpas._core.objective import INFEASIBLE
from skpas._core.prediction import compute_population_probabilities, sum_probabilities
from skpas._core.sandwich import iterate_cluster_contributions

parametrize_random_effects = pytest.mark.parametrize("options", [{}, {"n_nodes": 21}], ids=["fixed", "mixed"])


def compute_log_joint(problem, params, group, z):
    """Return log P(y | z) + log φ(z) for one group, from the category probabilities."""
    arrays, rows = problem.arrays, problem.arrays.group_codes[0] == group
    shift = problem.layout.get_intercept_sd(params) * problem.family.loading @ np.atleast_1d(z)
    eta = params[problem.layout.index] @ arrays.design[:, rows] + shift[:, None]
    probabilities = problem.family.compute_probabilities(eta)[arrays.y[rows], np.arange(rows.sum())]
    return arrays.weights[rows] @ np.log(probabilities) + norm.logpdf(z).sum()


@pytest.mark.parametrize("family_name", FAMILIES)
@parametrize_random_effects
def test_cluster_contributions_sum_to_likelihood_evaluation(family_name, options):
    problem = build_problem(family_name, 0, 43, 1.0, **options)
    params, n_parameters = make_params(problem), problem.layout.n_parameters
    expected, (batch,) = problem.build_likelihood()(params, True), iterate_cluster_contributions(problem, params)
    assert batch.scores.shape == (5, n_parameters)
    assert batch.informations.shape == (5, n_parameters, n_parameters)
    assert_allclose(batch.values.sum(), expected.value)
    assert_allclose(batch.scores.sum(axis=0), expected.gradient, atol=1e-9)
    assert_allclose(batch.informations.sum(axis=0), expected.information, atol=1e-9)


@pytest.mark.parametrize("family_name", FAMILIES)
def test_fixed_effects_contributions_are_each_clusters_own_likelihood(family_name, monkeypatch):
    monkeypatch.setattr("skpas._core.mixed.group_batches.MAX_BATCH_ELEMENTS", 1000)
    problem, rows = build_problem(family_name, 0, 100, 1.0), np.arange(100)
    arrays = replace(problem.arrays, cluster_codes=2 * np.sqrt(rows).astype(int), offset=np.cos(rows))
    params = make_params(problem)
    batches = list(iterate_cluster_contributions(replace(problem, arrays=arrays), params))
    assert len(batches) > 1
    assert sorted(np.concatenate([batch.group_indices for batch in batches])) == list(range(0, 20, 2))
    for batch in batches:
        for cluster, *actual in zip(*batch[:4], strict=True):
            single = replace(problem, arrays=arrays.select_rows(arrays.cluster_codes == cluster))
            for actual_term, expected_term in zip(actual, single.build_likelihood()(params, True), strict=True):
                assert_allclose(actual_term, expected_term, atol=1e-9)


@pytest.mark.parametrize("family_name", FAMILIES)
def test_nodes_are_centered_on_the_conditional_modes(family_name):
    problem = build_problem(family_name, 0, 43, 1.0, n_nodes=5)
    params = make_params(problem)
    likelihood = problem.build_marginal_likelihood()
    for _ in range(4):  # Each evaluation refines the modes of the previous one.
        (batch,) = likelihood.iterate_group_contributions(params)
    for group, mode in zip(batch.group_indices, batch.nodes.mean(axis=2).T, strict=True):
        expected = minimize(lambda z, group: -compute_log_joint(problem, params, group, z), np.zeros(len(mode)), group)
        assert_allclose(mode, expected.x, atol=1e-5)


@pytest.mark.parametrize("family_name", ["binary", "adjacent", "cumulative"])
def test_group_likelihood_matches_scipy_integration(family_name):
    problem = build_problem(family_name, 0, 43, 1.0, n_nodes=21)
    params = make_params(problem)
    (batch,) = iterate_cluster_contributions(problem, params)
    group = batch.group_indices[0]
    expected, _ = quad(lambda z: np.exp(compute_log_joint(problem, params, group, z)), -8, 8, epsabs=0)
    assert_allclose(batch.values[0], np.log(expected), atol=1e-7)


def test_unordered_thresholds_and_extreme_sd_are_infeasible():
    problem = build_problem("cumulative", 0, 43, 1.0, n_nodes=21)
    likelihood, params = problem.build_likelihood(), make_params(problem)
    params[problem.layout.thresholds] = [-1, 0, 1]
    with np.errstate(all="ignore"):
        assert likelihood(params, True) is INFEASIBLE
    assert likelihood(make_params(problem, sd=50), True) is INFEASIBLE


def test_unequal_groups_in_several_batches_match_fixed_effects_likelihood_at_zero_sd():
    problem = build_problem("cumulative", 0, 1500, 1.0, n_nodes=21)
    groups = np.sqrt(np.arange(1500)).astype(int)
    problem = replace(problem, arrays=replace(problem.arrays, cluster_codes=groups, group_codes=(groups,)))
    params = make_params(problem, sd=0.0)
    batches = list(iterate_cluster_contributions(problem, params))
    expected = problem.drop_random_effects().build_likelihood()(params[problem.layout.fixed], False)
    assert len(batches) > 1
    assert_allclose(sum(batch.values.sum() for batch in batches), expected.value)


@pytest.mark.parametrize("family_name", FAMILIES)
@parametrize_random_effects
def test_summed_probabilities_jacobian_matches_finite_differences(family_name, options):
    problem = build_problem(family_name, 0, 20, 1.0, **options)
    family, layout, arrays, params = problem.family, problem.layout, problem.arrays, make_params(problem)

    def compute_total(values):
        eta = layout.compute_linear_predictors(values, arrays.design)
        return compute_population_probabilities(family, eta, values[layout.covariance]) @ arrays.weights

    total, jacobian = sum_probabilities(family, layout, params, arrays.design, arrays.weights[None])
    steps = 1e-5 * np.eye(layout.n_parameters)
    assert_allclose(total, compute_total(params))
    assert_allclose(
        jacobian.T, [(compute_total(params + step) - compute_total(params - step)) / 2e-5 for step in steps], atol=1e-6
    )
