"""Separation detection, and the Firth estimates that replace infinite maximum likelihood estimates."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import (
    THIN,
    TREATED,
    assert_close,
    compute_cumulative_logit_probabilities,
    compute_jacobian,
    encode_outcome,
    get_summary_column,
    get_summary_frame,
    get_summary_row,
    join_notes,
    load_dataset,
    make_balanced_frame,
    make_frame_from_counts,
    make_quasi_separated_frame,
    make_zero_cell_frame,
    parametrize_estimators,
    raises_error,
    warns_diagnostic,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS
from skpas.exceptions import SeparationError, SeparationWarning

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"
INTERVAL_COLUMNS = ["estimate", "conf_low", "conf_high"]


def fit_separated(model, frame, *names):
    with warns_diagnostic(SeparationWarning, "separation", *names) as warning_records:
        model.fit(frame)
    assert len(warning_records) == 1
    assert model.firth_
    return model


def test_zero_cell_does_not_imply_ordinal_separation():
    model = OrdinalPAS(FORMULA).fit(make_zero_cell_frame())
    assert not model.firth_
    assert_close(get_summary_row(model, THIN)["estimate"], 1.67709)


def test_binary_separation_uses_firth_estimates():
    model = fit_separated(BinaryPAS(FORMULA, scheme="aspiration"), make_zero_cell_frame(), "puree", "6-8")
    thin = get_summary_row(model, THIN)
    assert_close(thin[["estimate", "p_value"]], [3.12579, 0.00301])
    assert_close(thin[["conf_low", "conf_high"]], [0.8876, 8.0222], 1e-4)
    assert "Firth" in join_notes(model.summary())


def test_firth_contrasts_and_anova_use_profile_likelihood():
    model = fit_separated(BinaryPAS(FORMULA, scheme="aspiration"), make_zero_cell_frame(), "puree")
    assert_close(model.contrasts("consistency").to_frame()[INTERVAL_COLUMNS], [[3.12579, 0.8876, 8.0222]], 1e-4)
    assert_close(model.contrasts("consistency").to_frame()["p_value"], 0.00301)
    assert_close(model.anova().to_frame()["p_value"], 0.00301)


def test_multinomial_separation_uses_firth_estimates():
    table = get_summary_frame(fit_separated(MultinomialPAS(FORMULA), make_zero_cell_frame(), "puree"))
    assert_close(table.loc[[("3 vs 1", THIN), ("8 vs 1", THIN)], "estimate"], [0.52876, 3.36198])


@pytest.mark.parametrize(
    ("frame", "thresholds", "thin"),
    [
        (make_quasi_separated_frame(), [3.1828, 4.5704], [3.9803, 1.7105, 8.8901]),
        (make_frame_from_counts(puree={1: 12}, thin={3: 7, 8: 7}), [3.1822, 6.5729], [6.5171, 3.4234, 12.2799]),
    ],
    ids=["quasi-complete", "complete"],
)
def test_ordinal_separation_uses_firth_estimates(frame, thresholds, thin):
    model = fit_separated(OrdinalPAS(FORMULA), frame, "puree")
    assert_close(model.thresholds_, thresholds, 1e-4)
    assert_close(get_summary_row(model, THIN)[INTERVAL_COLUMNS], thin, 1e-4)


def test_ordinal_firth_maximizes_penalized_likelihood():
    frame = load_dataset("separated")
    model = fit_separated(OrdinalPAS("pas ~ consistency + age", scheme="categorical"), frame, "puree")
    X = np.column_stack([frame["consistency"] == "puree", frame["consistency"] == "thin", frame["age"]])
    observed = np.arange(len(frame)), encode_outcome(frame, "categorical")

    def compute_probabilities(parameters):
        return compute_cumulative_logit_probabilities(parameters[:3] - (X @ parameters[3:])[:, None])

    def compute_penalized_log_likelihood(parameters):
        p, derivatives = compute_probabilities(parameters), compute_jacobian(compute_probabilities, parameters)
        information = np.einsum("ika,ikb,ik->ab", derivatives, derivatives, 1 / p)
        return np.log(p[observed]).sum() + np.linalg.slogdet(information)[1] / 2

    parameters = np.r_[model.thresholds_, model.coef_]
    assert_close(optimize.approx_fprime(parameters, compute_penalized_log_likelihood, 1e-7), 0, 1e-4)
    assert_close(model.log_likelihood_, np.log(compute_probabilities(parameters)[observed]).sum())


@parametrize_estimators
@pytest.mark.parametrize("scale_factor", [1e-4, 1, 1e4])
def test_separation_by_continuous_predictor_is_detected(make_model, scale_factor):
    frame = pd.DataFrame({"volume": np.arange(24) * scale_factor, "pas": np.repeat([1, 3, 8], 8)})
    model = fit_separated(make_model("pas ~ volume"), frame, "volume")
    slopes = get_summary_column(model, "volume") * scale_factor
    assert ((slopes > 0) & (slopes < 5)).all()


@parametrize_estimators
def test_separation_by_linear_combination_is_detected(make_model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"delay": rng.normal(size=45), "residue": rng.normal(size=45)})
    frame["pas"] = np.array([1, 3, 8])[np.digitize(frame["delay"] + frame["residue"], [-0.6, 0.6])]
    assert not make_model("pas ~ delay").fit(frame).firth_
    assert not make_model("pas ~ residue").fit(frame).firth_
    model = fit_separated(make_model("pas ~ delay + residue"), frame, "delay", "residue")
    assert (np.abs(model.coef_) < 50).all()


def test_rare_event_is_not_detected_as_separation():
    frame = pd.DataFrame({"consistency": ["puree", "thin"], "safe": [10**6, 50], "unsafe": [1, 50]})
    model = BinaryPAS("safe + unsafe ~ consistency").fit(frame)
    assert not model.firth_
    assert_close(get_summary_row(model, THIN)["estimate"], np.log(10**6))


def test_zero_weight_rows_do_not_mask_separation():
    frame = pd.concat(
        [make_quasi_separated_frame().assign(count=1), make_frame_from_counts(puree={3: 1, 8: 1}).assign(count=0)]
    )
    with warns_diagnostic(SeparationWarning, "separation", "puree"):
        model = OrdinalPAS(FORMULA).fit(frame, sample_weight=frame["count"])
    assert_close(get_summary_row(model, THIN)[INTERVAL_COLUMNS], [3.9803, 1.7105, 8.8901], 1e-4)


@pytest.mark.parametrize("estimator", [BinaryPAS, MultinomialPAS, OrdinalPAS])
def test_separation_raises_when_firth_is_disabled(estimator):
    with raises_error(SeparationError, "separation", "puree"):
        estimator(FORMULA, scheme="unsafe", firth=False).fit(make_quasi_separated_frame())


def test_explicit_firth_equals_haldane_correction():
    model = BinaryPAS(FORMULA, scheme="unsafe", firth=True).fit(make_balanced_frame())
    assert model.firth_
    assert_close(get_summary_row(model, THIN)["estimate"], np.log((11.5 / 9.5) / (5.5 / 15.5)))


@pytest.mark.parametrize("estimator", [BinaryPAS, OrdinalPAS])
@pytest.mark.parametrize("small_sample", [True, False])
def test_separated_coefficient_has_a_cluster_robust_test(estimator, small_sample):
    frame = load_dataset("separated").assign(id=np.arange(70) % 14)
    scheme = "unsafe" if estimator is BinaryPAS else "categorical"
    model = estimator("pas ~ consistency + group", scheme=scheme, cluster="id", small_sample=small_sample)
    fit_separated(model, frame, "puree")
    inference_columns = ["std_error", "conf_low", "conf_high", "p_value"]
    puree = get_summary_row(model, "consistency[T.puree]")
    assert -10 < puree["estimate"] < 0
    assert puree["conf_low"] < puree["estimate"] < puree["conf_high"] < 0
    assert 0 < puree["p_value"] < 0.05
    assert get_summary_row(model, TREATED)[inference_columns].notna().all()
    assert get_summary_row(model, THIN)[inference_columns].notna().all()
    contrasts = model.contrasts("consistency").to_frame().set_index("contrast")["p_value"]
    assert list(contrasts.index) == ["puree vs nectar", "thin vs nectar", "thin vs puree"]
    assert contrasts.between(0, 1).all()
    assert model.anova().to_frame().set_index("term").loc["consistency", "p_value"] < 0.05


def test_risk_difference_includes_variance_of_separated_level():
    frame = make_frame_from_counts(puree={1: 60}, thin={1: 30, 8: 30}).assign(id=np.arange(120) // 5)
    model = fit_separated(BinaryPAS(FORMULA, scheme="unsafe", cluster="id"), frame, "puree")
    puree, thin = model.margins("consistency", at_least=3).to_frame().itertuples()
    table = model.contrasts("consistency", at_least=3)
    assert puree.std_error**2 >= puree.estimate * (1 - puree.estimate) / 60
    assert_close(table.to_frame()["std_error"].item() ** 2, puree.std_error**2 + thin.std_error**2, 1e-9)


@pytest.mark.parametrize("estimator", [BinaryPAS, OrdinalPAS, MultinomialPAS])
@pytest.mark.parametrize(("cause", "names"), [("residue", "residue,"), ("residue - age", "age and residue,")])
def test_separation_warning_names_a_minimal_set_of_terms(estimator, cause, names):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"age": rng.normal(size=24), "bolus": ["puree", "thin"] * 12, "residue": rng.normal(size=24)})
    frame = frame if "age" in cause else frame.head(12)
    scores = [1, 8] if estimator is BinaryPAS else [1, 3, 8]
    frame = frame.assign(pas=np.take(scores, pd.qcut(frame.eval(cause), len(scores), labels=False)))
    with warns_diagnostic(SeparationWarning, "separation", f"from {names}"):
        estimator("pas ~ age + bolus + residue").fit(frame)


def test_ridge_fit_skips_firth_and_inference():
    model = OrdinalPAS(FORMULA, alpha=1.0).fit(make_quasi_separated_frame())
    table = get_summary_frame(model)
    assert not model.firth_
    assert np.isfinite(table["estimate"]).all()
    assert table[["p_value", "conf_low", "conf_high"]].isna().all(axis=None)
    assert "ridge" in join_notes(model.summary()).lower()
