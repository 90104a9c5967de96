"""Proportional-odds tests on sparse and clustered data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from support import assert_close, join_notes, load_dataset, make_frame_from_counts, raises_error

from skpas import OrdinalPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import SkpasError

FORMULA = "pas ~ consistency"
LIKELIHOOD_RATIO_KEY, TEST_COLUMNS = ("likelihood ratio", "all"), ["statistic", "df", "p_value"]


def get_proportional_odds_frame(model):
    return model.check_proportional_odds().to_frame().set_index(["test", "term"])


def make_rare_category_frame():
    return make_frame_from_counts(puree={1: 40, 2: 20, 3: 12, 8: 8}, thin={1: 25, 2: 20, 3: 20, 4: 1, 8: 14})


def simulate_trial(n_participants, n_swallows, seed, treated_thresholds=(0.0, 1.5, 2.5)):
    """Two groups with a participant SD of 1.5. Odds are proportional unless `treated_thresholds` is changed."""
    rng = np.random.default_rng(seed)
    participant_index = np.arange(n_participants).repeat(n_swallows)
    latent = 1.5 * rng.normal(size=n_participants)[participant_index] + rng.logistic(size=len(participant_index))
    category = np.where(
        participant_index % 2, np.searchsorted(treated_thresholds, latent), np.searchsorted((0.0, 1.5, 2.5), latent)
    )
    group = np.where(participant_index % 2, "treated", "control")
    return pd.DataFrame({"id": participant_index, "group": group, "pas": np.take([1, 3, 7, 8], category)})


def test_rare_category_merge_matches_explicit_scheme():
    model = OrdinalPAS(FORMULA).fit(make_rare_category_frame())
    merged_model = OrdinalPAS(FORMULA, scheme="1|2|3|4-8").fit(make_rare_category_frame())
    assert_close(
        get_proportional_odds_frame(model).loc[LIKELIHOOD_RATIO_KEY, TEST_COLUMNS],
        get_proportional_odds_frame(merged_model).loc[LIKELIHOOD_RATIO_KEY, TEST_COLUMNS],
        1e-4,
    )
    assert_close(
        get_proportional_odds_frame(model).loc[("score", "all"), TEST_COLUMNS],
        get_proportional_odds_frame(merged_model).loc[("score", "all"), TEST_COLUMNS],
        0.02,
    )
    for table in (model.summary(), model.check_proportional_odds()):
        (note,) = select_diagnostics(table.notes, "merged_categories")
        assert "(4 and 8)" in note
    assert not select_diagnostics(merged_model.summary().notes, "merged_categories")


def test_sparse_adjacent_logit_model_has_no_merge_and_no_score_p_value():
    table = get_proportional_odds_frame(OrdinalPAS(FORMULA, logits="adjacent").fit(make_rare_category_frame()))
    assert list(table["df"]) == [3] * 4
    assert table.index[0] == LIKELIHOOD_RATIO_KEY
    assert table.loc["score", "p_value"].isna().all()


def test_small_factor_level_does_not_trigger_category_merge():
    frame = make_frame_from_counts(
        puree={1: 40, 2: 20, 3: 12, 7: 9, 8: 8}, thin={1: 25, 2: 20, 3: 20, 7: 9, 8: 14}, solid={1: 1, 2: 1}
    )
    table = get_proportional_odds_frame(OrdinalPAS(FORMULA).fit(frame))
    assert table.loc[LIKELIHOOD_RATIO_KEY, "df"] == 6
    assert table.loc["score", "p_value"].isna().all()


def test_sparse_likelihood_ratio_uses_williams_correction():
    frame = make_frame_from_counts(
        puree={1: 8, 2: 4, 3: 3, 5: 1, 7: 2, 8: 2}, thin={1: 12, 2: 9, 3: 5, 5: 5, 7: 3, 8: 6}
    )
    uncorrected, corrected = (
        OrdinalPAS(FORMULA, small_sample=small_sample).fit(frame) for small_sample in (False, True)
    )
    counts = pd.crosstab(frame["consistency"], frame["pas"]).to_numpy()
    williams_numerator = np.prod([60 * (1 / counts.sum(axis=axis)).sum() - 1 for axis in (0, 1)])
    factor = (
        get_proportional_odds_frame(uncorrected).loc[LIKELIHOOD_RATIO_KEY, "statistic"]
        / get_proportional_odds_frame(corrected).loc[LIKELIHOOD_RATIO_KEY, "statistic"]
    )
    assert_close(factor, 1 + williams_numerator / (6 * 60 * 5))
    assert "Williams" in join_notes(corrected.check_proportional_odds())
    assert "Williams" not in join_notes(uncorrected.check_proportional_odds())


def test_mixed_likelihood_ratio_uses_small_sample_correction():
    frame = simulate_trial(20, 8, seed=0)
    uncorrected, corrected = (
        OrdinalPAS("pas ~ group + (1 | id)", small_sample=small_sample).fit(frame) for small_sample in (False, True)
    )
    factor = 1 + 3 * (160 * (1 / frame["pas"].value_counts()).sum() - 1) / (6 * 160 * 3)
    assert_close(
        get_proportional_odds_frame(uncorrected).loc[LIKELIHOOD_RATIO_KEY, "statistic"],
        factor * get_proportional_odds_frame(corrected).loc[LIKELIHOOD_RATIO_KEY, "statistic"],
    )


@pytest.mark.parametrize("score_7_count", [1, 5])
def test_brant_p_value_is_missing_for_sparse_categories(score_7_count):
    frame = make_frame_from_counts(
        puree={1: 40, 2: 20, 3: 12, 8: 4}, thin={1: 25, 2: 20, 3: 20, 7: score_7_count, 8: 8}
    )
    table = get_proportional_odds_frame(OrdinalPAS(FORMULA).fit(frame))
    assert table.loc["Brant", "p_value"].isna().all()
    assert table.loc["score", "p_value"].notna().all()


def test_brant_covariance_is_valid_when_binary_curves_cross():
    rng = np.random.default_rng(0)
    x, uniform = rng.normal(size=200), rng.random(200)
    y = (uniform < expit(0.3 + 0.2 * x)) * (1 + (uniform < expit(-0.6 + 1.5 * x)))
    X = sm.add_constant(x)
    lower_fit, upper_fit = (sm.Logit(y > threshold, X).fit(disp=False) for threshold in (0, 1))
    risks = np.array([lower_fit.predict(), upper_fit.predict()])
    assert (risks[1] > risks[0]).any()
    cross_covariance = (
        lower_fit.cov_params() @ (X.T * risks.min(axis=0) * (1 - risks.max(axis=0))) @ X @ upper_fit.cov_params()
    )
    variance = (lower_fit.cov_params() + upper_fit.cov_params() - 2 * cross_covariance)[1, 1]
    table = get_proportional_odds_frame(OrdinalPAS("pas ~ x").fit(pd.DataFrame({"x": x, "pas": y + 1})))
    assert_close(table.loc[("Brant", "all"), "statistic"], (lower_fit.params[1] - upper_fit.params[1]) ** 2 / variance)


def compute_rejection_rate(n_simulations, **simulation_options):
    models = (
        OrdinalPAS("pas ~ group", cluster="id").fit(simulate_trial(14, 12, seed, **simulation_options))
        for seed in range(n_simulations)
    )
    return np.mean([get_proportional_odds_frame(model)["p_value"].iloc[0] < 0.05 for model in models])


def test_robust_test_has_power_and_controls_type_i_error_with_few_clusters():
    assert compute_rejection_rate(40, treated_thresholds=(0.0, 0.2, 2.5)) > 0.8
    assert compute_rejection_rate(200) < 0.075


def test_robust_score_is_invariant_to_row_replication():
    frame = simulate_trial(14, 12, seed=0)
    replicated_5, replicated_50 = (
        get_proportional_odds_frame(OrdinalPAS("pas ~ group", cluster="id").fit(pd.concat([frame] * n)))
        for n in (5, 50)
    )
    assert_close(replicated_5.loc["robust score", TEST_COLUMNS], replicated_50.loc["robust score", TEST_COLUMNS])


@pytest.mark.parametrize(("n_participants", "primary_test"), [(14, "robust score"), (60, "robust Wald")])
def test_primary_robust_test_depends_on_cluster_count(n_participants, primary_test):
    model = OrdinalPAS("pas ~ group", cluster="id").fit(simulate_trial(n_participants, 12, seed=0))
    assert list(get_proportional_odds_frame(model).index.unique("test")) == sorted(
        ["robust score", "robust Wald"], key=primary_test.__ne__
    )
    assert f"({primary_test})" in str(model.summary())


def make_factorial_frame(reference="nectar"):
    frame = load_dataset().assign(id=np.arange(400) % 100)
    levels = sorted(set(frame["consistency"]), key=lambda level: level != reference)
    groups = sorted(set(frame["group"]), reverse=reference != "nectar")
    return frame.astype({"consistency": pd.CategoricalDtype(levels), "group": pd.CategoricalDtype(groups)})


@pytest.mark.parametrize(
    ("random_term", "cluster", "n_tests"), [("", False, 3), ("", "id", 2), (" + (1 | id)", None, 1)]
)
def test_proportional_odds_tests_are_invariant_to_reference_level(random_term, cluster, n_tests):
    model = OrdinalPAS(f"pas ~ group * consistency{random_term}", scheme="three-level", cluster=cluster)
    first, second = (
        get_proportional_odds_frame(model.fit(make_factorial_frame(reference)))[TEST_COLUMNS]
        for reference in ("nectar", "thin")
    )
    assert len(first) == 4 * n_tests
    assert_close(first, second, 1e-4)


def test_interaction_test_has_nonproportional_marginal_terms():
    def fit_model(nonproportional):
        model = OrdinalPAS(
            "pas ~ group * consistency", scheme="three-level", nonproportional=nonproportional, small_sample=False
        )
        return model.fit(load_dataset())

    likelihood_ratio = 2 * (fit_model(True).log_likelihood_ - fit_model(["group", "consistency"]).log_likelihood_)
    assert_close(
        get_proportional_odds_frame(fit_model(None)).loc[("likelihood ratio", "group:consistency"), TEST_COLUMNS[:2]],
        [likelihood_ratio, 2],
    )


def test_violation_hint_includes_marginal_terms_of_interaction():
    wide_middle_counts, narrow_middle_counts = {1: 30, 3: 40, 8: 30}, {1: 45, 3: 10, 8: 45}
    frame = make_frame_from_counts(
        aa=wide_middle_counts, ab=narrow_middle_counts, ba=narrow_middle_counts, bb=wide_middle_counts
    )
    frame = frame.assign(group=frame["consistency"].str[0], time=frame["consistency"].str[1])
    model = OrdinalPAS("pas ~ group * time").fit(frame)
    for table in (model.summary(), model.check_proportional_odds()):
        (note,) = select_diagnostics(table.notes, "proportional_odds_violation")
        assert (note.severity, note.fields["terms"]) == ("warning", ["group:time"])
        assert "nonproportional=['group', 'time', 'group:time']" in note
        assert '--nonproportional "time" --nonproportional "group:time"' in note.render_text("cli")


@pytest.mark.parametrize("options", [{"scheme": "aspiration"}, {"scheme": "three-level", "nonproportional": True}])
def test_model_without_shared_slopes_raises(options):
    model = OrdinalPAS(FORMULA, **options).fit(load_dataset())
    with raises_error(SkpasError, "no_shared_slopes"):
        model.check_proportional_odds()


def test_separated_nonproportional_model_has_no_robust_wald_test():
    frame = make_frame_from_counts(puree={1: 40, 3: 20}, thin={1: 20, 3: 20, 8: 20}).assign(id=np.arange(120) % 30)
    table = get_proportional_odds_frame(OrdinalPAS(FORMULA, cluster="id").fit(frame))
    assert list(table.index.unique("test")) == ["robust score"]
    assert table["p_value"].notna().all()


def test_separated_binary_model_has_no_brant_p_value():
    frame = make_frame_from_counts(puree={1: 40, 3: 20}, thin={1: 20, 3: 20, 8: 20})
    table = get_proportional_odds_frame(OrdinalPAS(FORMULA).fit(frame))
    assert table.loc["Brant", "p_value"].isna().all()
    assert table.loc["score", "p_value"].notna().all()


def test_partial_proportional_odds_likelihood_ratio_matches_nested_fits():
    partial, full = (
        OrdinalPAS("pas ~ group + consistency", scheme="three-level", nonproportional=terms, small_sample=False).fit(
            load_dataset()
        )
        for terms in (["group"], True)
    )
    expected = [2 * (full.log_likelihood_ - partial.log_likelihood_), 2]
    assert_close(get_proportional_odds_frame(partial).loc[LIKELIHOOD_RATIO_KEY, TEST_COLUMNS[:2]], expected)


def make_perfectly_predicted_frame(**levels):
    frame = make_frame_from_counts(thin={1: 20, 3: 12, 8: 8}, **levels)
    return frame.assign(id=np.arange(len(frame)) % 10)


parametrize_dependence = pytest.mark.parametrize(
    ("random_term", "cluster"), [("", False), ("", None), (" + (1 | id)", None)]
)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
@parametrize_dependence
@pytest.mark.parametrize("other_levels", [{"puree": {1: 30}, "solid": {1: 30}}, {"water": {8: 10}}])
def test_uninformative_data_give_no_test(random_term, cluster, other_levels):
    model = OrdinalPAS(f"pas ~ consistency{random_term}", cluster=cluster)
    table = model.fit(make_perfectly_predicted_frame(**other_levels)).check_proportional_odds()
    assert table.to_frame()["p_value"].isna().all()
    assert [note.code for note in table.notes] == ["untestable_proportional_odds"]
    assert dict(model.summary().facts)["Proportional odds"] == "cannot be tested with these data"


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
@parametrize_dependence
@pytest.mark.parametrize("level", ["a", "z"])
def test_perfectly_predicted_level_adds_no_degrees_of_freedom(random_term, cluster, level):
    frame = make_perfectly_predicted_frame(nectar={1: 25, 3: 4, 8: 11}, **{level: {1: 30}})
    model = OrdinalPAS(f"pas ~ consistency{random_term}", cluster=cluster)
    actual, expected = (
        model.fit(rows).check_proportional_odds().to_frame().iloc[0]
        for rows in (frame, frame[frame["consistency"] != level])
    )
    assert actual["df"] == 1
    assert_close(actual["p_value"], expected["p_value"], 1e-3)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
def test_category_of_only_perfectly_predicted_rows_is_omitted():
    frame = make_frame_from_counts(thin={1: 20, 3: 12, 7: 8}, nectar={1: 25, 3: 4, 7: 11}, water={8: 10})
    actual, expected = (
        get_proportional_odds_frame(OrdinalPAS(FORMULA).fit(rows)).loc[LIKELIHOOD_RATIO_KEY, TEST_COLUMNS]
        for rows in (frame, frame[frame["consistency"] != "water"])
    )
    assert_close(actual, expected, 1e-3)
