"""Estimates, standard errors and predictions equal R's, as recorded by ``reference/models.R``."""

import numpy as np
import pytest
from formulaic import model_matrix
from scipy.special import expit
from support import (
    assert_close,
    assert_summary_rows,
    fit_with_weighting,
    get_summary_frame,
    load_dataset,
    load_r_reference,
    parametrize_weighting,
    warns_diagnostic,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS
from skpas.exceptions import PredictionWarning, SeparationWarning

DESIGNS = {
    "factors": "pas ~ group + consistency",
    "interactions": "pas ~ group * consistency + group * age",
    "splines": "pas ~ group + bs(age, df=4)",
}
ADDITIVE_FORMULA = "pas ~ group + consistency + age"
R_EQUIVALENTS = {
    "glm": (BinaryPAS, {"scheme": "unsafe"}),
    "clm": (OrdinalPAS, {"scheme": "categorical", "information": "observed"}),
    "cumulative": (OrdinalPAS, {"scheme": "categorical"}),
    "multinomial": (MultinomialPAS, {"scheme": "categorical"}),
    "acat": (OrdinalPAS, {"scheme": "categorical", "logits": "adjacent"}),
    "acat_free": (OrdinalPAS, {"scheme": "categorical", "logits": "adjacent", "nonproportional": True}),
}


def assert_matches_r(model, expected):
    assert not model.firth_
    assert_summary_rows(model, expected["rows"])
    assert_close(model.log_likelihood_, expected["log_likelihood"])
    assert_close(model.predict_category_proba(load_dataset("new")), expected["new"])


@parametrize_weighting
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model_name", R_EQUIVALENTS)
def test_maximum_likelihood_fit_matches_r(model_name, design, weighting):
    estimator, options = R_EQUIVALENTS[model_name]
    model = fit_with_weighting(estimator(DESIGNS[design], **options), load_dataset(), weighting)
    assert_matches_r(model, load_r_reference()["fits"][design][weighting][model_name])


@parametrize_weighting
@pytest.mark.parametrize("model_name", ["clm", "cumulative", "acat"])
def test_partial_proportional_odds_fit_matches_r(model_name, weighting):
    model = fit_with_weighting(
        OrdinalPAS(ADDITIVE_FORMULA, nonproportional=["consistency"], **R_EQUIVALENTS[model_name][1]),
        load_dataset(),
        weighting,
    )
    assert_matches_r(model, load_r_reference()["partial"][weighting][model_name])


def test_spline_extrapolation_matches_r():
    model = BinaryPAS(DESIGNS["splines"], scheme="unsafe").fit(load_dataset())
    with warns_diagnostic(PredictionWarning, "extrapolation", "age"):
        risk = model.predict_risk(load_dataset("outside"), at_least=3)
    assert_close(risk, load_r_reference()["outside"])


def fit_separated_dataset(model, weighting):
    with warns_diagnostic(SeparationWarning, "separation", "puree"):
        return fit_with_weighting(model, load_dataset("separated"), weighting)


@parametrize_weighting
def test_firth_estimates_and_standard_errors_match_brglm(weighting):
    model = fit_separated_dataset(BinaryPAS(ADDITIVE_FORMULA, scheme="unsafe"), weighting)
    expected = load_r_reference()["firth"][weighting]["brglm"]
    assert_summary_rows(model, expected["rows"])
    assert_close(model.log_likelihood_, expected["log_likelihood"])


@parametrize_weighting
def test_firth_profile_intervals_match_logistf(weighting):
    model = fit_separated_dataset(BinaryPAS(ADDITIVE_FORMULA, scheme="unsafe"), weighting)
    expected = load_r_reference()["firth"][weighting]["logistf"]["rows"]
    assert_summary_rows(model, expected, ["estimate", "conf_low", "conf_high", "p_value"])


def test_logistf_standard_errors_use_leverage_augmented_weights():
    table = get_summary_frame(fit_separated_dataset(BinaryPAS(ADDITIVE_FORMULA, scheme="unsafe"), "plain")).droplevel(
        "logit"
    )
    design = model_matrix("group + consistency + age", load_dataset("separated"))
    X, table = design.to_numpy(float), table.loc[list(design.columns)]
    risk = expit(X @ table["estimate"].to_numpy())
    variance = risk * (1 - risk)
    covariance = np.linalg.inv(X.T * variance @ X)
    leverage = variance * np.einsum("ij,jk,ik->i", X, covariance, X)
    augmented_covariance = np.linalg.inv(X.T * (variance * (1 + leverage)) @ X)
    assert_close(table["std_error"], np.sqrt(np.diag(covariance)))
    assert_close(
        np.sqrt(np.diag(augmented_covariance)), load_r_reference()["firth"]["plain"]["logistf"]["rows"]["std_error"]
    )


@parametrize_weighting
@pytest.mark.parametrize(("r_function", "model_name"), [("brmultinom", "multinomial"), ("bracl", "acat")])
def test_multicategory_firth_fit_matches_brglm2(r_function, model_name, weighting):
    estimator, options = R_EQUIVALENTS[model_name]
    model = fit_separated_dataset(estimator(ADDITIVE_FORMULA, **options), weighting)
    assert_summary_rows(model, load_r_reference()["firth"][weighting][r_function]["rows"])
