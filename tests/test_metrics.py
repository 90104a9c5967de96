"""Scorers, compared with scikit-learn's metrics and used in its model selection."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, SequentialPAS, recode
from skpas.datasets import load_steele_2017, make_swallows
from skpas.exceptions import DroppedRowsWarning, PredictionWarning, SkpasError
from skpas.metrics import information_gain, neg_ranked_probability_score, neg_risk_brier, risk_auc
from tests.support import raises_error, warns_diagnostic

TRAIN, TEST = make_swallows(30), make_swallows(10, random_state=1)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(TEST))
NUMERIC_COLUMNS, FORMULA = ["age", "volume"], "pas ~ consistency + age"
SCORERS = {"gain": information_gain, "rps": neg_ranked_probability_score, "auc": risk_auc(), "brier": neg_risk_brier()}


def compute_scores(*arguments, **options):
    return {name: scorer(*arguments, **options) for name, scorer in SCORERS.items()}


class IdentityRiskClassifier(DummyClassifier):
    """Returns X as the probability of the positive class."""

    classes_ = np.array([1, 8])

    def predict_proba(self, X):
        return np.column_stack([1 - X, X])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "model",
    [
        OrdinalPAS(FORMULA + " + (1 | id)", scheme="depth"),
        MultinomialPAS("consistency + age", scheme="three-level"),
        SequentialPAS(FORMULA),
        OrdinalPAS(FORMULA),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scorers_match_sklearn(model, weights):
    columns = NUMERIC_COLUMNS if isinstance(model, Pipeline) else list(TRAIN)
    X, y = TEST[columns], TEST["pas"]
    probabilities = model.fit(TRAIN[columns], TRAIN["pas"]).predict_proba(X)
    tail_probabilities = {k: probabilities[:, k - 1 :].sum(axis=1).clip(0, 1) for k in range(2, 9)}
    brier_scores = {k: brier_score_loss(y >= k, risk, sample_weight=weights) for k, risk in tail_probabilities.items()}
    class_priors = np.bincount(y, weights, 9)[1:] if isinstance(model, Pipeline) else np.bincount(TRAIN["pas"])[1:]
    class_priors = np.tile(class_priors / class_priors.sum(), (len(y), 1))
    losses = [
        log_loss(y, predicted, sample_weight=weights, labels=range(1, 9)) for predicted in (class_priors, probabilities)
    ]
    expected = {
        "gain": losses[0] - losses[1],
        "rps": -np.mean(list(brier_scores.values())),
        "auc": roc_auc_score(y >= 6, tail_probabilities[6].round(12), sample_weight=weights),
        "brier": -brier_scores[6],
    }
    assert compute_scores(model, X, y, sample_weight=weights) == pytest.approx(expected, abs=1e-12)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 8), st.integers(0, 3)), max_size=30), st.integers(2, 8))
def test_auc_and_brier_match_sklearn_with_ties_and_weights(rows, threshold):
    risk, y, weights = np.array([*rows, (1, 1, 1), (2, 8, 1)]).T
    for scorer, metric, sign in (risk_auc, roc_auc_score, 1), (neg_risk_brier, brier_score_loss, -1):
        expected = sign * metric(y >= threshold, risk / 5, sample_weight=weights)
        assert scorer(threshold)(IdentityRiskClassifier(), risk / 5, y, weights) == pytest.approx(expected)


def test_scores_match_across_equivalent_scheme_and_response_specifications():
    model = OrdinalPAS(FORMULA, scheme="depth")
    expected = compute_scores(model.fit(TRAIN), TEST)
    assert expected["gain"] == pytest.approx(model.score(TEST))
    assert compute_scores(model, pl.from_pandas(TEST)) == pytest.approx(expected)
    assert compute_scores(model, TEST.drop(columns="pas"), TEST["pas"]) == pytest.approx(expected)
    assert compute_scores(model.fit(TRAIN, TRAIN["pas"]), TEST, TEST["pas"]) == pytest.approx(expected)
    pipeline = make_pipeline(PASRecoder("depth"), OrdinalPAS(FORMULA))
    assert compute_scores(pipeline.fit(TRAIN, TRAIN["pas"]), TEST, TEST["pas"]) == pytest.approx(expected)
    pipeline.fit(TRAIN)
    for name in "gain", "auc", "brier":
        assert pickle.loads(pickle.dumps(SCORERS[name]))(pipeline, TEST) == pytest.approx(expected[name])
    with raises_error(SkpasError, "invalid_cut", "2-3"):
        neg_ranked_probability_score(pipeline, TEST)


def test_binary_estimator_accepts_raw_scores_or_booleans():
    model, aspirated = BinaryPAS(FORMULA, scheme="aspiration"), TEST["pas"] >= 6
    expected = roc_auc_score(aspirated, model.fit(TRAIN, TRAIN["pas"]).predict_proba(TEST)[:, 1])
    assert risk_auc()(model, TEST, TEST["pas"]) == pytest.approx(expected)
    assert risk_auc()(model.fit(TRAIN, TRAIN["pas"] >= 6), TEST, aspirated) == pytest.approx(expected)
    assert risk_auc()(model, TEST) == pytest.approx(expected)
    with raises_error(SkpasError, "binary_response_threshold", "at_least=3"):
        risk_auc(3)(model, TEST, aspirated)


def test_all_ones_response_is_parsed_as_scores():
    healthy, model = (
        TEST[TEST["pas"] == 1],
        LogisticRegression(max_iter=1000).fit(TRAIN[NUMERIC_COLUMNS], TRAIN["pas"] // 6 * 7 + 1),
    )
    risk = model.predict_proba(healthy[NUMERIC_COLUMNS])[:, 1]
    assert neg_risk_brier()(model, healthy[NUMERIC_COLUMNS], healthy["pas"]) == pytest.approx(-np.mean(risk**2))
    model = BinaryPAS(FORMULA, scheme="aspiration").fit(TRAIN, TRAIN["pas"] >= 6)
    assert neg_risk_brier()(model, healthy) == pytest.approx(-np.mean(model.predict_risk(healthy) ** 2))


def test_labels_are_ordered_by_severity():
    scheme = {"safe": [1, 2], "penetration": [3, 4, 5], "aspiration": [6, 7, 8]}
    forest = RandomForestClassifier(5, max_depth=2, random_state=0).fit(
        TRAIN[NUMERIC_COLUMNS], recode(TRAIN["pas"], scheme)
    )
    risk = forest.predict_proba(TEST[NUMERIC_COLUMNS])[:, forest.classes_ != "safe"].sum(axis=1)
    actual = neg_risk_brier("penetration")(forest, TEST[NUMERIC_COLUMNS], recode(TEST["pas"], scheme))
    assert actual == pytest.approx(-brier_score_loss(TEST["pas"] >= 3, risk))
    model = OrdinalPAS(FORMULA, scheme="categorical").fit(TRAIN)
    expected = roc_auc_score(TEST["pas"].isin([3, 5, 6, 7, 8]), model.predict_risk(TEST, "B"))
    assert risk_auc("B")(model, TEST) == pytest.approx(expected)


def test_count_columns_match_expanded_rows():
    swallows = load_steele_2017()
    counts = pd.crosstab(swallows["group"], swallows["category"]).rename(columns=str).reset_index()
    for scorer in information_gain, neg_ranked_probability_score, risk_auc("C"):
        expected = scorer(OrdinalPAS("category ~ group").fit(swallows), swallows)
        assert scorer(OrdinalPAS("A + B + C + D ~ group").fit(counts), counts) == pytest.approx(expected)


def test_information_gain_of_class_priors_is_zero():
    dummy = DummyClassifier().fit(TRAIN[NUMERIC_COLUMNS], TRAIN["pas"])
    assert information_gain(dummy, TEST[NUMERIC_COLUMNS], TEST["pas"]) == pytest.approx(0, abs=1e-12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_classifier_with_refit_parameter_is_not_unwrapped_as_search():
    model = LogisticRegressionCV(Cs=2, cv=2).fit(TRAIN[NUMERIC_COLUMNS], TRAIN["pas"] >= 6)
    expected = roc_auc_score(TEST["pas"] >= 6, model.predict_proba(TEST[NUMERIC_COLUMNS])[:, 1])
    assert risk_auc()(model, TEST[NUMERIC_COLUMNS], TEST["pas"] >= 6) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.PredictionWarning")
@pytest.mark.parametrize("model", [OrdinalPAS("age + volume"), RandomForestClassifier(3, random_state=0)])
def test_scores_are_finite_when_one_group_contains_the_only_rare_score(model):
    swallows = make_swallows(8).replace({"pas": {4: 5}})
    swallows.loc[swallows["id"] == 1, "pas"], swallows.loc[20, "pas"] = 1, 4
    options = {"groups": swallows["id"], "cv": LeaveOneGroupOut(), "scoring": SCORERS, "error_score": "raise"}
    actual = cross_validate(model, swallows[NUMERIC_COLUMNS], swallows["pas"], **options)
    assert np.isfinite([actual[f"test_{name}"] for name in SCORERS]).all()


def test_auc_without_events_returns_half_and_warns():
    with warns_diagnostic(PredictionWarning, "undefined_auc", "at_least=6"):
        assert risk_auc()(OrdinalPAS(FORMULA).fit(TRAIN), TEST[TEST["pas"] < 6]) == 0.5


@pytest.mark.parametrize("name", SCORERS)
def test_invalid_rows_are_dropped_and_counted(name):
    model, invalid_frame = (
        OrdinalPAS(FORMULA).fit(TRAIN),
        TEST.astype({"age": float, "pas": float, "consistency": object}),
    )
    invalid_frame.loc[0, "age"], invalid_frame.loc[1, "consistency"], invalid_frame.loc[2, "pas"] = (
        np.nan,
        "solid",
        np.nan,
    )
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "3 of 120") as warning_records:
        assert SCORERS[name](model, invalid_frame) == pytest.approx(SCORERS[name](model, TEST.iloc[3:]))
    assert len(warning_records) == 1


@pytest.mark.parametrize("name", SCORERS)
def test_invalid_or_label_encoded_scores_raise(name):
    for model in OrdinalPAS("age"), DummyClassifier():
        with raises_error(SkpasError, "invalid_score", 99):
            SCORERS[name](model.fit(TRAIN, TRAIN["pas"]), TEST, TEST["pas"].replace(8, 99))
    with raises_error(SkpasError, "invalid_score", 0):
        SCORERS[name](DummyClassifier().fit(TRAIN, TRAIN["pas"] - 1), TEST, TEST["pas"] - 1)


@pytest.mark.parametrize("at_least", [1, 9, 0.5, None, True])
def test_invalid_at_least_raises(at_least):
    with raises_error(SkpasError, "invalid_parameter", "at_least"):
        risk_auc(at_least)


@pytest.mark.parametrize("routing", [False, True])
def test_weighted_search_matches_expanded_rows(routing):
    if not routing and not hasattr(GridSearchCV, "_check_scorers_accept_sample_weight"):
        pytest.skip("This scikit-learn gives weights to scorers only by metadata routing.")
    weights = np.random.default_rng(0).integers(1, 4, len(TRAIN))
    expanded, actual = TRAIN.loc[TRAIN.index.repeat(weights)], []
    with sklearn.config_context(enable_metadata_routing=routing):
        for frame, fit_params in (TRAIN, {"sample_weight": weights}), (expanded, {}):
            model, key = OrdinalPAS(FORMULA), "scheme"
            if routing:
                model = make_pipeline(PASRecoder(), model.set_fit_request(sample_weight=True))
                key = "pasrecoder__scheme"
            folds = list(LeaveOneGroupOut().split(frame, groups=frame["id"] % 3))
            search = GridSearchCV(model, {key: ["depth", "aspiration"]}, cv=folds, scoring=SCORERS, refit="auc")
            search.fit(frame, frame["pas"], **fit_params)
            actual.append([search.cv_results_[f"mean_test_{name}"] for name in SCORERS])
        assert np.isfinite(actual).all()
        assert_allclose(*actual, atol=1e-8)
        assert risk_auc()(search, TEST, TEST["pas"]) == risk_auc()(search.best_estimator_, TEST, TEST["pas"])


def test_scorer_can_disable_sample_weight_routing():
    weights = np.random.default_rng(0).integers(1, 4, len(TRAIN))
    with sklearn.config_context(enable_metadata_routing=True):
        model = OrdinalPAS(FORMULA).set_fit_request(sample_weight=False)
        scoring = {"weighted": risk_auc(), "unweighted": risk_auc().set_score_request(sample_weight=False)}
        params = {"sample_weight": weights, "groups": TRAIN["id"]}
        actual = cross_validate(model, TRAIN, cv=GroupKFold(3), scoring=scoring, params=params)
    unweighted = cross_validate(OrdinalPAS(FORMULA), TRAIN, groups=TRAIN["id"], cv=GroupKFold(3), scoring=risk_auc())
    assert_allclose(actual["test_unweighted"], unweighted["test_score"])
    assert not np.allclose(actual["test_weighted"], unweighted["test_score"])
