"""Within-participant effects under a random intercept, and effects that have no valid cluster-robust error."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import (
    assert_close,
    get_summary_frame,
    get_summary_row,
    load_dataset,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, OrdinalPAS, SequentialPAS, load_model, save_model
from skpas._diagnostics import select_diagnostics
from skpas._model.covariance import CovarianceEstimate
from skpas.exceptions import SkpasError
from skpas.inference.anova import compute_null_model_test
from skpas.inference.coefficients import estimate_coefficients
from skpas.inference.hypotheses import LikelihoodRatioScale
from skpas.inference.influence import compute_participant_influence

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")

INFERENCE_COLUMNS = ["std_error", "p_value", "conf_low", "conf_high"]


def make_trial(seed, change_sd=3.0, n_participants=16, n_swallows=12):
    """Simulate a pre/post trial with no treatment effect, in which people differ in their change."""
    rng = np.random.default_rng(seed)
    ids, is_post = np.arange(n_participants).repeat(n_swallows), np.arange(n_participants * n_swallows) % 2
    intercepts, changes = rng.normal(size=(2, n_participants))[:, ids]
    latent = 1.5 * intercepts + change_sd * changes * (is_post - 0.5) + rng.logistic(size=len(ids))
    columns = {"id": ids, "group": np.array(["a", "b"])[ids % 2], "time": np.array(["before", "later"])[is_post]}
    return pd.DataFrame(columns).assign(pas=np.array([1, 3, 8])[np.searchsorted([-0.7, 0.9], latent)])


def make_separated_frame():
    frame = load_dataset("repeated")
    is_puree = frame["volume"] == 0.5
    return frame.assign(bolus=np.where(is_puree, "puree", "thin"), pas=frame["pas"].mask(is_puree, 1))


def test_random_slope_type_i_error_is_nominal():
    p_values = {
        small_sample: [
            BinaryPAS("pas ~ group * time + (1 | id)", scheme="unsafe", small_sample=small_sample)
            .fit(make_trial(seed))
            .contrasts("time", by="group", interaction=True)
            .to_frame()["p_value"][0]
            for seed in range(60)
        ]
        for small_sample in (True, False)
    }
    assert np.less(p_values[True], 0.05).sum() <= 6 < np.less(p_values[False], 0.05).sum()


@parametrize_estimators
def test_every_table_allows_for_differences_in_change(make_model):
    frame = make_trial(0)
    robust, plain = (make_model("pas ~ time + (1 | id)", small_sample=flag).fit(frame) for flag in (True, False))
    for options in ({}, {"at_least": 6}):
        tables = [model.contrasts("time", **options).to_frame() for model in (robust, plain)]
        assert (tables[0]["std_error"] / tables[1]["std_error"]).max() > 1.25
        assert np.isfinite(tables[0]["df"]).all()
    test, plain_test = (compute_null_model_test(model.result_)[0] for model in (robust, plain))
    assert test.statistic * test.df < plain_test.statistic / 1.25
    assert_close(robust.anova().to_frame()["p_value"], test.p_value, 1e-4)


@pytest.mark.parametrize("n_arms", [2, 3])
def test_scale_between_participants_gives_the_exact_f_test_of_a_linear_model(n_arms):
    rng = np.random.default_rng(0)
    means = pd.DataFrame({"y": rng.normal(size=12), "arm": np.arange(12) % n_arms, "age": rng.normal(size=12)})
    full, reduced = (smf.ols(f"y ~ {terms}", means).fit() for terms in ("C(arm) + age", "age"))
    scale, likelihood_ratio = LikelihoodRatioScale(12 / full.df_resid, full.df_resid), 2 * (full.llf - reduced.llf)
    statistic = scale.compute_statistic(likelihood_ratio)
    assert_close(statistic / (n_arms - 1), full.compare_f_test(reduced)[0])
    assert_close(scale.compute_cutoff(statistic), likelihood_ratio)


def test_likelihood_ratio_between_participants_is_transformed_in_tests_and_intervals():
    model, plain = (
        OrdinalPAS("pas ~ group + time + (1 | id)", small_sample=flag).fit(make_trial(0)) for flag in (True, False)
    )
    test, likelihood_ratio = model.anova().to_frame().iloc[0], plain.anova().to_frame()["statistic"][0]
    assert_close(test["statistic"], 14 * np.expm1(likelihood_ratio / 16))
    row = model.summary(method="profile", level=1 - test["p_value"]).to_frame().query("term.str.startswith('group')")
    assert_close(row["p_value"], [test["p_value"]])
    assert_close(row[["conf_low", "conf_high"]].abs().min(axis=1), [0], 1e-3)


def test_joint_test_averages_between_and_within_design_effects():
    frame = make_trial(0)
    robust, plain = (
        OrdinalPAS("pas ~ group + time + (1 | id)", small_sample=flag).fit(frame) for flag in (True, False)
    )
    within_effect = np.divide(*(get_summary_row(model, "time[T.later]")["std_error"] for model in (robust, plain))) ** 2
    test, plain_test = (compute_null_model_test(model.result_)[0] for model in (robust, plain))
    assert_close(test[:3], [plain_test.statistic / (within_effect + 16 / 14), 2, 14], 1e-5)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.AliasingWarning")
@parametrize_estimators
@pytest.mark.parametrize("random_term", ["", " + (1 | id)"])
def test_separated_effect_has_interval_and_test_in_every_table(make_model, random_term):
    model = make_model(f"pas ~ bolus{random_term}").fit(make_separated_frame())
    contrast = model.contrasts("bolus", adjust=None).to_frame().dropna(subset="estimate")
    assert np.isfinite(contrast[INFERENCE_COLUMNS]).all(axis=None)
    assert list(contrast["conf_low"] > 0) == list(contrast["p_value"] < 0.05)
    assert model.anova().to_frame()["p_value"][0] < 0.05
    assert compute_null_model_test(model.result_)[0].p_value < 0.05
    margins = model.margins("bolus", at_least=6).to_frame()
    assert ((margins["conf_low"] < margins["estimate"]) & (margins["estimate"] < margins["conf_high"])).all()
    assert model.contrasts("bolus", at_least=6).to_frame()["conf_low"][0] > 0


@pytest.mark.parametrize("term", ["bolus[T.thin]", "group[T.treated]"])
def test_clustered_profile_interval_agrees_with_p_value(term):
    model = BinaryPAS("pas ~ bolus + group", scheme="unsafe", cluster="id").fit(make_separated_frame())
    p_value = get_summary_row(model, term, method="profile")["p_value"]
    limits = get_summary_row(model, term, method="profile", level=1 - p_value)[["conf_low", "conf_high"]]
    assert abs(limits).min() < 1e-3


def test_replicating_rows_does_not_make_separated_effect_significant():
    frame = pd.DataFrame({"id": range(6), "group": list("aaabbb"), "pas": [1, 1, 1, 1, 1, 8]})
    model = BinaryPAS("pas ~ group", scheme="unsafe").fit(pd.concat([frame] * 40))
    assert get_summary_row(model, "group[T.b]")["p_value"] > 0.15
    assert get_summary_row(model, "group[T.b]", method="wald")["p_value"] > 0.15
    assert model.contrasts("group", at_least=3).to_frame()["p_value"][0] > 0.15


@pytest.mark.parametrize("estimator", [BinaryPAS, OrdinalPAS])
def test_effect_of_one_participant_is_not_significant(estimator):
    frame = make_trial(1, change_sd=0, n_swallows=40).assign(site=lambda rows: np.where(rows["id"] == 0, "b", "a"))
    frame.loc[frame["id"] == 0, "pas"] = [8] * 38 + [1] * 2
    clustered, independent = (
        estimator("pas ~ site", scheme="unsafe", cluster=cluster).fit(frame) for cluster in ("id", False)
    )
    row = get_summary_row(clustered, "site[T.b]")
    assert get_summary_row(independent, "site[T.b]")["p_value"] < 0.005
    assert 0.05 < row["p_value"] == pytest.approx(clustered.anova().to_frame()["p_value"][0], abs=1e-4)
    assert -np.inf < row["conf_low"] < 0 < row["conf_high"] < np.inf


def test_more_parameters_than_participants_gives_scaled_likelihood_ratio():
    frame = make_trial(2, n_participants=4, n_swallows=60).assign(bolus=list("abcde") * 48)
    clustered, independent = (
        OrdinalPAS("pas ~ bolus", cluster=cluster, information="observed").fit(frame) for cluster in ("id", False)
    )
    robust, model = (
        estimate_coefficients(fit.result_.submodels[0]).covariance[2:, 2:] for fit in (clustered, independent)
    )
    statistic = independent.anova().to_frame()["statistic"][0] / max(np.linalg.solve(model, robust).trace(), 4)
    assert_close(clustered.anova().to_frame()["p_value"], stats.f.sf(statistic, 4, 3))
    assert "scaled likelihood ratio" in dict(clustered.summary().facts)["Against the null model"]


def test_stage_with_one_participant_is_omitted_from_joint_test():
    frame = make_trial(3)
    frame["pas"] = frame["pas"].mask((frame["pas"] > 1) & (frame["id"] != 4), 3)
    frame["pas"] = frame["pas"].replace(8, 3).mask(frame["id"] == 4, np.tile([7, 7, 8, 8, 1, 3], 32))
    full, reduced = (
        SequentialPAS("pas ~ time", stages=stages).fit(frame)
        for stages in (["1|2-8", "2-6|7-8", "7|8"], ["1|2-8", "2-6|7-8"])
    )
    assert_close(full.anova().to_frame()["p_value"], reduced.anova().to_frame()["p_value"])
    assert select_diagnostics(full.summary().notes, "too_few_participants")


@pytest.mark.parametrize("random_term", ["", " + (1 | id)"])
def test_wald_table_survives_removal_of_data(random_term):
    model = OrdinalPAS(f"pas ~ bolus + group{random_term}", scheme="three-level").fit(make_separated_frame())
    expected = get_summary_frame(model, method="wald").loc["all"][INFERENCE_COLUMNS][:2]
    submodel = model.result_.submodels[0]
    names = ["model_covariance", "robust_covariance", "unidentified_covariance", "n_participants", "strata"]
    state = {name: getattr(submodel.covariance_estimate, name) for name in names}
    restored = CovarianceEstimate.from_state(submodel.specification, state)
    estimates = estimate_coefficients(submodel)
    assert_close(restored.compute_error_scales(estimates.jacobian), estimates.scale, 1e-12)
    assert_close(restored.covariance, estimates.parameter_covariance, 1e-12)
    model.remove_data()
    assert_close(get_summary_frame(model, method="wald").loc["all"][INFERENCE_COLUMNS][:2], expected, 1e-12)
    with raises_error(SkpasError, "training_data_removed"):
        model.summary(method="profile")


@pytest.mark.parametrize(("random_term", "small_sample"), [("", True), (" + (1 | id)", True), (" + (1 | id)", False)])
def test_participant_influence_gives_robust_variance_or_nan(random_term, small_sample):
    formula, frame = f"pas ~ bolus + time{random_term}", make_separated_frame()
    submodel = BinaryPAS(formula, scheme="unsafe", small_sample=small_sample).fit(frame).result_.submodels[0]
    influence = compute_participant_influence(submodel, estimate_coefficients(submodel).jacobian)
    expected = get_summary_row(BinaryPAS(formula, scheme="unsafe").fit(frame), "time[T.later]")["std_error"]
    assert np.isnan(influence[:, :2]).all()
    assert_close(np.linalg.norm(influence[:, 2]), expected)


@pytest.mark.parametrize("random_term", ["", " + (1 | id)"])
@pytest.mark.parametrize("scores", [[1, 1, 1, 3, 1, 1, 3, 3], [1, 1, 1, 3] * 2], ids=["same change", "no change"])
def test_identical_participants_get_the_models_error_and_not_zero(random_term, scores, tmp_path):
    frame = pd.DataFrame({"id": np.arange(40) // 8, "time": np.arange(40) // 4 % 2, "pas": scores * 5})
    model = BinaryPAS(f"pas ~ time{random_term}").fit(frame)
    expected = smf.logit("y ~ time", frame.assign(y=(frame["pas"] > 1) * 1)).fit(disp=False)
    save_model(model, tmp_path / "model.json")
    for fitted in model, load_model(tmp_path / "model.json"):
        assert select_diagnostics(fitted.summary().notes, "degenerate_robust_errors")
        row = get_summary_row(fitted, "time")
        assert_close([row["std_error"], fitted.to_statsmodels().bse["time"]], [expected.bse["time"]] * 2, 1e-4)
        assert_close(row["p_value"], 2 * stats.t.sf(abs(expected.tvalues["time"]), 4), 1e-4)
    assert_close(model.anova().to_frame()["p_value"], [stats.f.sf(max(expected.llr, 0), 1, 4)], 1e-3)
    risks = np.mean(np.reshape(scores, (2, 4)) > 1, axis=1)
    assert_close(model.contrasts("time", at_least=3).to_frame()["std_error"], [np.sqrt(risks @ (1 - risks) / 20)], 1e-4)
    assert (model.predict_risk_interval(frame, at_least=3).eval("conf_high - conf_low") > 0.3).all()


def test_zero_within_participant_change_gets_the_model_based_error():
    frame = pd.DataFrame({"id": np.arange(48) // 8, "time": np.arange(48) // 4 % 2})
    frame["pas"] = np.where(frame.index % 4 < frame["id"] % 3 + 1, 3, 1)
    row = get_summary_row(BinaryPAS("pas ~ time").fit(frame), "time")
    assert_close(row[["std_error", "p_value"]], [np.sqrt(2 / (24 * 0.25)), 1], 1e-4)
