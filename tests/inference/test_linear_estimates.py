"""The full covariance of `LinearEstimates`, and the adjustment of p-values."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests
from support import assert_close, load_dataset, parametrize_estimators, raises_error

from skpas import BinaryPAS
from skpas.exceptions import SkpasError
from skpas.inference.coefficients import estimate_coefficients
from skpas.inference.contrasts import adjust_p_values
from skpas.inference.estimates import LinearEstimates, compute_wald_columns
from skpas.inference.hypotheses import compute_hotelling_test, compute_quadratic_form
from skpas.inference.margins import estimate_marginal_means


def test_coefficient_covariance_matches_statsmodels():
    frame = load_dataset()
    submodel = BinaryPAS("pas ~ group + age", scheme="unsafe").fit(frame).result_.submodels[0]
    expected = smf.logit("unsafe ~ group + age", frame.assign(unsafe=(frame["pas"] >= 3) * 1)).fit(disp=False)
    estimates = estimate_coefficients(submodel)
    assert list(estimates.labels["term"]) == list(expected.params.index)
    assert_close(estimates.covariance, expected.cov_params())
    assert_close(compute_wald_columns(estimates, 0.95)["p_value"], expected.pvalues)


@parametrize_estimators
@pytest.mark.parametrize("cluster", [None, "id"])
def test_covariance_of_margins_gives_standard_error_of_risk_difference(make_model, cluster):
    model = make_model("pas ~ group + time", cluster=cluster).fit(load_dataset("repeated"))
    at_least = 6 if isinstance(model, BinaryPAS) else 3
    estimates = estimate_marginal_means(model.result_, {"group": [0, 1]}, at_least=at_least)
    difference, weights = model.contrasts("group", at_least=at_least).to_frame(), np.array([-1, 1])
    assert_close(difference["std_error"], np.sqrt(weights @ estimates.covariance @ weights), 1e-10)
    assert_close(estimates.covariance.diagonal(), estimates.std_error**2, 1e-12)


def test_point_estimates_have_no_covariance():
    estimates = LinearEstimates.from_point_estimates(np.array([1.0, 2.0]))
    assert np.isnan(estimates.covariance).tolist() == [[True, True], [True, True]]
    assert np.isnan(compute_wald_columns(estimates, 0.95)["conf_low"]).all()


@pytest.mark.parametrize("method", ["holm", "bonferroni", "fdr_bh"])
def test_adjustment_matches_statsmodels_and_skips_nan(method):
    adjusted = adjust_p_values(np.array([0.04, np.nan, 0.01, 0.6, 0.03]), method)
    assert np.isnan(adjusted[1])
    assert_close(adjusted[[0, 2, 3, 4]], multipletests([0.04, 0.01, 0.6, 0.03], method=method)[1], 1e-12)
    assert np.isnan(adjust_p_values(np.array([np.nan]), method)).all()


def test_unknown_adjustment_raises():
    with raises_error(SkpasError, "invalid_parameter", "tukey"):
        adjust_p_values(np.array([np.nan]), "tukey")


@pytest.mark.parametrize("covariance", [np.ones((2, 2)), np.diag([1.0, 0.0]), np.diag([1.0, np.inf])])
def test_quadratic_form_of_degenerate_covariance_is_nan(covariance):
    assert np.isnan(compute_quadratic_form(np.ones(2), covariance))


def test_hotelling_test_needs_more_clusters_than_estimates():
    assert np.isnan(compute_hotelling_test(np.ones(2), np.eye(2), 2, True).p_value)
    assert compute_hotelling_test(np.ones(2), np.eye(2), 3, True)[:3] == (0.5, 2, 1)
