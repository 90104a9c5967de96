"""validate without refitting, by subgroup and site by site; its curves; and compare_classifiers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import skpas
from skpas import BinaryPAS, OrdinalPAS, PASRecoder, compare_classifiers, validate
from skpas._diagnostics import select_diagnostics
from skpas.datasets import make_swallows
from skpas.exceptions import DroppedRowsWarning, PredictionWarning, SkpasError
from skpas.metrics import information_gain, neg_ranked_probability_score, neg_risk_brier, risk_auc
from tests.support import raises_error, warns_diagnostic

SWALLOWS = make_swallows(45).assign(site=lambda frame: np.array(["north", "east", "west"])[frame["id"] % 3])
NUMERIC_FRAME, FORMULA = SWALLOWS[["id", "age", "volume", "pas"]], "pas ~ consistency + age"
MODEL, OPTIONS = OrdinalPAS(FORMULA, scheme="depth"), {"resamples": 100, "random_state": 0}
RESTARTED_IDS = SWALLOWS.assign(id=(SWALLOWS["id"] - 1) // 3)


def get_estimates(table):
    return table.to_frame().set_index("metric")["estimate"]


def simulate_site(intercept, seed, n_rows=4000, curvature=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    return pd.DataFrame({"x": x, "pas": np.where(rng.random(n_rows) < expit(intercept + x + curvature * x**2), 8, 1)})


def test_prefit_finds_the_miscalibration_that_refitting_hides():
    fitted, external = BinaryPAS("pas ~ x", scheme="aspiration").fit(simulate_site(-2, 0)), simulate_site(-1, 1)
    table = validate(fitted, external, cv="prefit", **OPTIONS)
    assert_allclose(table.risks["risk"], fitted.predict_risk(external))
    assert get_estimates(table)["calibration intercept"] == pytest.approx(1, abs=0.15)
    assert get_estimates(table)["information gain"] == pytest.approx(fitted.score(external))
    refitted = validate(fitted, external, **OPTIONS)
    assert get_estimates(refitted)["calibration intercept"] == pytest.approx(0, abs=0.02)
    assert select_diagnostics(refitted.notes, "refitted_model")


def test_prefit_needs_neither_the_training_participant_column_nor_its_column_order():
    external = make_swallows(20, random_state=1).rename(columns={"id": "subj"}).iloc[:, ::-1]
    for model in (
        OrdinalPAS(FORMULA + " + (1 | id)", scheme="depth"),
        make_pipeline(PASRecoder("depth"), OrdinalPAS(FORMULA)),
    ):
        table = validate(model.fit(SWALLOWS), external, cv="prefit", **OPTIONS)
        assert_allclose(table.risks["risk"], skpas.predict_risk(model, external))
        assert table.notes[0].fields["column"] == "subj"
    with pytest.raises(NotFittedError):
        validate(MODEL, SWALLOWS, cv="prefit")


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda model: make_pipeline(FrozenEstimator(model))])
def test_frozen_estimator_is_reported_as_not_refitted(wrap):
    tree = DecisionTreeClassifier().fit(SWALLOWS[["volume", "age"]], SWALLOWS["pas"])
    table, expected = validate(wrap(tree), SWALLOWS, **OPTIONS), validate(tree, SWALLOWS, cv="prefit", **OPTIONS)
    assert table.metadata["validation"] == "prefit"
    assert (table.title, table.notes) == (expected.title, expected.notes)
    assert "without refitting" in table.title
    assert_allclose(table.risks["risk"], tree.predict_proba(SWALLOWS[["volume", "age"]])[:, 5:].sum(axis=1))
    assert tree.random_state is None


def test_recalibrated_frozen_estimator_has_a_note():
    frame = NUMERIC_FRAME.assign(pas=np.where(SWALLOWS["pas"] >= 6, 8, 1))
    frozen = FrozenEstimator(LogisticRegression().fit(frame[["age", "volume"]], frame["pas"]))
    assert select_diagnostics(
        validate(CalibratedClassifierCV(frozen), frame, cv=2, **OPTIONS).notes, "frozen_estimator"
    )


@pytest.mark.parametrize(
    "model", [BinaryPAS("pas ~ age + volume", scheme="unsafe"), BinaryPAS("age + volume"), LogisticRegression()]
)
def test_tuned_threshold_classifier_has_the_risks_of_its_estimator(model):
    tuned, frame = TunedThresholdClassifierCV(model, cv=2, thresholds=3), NUMERIC_FRAME
    actual = validate(tuned, frame, at_least=3, cv=2, **OPTIONS).risks
    binary_frame = frame if getattr(model, "scheme", None) else frame.assign(pas=frame["pas"] >= 3)
    expected = validate(model, binary_frame, at_least=3 if binary_frame is frame else 6, cv=2, **OPTIONS).risks
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("scorer", [risk_auc(), neg_risk_brier(), information_gain, neg_ranked_probability_score])
def test_scorers_accept_tuned_threshold_classifier(scorer):
    model, y = BinaryPAS(FORMULA, scheme="aspiration"), SWALLOWS["pas"] >= 6
    tuned = TunedThresholdClassifierCV(model, cv=2, thresholds=3).fit(SWALLOWS, y)
    assert scorer(tuned, SWALLOWS, y) == pytest.approx(scorer(model.fit(SWALLOWS, y), SWALLOWS, y))


def test_scorers_follow_severity_if_it_is_not_the_sorted_order():
    events = SWALLOWS["pas"] >= 6
    frame = SWALLOWS.assign(pas=pd.Categorical.from_codes(events.astype(int), ["safe", "aspirated"], ordered=True))
    fitted, reference = BinaryPAS(FORMULA).fit(frame), BinaryPAS(FORMULA, scheme="aspiration").fit(SWALLOWS)
    assert fitted.classes_.tolist() == ["aspirated", "safe"]
    for y in None, frame["pas"]:
        assert risk_auc("aspirated")(fitted, frame, y) == pytest.approx(
            roc_auc_score(events, reference.predict_risk(SWALLOWS))
        )
        assert neg_risk_brier("aspirated")(fitted, frame, y) == pytest.approx(neg_risk_brier()(reference, SWALLOWS))
        assert information_gain(fitted, frame, y) == pytest.approx(reference.score(SWALLOWS))


def test_scorer_divides_a_category_with_a_warning():
    fitted, scores = BinaryPAS(FORMULA, scheme="unsafe").fit(SWALLOWS), SWALLOWS["pas"]
    risks = fitted.predict_risk(SWALLOWS, 3) * (scores >= 6).sum() / (scores >= 3).sum()
    with warns_diagnostic(PredictionWarning, "cut_splits_category", "3-8"):
        assert neg_risk_brier()(fitted, SWALLOWS) == pytest.approx(-np.mean((risks - (scores >= 6)) ** 2))


def test_composite_participants_and_cluster_false():
    expected = validate(MODEL, SWALLOWS, **OPTIONS).to_frame()
    for cluster, participant in (None, ["site", "id"]), (["site", "id"], None), (False, ["id", "site"]):
        model = clone(MODEL).set_params(cluster=cluster)
        pd.testing.assert_frame_equal(
            validate(model, RESTARTED_IDS, participant=participant, **OPTIONS).to_frame(), expected
        )
    independent = validate(clone(MODEL).set_params(cluster=False), SWALLOWS, **OPTIONS)
    assert independent.risks.equals(validate(MODEL, SWALLOWS, participant=False, **OPTIONS).risks)


@pytest.mark.parametrize("model", [OrdinalPAS("pas ~ age + (1 | rater)"), OrdinalPAS("pas ~ age", cluster="rater")])
def test_model_grouped_by_rater_keeps_participants_whole(model):
    folds = validate(model, SWALLOWS.assign(rater=SWALLOWS.index % 5), cv=2, **OPTIONS).risks["fold"]
    assert (folds.groupby(SWALLOWS["id"]).nunique() == 1).all()


def test_value_that_resembles_a_missing_code_only_in_a_fold_is_kept():
    frame = SWALLOWS.assign(v=np.r_[75, np.arange(538) % 24 + 1, 99])
    expected = validate(OrdinalPAS("pas ~ I(v)"), frame, holdout="site", **OPTIONS).risks
    pd.testing.assert_frame_equal(validate(OrdinalPAS("pas ~ v"), frame, holdout="site", **OPTIONS).risks, expected)
    with raises_error(SkpasError, "missing_value_code", "999"):
        validate(OrdinalPAS("pas ~ v"), frame.replace({"v": {99: 999}}), **OPTIONS)


@pytest.mark.parametrize("response", ["score", ""])
def test_scores_that_resemble_category_codes_only_in_a_fold_are_kept(response):
    frame = SWALLOWS.assign(pas=SWALLOWS["pas"].clip(upper=3).mask(SWALLOWS["id"] == 1, 7))
    model, options = OrdinalPAS(f"{response} ~ age", scheme="three-level"), {"at_least": 2, "cv": 2} | OPTIONS
    expected = validate(OrdinalPAS("pas ~ age", scheme="three-level"), frame, **options).risks
    renamed = frame.rename(columns={"pas": "score"})
    pd.testing.assert_frame_equal(validate(model, renamed, outcome="score", **options).risks, expected)
    with raises_error(SkpasError, "ambiguous_category_codes"):
        validate(model, renamed.replace({"score": {7: 3}}), outcome="score", **options)


def test_by_repeats_the_metrics_within_each_level():
    fitted = clone(MODEL).fit(make_swallows(random_state=1))
    table = validate(fitted, pl.from_pandas(SWALLOWS), cv="prefit", by="site", **OPTIONS).to_frame()
    assert table["site"].unique().tolist() == ["all", "east", "north", "west"]
    for site, rows in [("all", SWALLOWS), *SWALLOWS.groupby("site")]:
        actual = table[table["site"] == site].drop(columns="site").reset_index(drop=True)
        pd.testing.assert_frame_equal(actual, validate(fitted, rows, cv="prefit", **OPTIONS).to_frame())


def test_holdout_predicts_each_site_from_the_others():
    table = validate(MODEL, RESTARTED_IDS, holdout="site", participant=["site", "id"], **OPTIONS)
    aucs = table.to_frame().query("metric == 'AUC'").set_index("site")["estimate"]
    for site, rows in SWALLOWS.groupby("site"):
        risks = clone(MODEL).fit(SWALLOWS.drop(rows.index)).predict_risk(rows)
        assert_allclose(table.risks["risk"][rows.index], risks)
        assert aucs[site] == pytest.approx(roc_auc_score(rows["pas"] >= 6, risks.round(12)))


def test_missing_site_is_dropped_by_holdout_and_counts_overall_with_by():
    frame, model = (
        NUMERIC_FRAME.assign(site=SWALLOWS["site"].mask(SWALLOWS["id"] == 1)),
        DecisionTreeClassifier(max_depth=1),
    )
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "12 of 540", "site"):
        assert len(validate(model, frame, holdout="site", **OPTIONS).risks) == 528
    table = validate(OrdinalPAS("pas ~ age"), frame, by="site", **OPTIONS)
    assert len(table.risks) == 540
    assert select_diagnostics(table.notes, "missing_level")


def test_calibration_curve_matches_statsmodels_spline_and_covers_true_risks():
    fitted, external = (
        BinaryPAS("pas ~ x", scheme="aspiration").fit(simulate_site(-1, 0)),
        simulate_site(-1, 1, curvature=0.25),
    )
    table = pickle.loads(pickle.dumps(validate(fitted, external, cv="prefit", **OPTIONS)))
    curve, logits = table.compute_calibration_curve().to_frame(), pd.DataFrame({"z": logit(table.risks["risk"])})
    low, *inner, high = logits["z"].quantile([0.05, 0.35, 0.65, 0.95])
    design = model_matrix(f"0 + cr(z, knots={inner}, lower_bound={low}, upper_bound={high})", logits)
    grid = design.model_spec.get_model_matrix(pd.DataFrame({"z": logit(curve["risk"])}))
    expected = sm.Logit(table.risks["event"], design).fit(disp=False).predict(grid)
    assert_allclose(curve["estimate"], expected, atol=1e-3)
    x = (logit(curve["risk"]) - fitted.intercept_[0]) / fitted.coef_[0, 0]
    assert expit(-1 + x + 0.25 * x**2).between(curve["conf_low"], curve["conf_high"]).mean() > 0.7


@pytest.mark.parametrize("formula", ["pas ~ 1", "pas ~ time"])
def test_calibration_curve_of_few_distinct_risks_is_the_observed_share(formula):
    table = validate(BinaryPAS(formula, scheme="aspiration").fit(SWALLOWS), SWALLOWS, cv="prefit", **OPTIONS)
    curve = table.compute_calibration_curve().to_frame()
    assert_allclose(curve["estimate"], curve["risk"], atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"holdout": "site"}, {"cv": "bootstrap", "by": "site"}])
def test_comparison_rows_match_separate_validations(options):
    models = {
        "age": OrdinalPAS("pas ~ age", scheme="depth"),
        "both": MODEL,
        "same": OrdinalPAS("pas ~ age", scheme="depth"),
    }
    table = compare_classifiers(models, SWALLOWS, **options, **OPTIONS).to_frame()
    age, both, same = (table[table["model"] == name].reset_index(drop=True) for name in models)
    expected = validate(MODEL, SWALLOWS, **options, **OPTIONS).to_frame()
    pd.testing.assert_frame_equal(both[expected.columns], expected)
    assert age["difference"].isna().all()
    assert_allclose(both["difference"], both["estimate"] - age["estimate"])
    assert (same["difference"] == 0).all()


def test_difference_interval_matches_paired_bootstrap():
    models = {
        "age": OrdinalPAS("pas ~ age", scheme="depth", cluster="id"),
        "logistic": LogisticRegression(max_iter=999),
    }
    frame = NUMERIC_FRAME.assign(age=(NUMERIC_FRAME["age"] - 68) / 10, volume=NUMERIC_FRAME["volume"] / 10)
    row = compare_classifiers(models, frame, resamples=2000, random_state=0).to_frame().iloc[7]
    risks = [validate(model, frame, **OPTIONS).risks for model in models.values()]
    first, second = (((table["risk"] - table["event"]) ** 2).groupby(frame["id"]).mean() for table in risks)
    means = np.random.default_rng(1).choice(second - first, (20_000, 45)).mean(axis=1)
    assert (row["model"], row["metric"]) == ("logistic", "Brier")
    actual = [row["difference_low"], row["difference_high"]]
    assert_allclose(actual, np.quantile(means, [0.025, 0.975]), atol=0.25 * means.std())


def test_comparison_drops_a_row_for_all_models():
    frame = SWALLOWS.assign(age=SWALLOWS["age"].mask(SWALLOWS["id"] == 1))
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "12 of 540"):
        table = compare_classifiers({"a": OrdinalPAS("pas ~ volume"), "b": MODEL}, frame, **OPTIONS)
    assert dict(table.facts)["Swallows"].startswith("528,")
    with raises_error(SkpasError, "invalid_parameter", "models"):
        compare_classifiers([MODEL, MODEL], SWALLOWS)


@pytest.mark.parametrize(
    ("arguments", "code", "names"),
    [
        ({"holdout": "site", "frame": SWALLOWS.query("site == 'east'")}, "too_few_levels", ["1 level"]),
        ({"holdout": "site", "frame": RESTARTED_IDS}, "split_participants", ["15", "['site', 'id']"]),
        ({"holdout": "site", "model": OrdinalPAS("pas ~ site")}, "no_predictable_rows", ["'site'"]),
        ({"holdout": "site", "cv": "bootstrap"}, "invalid_parameter", ["holdout"]),
        (
            {"by": "site", "frame": SWALLOWS.assign(pas=SWALLOWS["pas"].mask(SWALLOWS["site"] == "east", 1))},
            "too_few_events",
            ["'east' has 0 and 15"],
        ),
        ({"by": "id"}, "too_many_levels", ["45"]),
        ({"by": ["site"]}, "invalid_parameter", ["by"]),
        ({"by": "sight"}, "unknown_column", ["'site'"]),
        ({"by": "metric", "frame": SWALLOWS.rename(columns={"site": "metric"})}, "duplicate_column", ["'metric'"]),
    ],
)
def test_invalid_argument_raises(arguments, code, names):
    with raises_error(SkpasError, code, *names):
        validate(**{"model": MODEL, "frame": SWALLOWS} | OPTIONS | arguments)


@pytest.mark.parametrize("thresholds", [[], [0.2, 20], 0, "high", [np.nan]])
def test_invalid_thresholds_raise(thresholds):
    with raises_error(SkpasError, "invalid_parameter", "thresholds"):
        validate(MODEL, SWALLOWS, **OPTIONS).compute_net_benefit(thresholds)
