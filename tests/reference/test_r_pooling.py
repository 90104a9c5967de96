"""Rubin's rules and D1 against R's mice and mitml. `pooling.R` writes the reference values."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skpas import BinaryPAS, OrdinalPAS, pool_models
from skpas.inference.coefficients import estimate_coefficients
from skpas.inference.estimates import compute_wald_columns
from skpas.inference.hypotheses import HypothesisTestResult
from skpas.inference.pooled_tests import compute_d1_statistic
from skpas.inference.pooling import pool_estimates

REFERENCE = json.loads(Path(__file__).with_name("pooling.json").read_text())
MODELS = {
    "binary": (BinaryPAS, {"scheme": "1|2-8", "cluster": False}),
    "ordinal": (OrdinalPAS, {"information": "observed", "cluster": False}),
    "clustered": (BinaryPAS, {"scheme": "1|2-8", "small_sample": False}),
}


def fit_copies(name):
    estimator, options = MODELS[name]
    return [estimator("pas ~ x + bolus", **options).fit(pd.DataFrame(copy)) for copy in REFERENCE["copies"]]


def assert_columns_match(actual, name):
    for column, expected in REFERENCE[name].items():
        assert_allclose(np.asarray(actual[column], float), expected, rtol=1e-6, err_msg=column)


def estimate_binary_coefficients():
    return [estimate_coefficients(model.result_.submodels[0]) for model in fit_copies("binary")]


@pytest.mark.parametrize("name", MODELS)
def test_summary_matches_mice(name):
    assert_columns_match(pool_models(fit_copies(name)).summary().to_frame(), name)


def test_barnard_rubin_df_match_mice():
    pooled = pool_estimates([replace(estimates, df=np.full(4, 29.0)) for estimates in estimate_binary_coefficients()])
    columns = compute_wald_columns(pooled, 0.95) | {"missing_information": pooled.missing_information}
    assert_columns_match(columns, "binary_29_df")
    assert_allclose(pooled.covariance.diagonal(), pooled.std_error**2)


def test_anova_matches_mitml():
    row = pool_models(fit_copies("binary")).anova().to_frame().set_index("term").loc["bolus"]
    assert_allclose(row[["statistic", "df", "df_residual", "p_value"]].astype(float), REFERENCE["d1"], rtol=1e-6)


def test_d1_with_finite_df_matches_mice():
    components = estimate_binary_coefficients()
    within = np.mean([component.covariance[2:, 2:] for component in components], axis=0)
    statistic, df = compute_d1_statistic(np.array([component.estimate[2:] for component in components]), within, 29)
    assert_allclose([statistic, 2, df, HypothesisTestResult(statistic, 2, df).p_value], REFERENCE["d1_29_df"], 1e-6)
