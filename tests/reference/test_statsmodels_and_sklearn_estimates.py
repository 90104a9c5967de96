"""Fits equal those of statsmodels, and ridge fits those of scikit-learn."""

import numpy as np
import pytest
from formulaic import model_matrix
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit, MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_hess3
from support import (
    assert_close,
    compute_cumulative_logit_probabilities,
    compute_jacobian,
    encode_outcome,
    expand_counts,
    fit_with_weighting,
    get_summary_frame,
    load_dataset,
    parametrize_weighting,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS

TERMS = "group * consistency + bs(age, df=4)"


def build_frame_and_design(weighting, terms=TERMS):
    frame = expand_counts(load_dataset()) if weighting == "weighted" else load_dataset()
    return frame, model_matrix(terms, frame)


@parametrize_weighting
def test_binary_fit_matches_statsmodels_logit(weighting):
    frame, X = build_frame_and_design(weighting)
    reference_fit = Logit(encode_outcome(frame, "aspiration"), X.to_numpy(float)).fit(disp=False)
    model = fit_with_weighting(BinaryPAS(f"pas ~ {TERMS}", scheme="aspiration"), load_dataset(), weighting)
    table = get_summary_frame(model, level=0.9).loc["6-8 vs 1-5"].loc[list(X.columns)]
    assert_close(table[["estimate", "std_error"]], np.c_[reference_fit.params, reference_fit.bse])
    assert_close(
        table[["statistic", "wald", "p_value"]],
        np.c_[reference_fit.tvalues, reference_fit.tvalues**2, reference_fit.pvalues],
    )
    assert_close(table[["conf_low", "conf_high"]], reference_fit.conf_int(0.1))
    assert_close(
        np.log(table[["odds_ratio", "or_low", "or_high"]]), np.c_[reference_fit.params, reference_fit.conf_int(0.1)]
    )
    assert_close(
        [model.log_likelihood_, model.aic_, model.bic_], [reference_fit.llf, reference_fit.aic, reference_fit.bic]
    )


@parametrize_weighting
def test_multinomial_fit_matches_statsmodels_mnlogit(weighting):
    frame, X = build_frame_and_design(weighting)
    reference_fit = MNLogit(encode_outcome(frame, "categorical"), X.to_numpy(float)).fit(disp=False)
    model = fit_with_weighting(MultinomialPAS(f"pas ~ {TERMS}", scheme="categorical"), load_dataset(), weighting)
    table = get_summary_frame(model).loc[[(f"{label} vs A", term) for term in X.columns for label in "BCD"]]
    assert_close(table[["estimate", "std_error"]], np.c_[reference_fit.params.ravel(), reference_fit.bse.ravel()])
    assert_close(model.predict_proba(frame), reference_fit.predict())
    assert_close(
        [model.log_likelihood_, model.aic_, model.bic_], [reference_fit.llf, reference_fit.aic, reference_fit.bic]
    )


@parametrize_weighting
def test_ordinal_fit_matches_statsmodels_ordered_model(weighting):
    frame, X = build_frame_and_design(weighting, "group * consistency")
    slopes = list(X.columns[1:])
    reference_model = OrderedModel(encode_outcome(frame, "categorical"), X[slopes].to_numpy(float), distr="logit")
    reference_fit = reference_model.fit(method="newton", disp=False)
    model = fit_with_weighting(
        OrdinalPAS("pas ~ group * consistency", scheme="categorical", information="observed"), load_dataset(), weighting
    )
    table = get_summary_frame(model).loc["all"].loc[slopes]
    # OrderedModel's own finite-difference step leaves a rounding error of 2e-5 in its standard errors.
    standard_errors = np.sqrt(
        np.diag(np.linalg.inv(-approx_hess3(reference_fit.params, reference_model.loglike, epsilon=1e-3)))
    )
    assert_close(table[["estimate", "std_error"]], np.c_[reference_fit.params, standard_errors][: len(slopes)])
    assert_close(model.thresholds_, reference_model.transform_threshold_params(reference_fit.params)[1:-1])
    assert_close(
        [model.log_likelihood_, model.aic_, model.bic_], [reference_fit.llf, reference_fit.aic, reference_fit.bic]
    )


@parametrize_weighting
@pytest.mark.parametrize("alpha", [0.3, 25.0])
@pytest.mark.parametrize(("estimator", "scheme"), [(BinaryPAS, "unsafe"), (MultinomialPAS, "categorical")])
def test_ridge_fit_matches_sklearn_with_c_equal_to_inverse_alpha(estimator, scheme, alpha, weighting):
    frame = load_dataset("separated")
    X = model_matrix("group + consistency + age", frame).to_numpy(float)[:, 1:]
    reference_fit = LogisticRegression(C=1 / alpha, solver="newton-cg", tol=1e-10, max_iter=1000)
    reference_fit.fit(
        X, encode_outcome(frame, scheme), sample_weight=frame["count"] if weighting == "weighted" else None
    )
    model = fit_with_weighting(
        estimator("pas ~ group + consistency + age", scheme=scheme, alpha=alpha), frame, weighting
    )
    assert not model.firth_
    assert_close(model.predict_proba(frame), reference_fit.predict_proba(X))
    assert_close(
        model.coef_, reference_fit.coef_ if estimator is BinaryPAS else reference_fit.coef_[1:] - reference_fit.coef_[0]
    )


def test_ordinal_ridge_penalizes_only_slopes():
    frame = load_dataset("separated")
    X, y = model_matrix("group + consistency + age", frame).to_numpy(float)[:, 1:], encode_outcome(frame, "categorical")
    model = OrdinalPAS("pas ~ group + consistency + age", scheme="categorical", alpha=3.0).fit(frame)

    def compute_log_likelihood(parameters):
        return np.log(
            compute_cumulative_logit_probabilities(parameters[:3] - (X @ parameters[3:])[:, None])[np.arange(len(y)), y]
        ).sum()

    parameters = np.r_[model.thresholds_, model.coef_]
    assert_close(compute_jacobian(compute_log_likelihood, parameters), np.r_[0, 0, 0, 3.0 * model.coef_])
    assert_close(model.log_likelihood_, compute_log_likelihood(parameters))
