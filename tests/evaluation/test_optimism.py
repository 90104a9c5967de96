"""The bootstrap correction of optimism, compared with explicit resampling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, ParticipantKFold, validate
from skpas._diagnostics import collect_diagnostics, select_diagnostics
from skpas.datasets import make_swallows
from skpas.evaluation.optimism import BootstrapRefitter, draw_counts
from skpas.evaluation.validation_data import prepare_data
from skpas.exceptions import SkpasError
from tests.support import raises_error

SWALLOWS, FORMULA = make_swallows(20), "pas ~ consistency + age"
CLUSTER_CODES = SWALLOWS["id"].to_numpy() - 1
OPTIONS = {"cv": "bootstrap", "resamples": 100, "random_state": 0}


def make_refitter(model, frame=SWALLOWS):
    return BootstrapRefitter(model, prepare_data([model], frame, None, None, None)[0], 0, 6)


def build_resample(counts):
    identifiers = np.arange(1, 21).repeat(counts)
    return pd.concat(SWALLOWS[SWALLOWS["id"] == old].assign(id=new) for new, old in enumerate(identifiers))


def test_optimism_and_net_benefit_match_explicit_resampling():
    model, differences = OrdinalPAS(FORMULA, scheme="depth"), []

    def compute_metrics(frame):
        risks, events = model.predict_risk(frame).round(12), frame["pas"] >= 6
        net_benefit = np.mean((risks >= 0.2) * np.where(events, 1, -0.25))
        return np.array(
            [roc_auc_score(events, risks), brier_score_loss(events, risks), model.score(frame), net_benefit]
        )

    table = validate(model, SWALLOWS, **OPTIONS)
    for counts in draw_counts(CLUSTER_CODES, 100, 0):
        model.fit(resample := SWALLOWS.take(np.arange(240).repeat(counts[CLUSTER_CODES])))
        differences.append(compute_metrics(resample) - compute_metrics(SWALLOWS))
    model.fit(SWALLOWS)
    actual = [
        *get_column(table, "estimate")[["AUC", "Brier", "information gain"]],
        *table.compute_net_benefit(0.2).to_frame()["estimate"],
    ]
    assert_allclose(actual, compute_metrics(SWALLOWS) - np.mean(differences, axis=0), atol=1e-7)
    assert table.compute_calibration_curve().to_frame()["estimate"].between(0, 1).all()


def get_column(table, name):
    return table.to_frame().set_index("metric")[name]


@pytest.mark.parametrize(
    ("model", "is_batched"),
    [
        (BinaryPAS("I(pas >= 6) ~ consistency * group + np.log(age)"), True),
        (OrdinalPAS(FORMULA), True),
        (OrdinalPAS(FORMULA, scheme="depth", logits="adjacent"), True),
        (MultinomialPAS(FORMULA, scheme="three-level"), True),
        (BinaryPAS("pas ~ rare + age", scheme="aspiration"), True),
        (OrdinalPAS("pas ~ bs(age, df=3)", scheme="depth", alpha=1), False),
        (OrdinalPAS(FORMULA, scheme="depth", alpha=1), False),
        (OrdinalPAS(FORMULA, scheme="categorical"), False),
    ],
)
def test_weighted_refits_equal_fits_to_resampled_rows(model, is_batched):
    frame = SWALLOWS.assign(
        rare=np.where(SWALLOWS["id"] < 4, "yes", "no"), age=SWALLOWS["age"].mask(SWALLOWS.index == 50)
    )
    with collect_diagnostics():
        refitter, counts = make_refitter(model, frame), draw_counts(CLUSTER_CODES, 25, 0)
        results = refitter.refit_together(counts)
        assert bool(results) == is_batched
        for index, actual in results.items():
            expected = refitter.refit_resample(counts[index])
            assert len(expected.row_errors) == 1
            for name in "risks", "gains":
                assert_allclose(*(np.delete(getattr(item, name), 50) for item in (actual, expected)), atol=1e-6)


@pytest.mark.parametrize("term", ["id", "group:id"])
def test_participant_drawn_twice_gets_two_identifiers(term):
    model, (counts,) = OrdinalPAS(f"{FORMULA} + (1 | {term})", scheme="depth"), draw_counts(CLUSTER_CODES, 1, 0)
    expected = clone(model).fit(build_resample(counts)).predict_risk(SWALLOWS)
    assert_allclose(make_refitter(model).refit_resample(counts).risks, expected, atol=1e-6)


def test_raters_keep_their_identifiers_in_a_resample():
    frame, (counts,) = (
        SWALLOWS.assign(rater=SWALLOWS["pas"] // 3 + SWALLOWS.index % 4),
        draw_counts(CLUSTER_CODES, 1, 0),
    )
    model = OrdinalPAS(f"{FORMULA} + (1 | rater)", scheme="depth")
    expected = clone(model).fit(frame.take(np.arange(240).repeat(counts[CLUSTER_CODES]))).predict_risk(frame)
    assert_allclose(make_refitter(model, frame).refit_resample(counts).risks, expected, atol=1e-6)


class DisjointParticipantsClassifier(ClassifierMixin, BaseEstimator):
    """Scores 1 if no value of the first column was in training, and raises otherwise."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), set(np.asarray(X)[:, 0])
        return self

    def predict_proba(self, X):
        return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))

    def score(self, X, y):
        assert self.seen_.isdisjoint(np.asarray(X)[:, 0])
        return 1


@pytest.mark.parametrize("cv", [None, 3, KFold(3, shuffle=True), GroupKFold(3), ParticipantKFold(3)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_inner_search_keeps_every_copy_of_a_participant_together(cv, is_nested):
    search = GridSearchCV(DisjointParticipantsClassifier(), {"unused": [0]}, cv=cv, error_score="raise")
    model = make_pipeline(StandardScaler(), search)
    if is_nested:
        model = GridSearchCV(search, {"refit": [True]}, cv=2, error_score="raise")
    refitter = make_refitter(model, SWALLOWS.assign(x=SWALLOWS["id"] * 1.5)[["x", "id", "pas"]])
    assert refitter.refit_resample(draw_counts(CLUSTER_CODES, 1, 0)[0]).risks.shape == (240,)
    assert search.cv is cv


def test_failed_resamples_are_counted():
    frame = SWALLOWS.assign(pas=np.where(SWALLOWS.index.isin([0, 1, 12, 13]), 8, 1))
    table = validate(BinaryPAS("pas ~ 1", scheme="aspiration"), frame, **OPTIONS)
    expected = (draw_counts(CLUSTER_CODES, 100, 0)[:, :2].sum(axis=1) == 0).sum()
    assert select_diagnostics(table.notes, "failed_resamples")[0].fields["n_failed"] == expected > 0


def test_model_that_memorizes_rows_is_refused():
    frame = SWALLOWS[["pas"]].assign(noise=np.random.default_rng(0).normal(size=240))
    with raises_error(SkpasError, "overfitted_bootstrap", "cv=5"):
        validate(DecisionTreeClassifier(), frame, **OPTIONS)


def test_size_limit_raises_before_any_fit():
    with raises_error(SkpasError, "size_limit", "20,000,000"):
        validate(OrdinalPAS("pas ~ age"), pd.concat([SWALLOWS] * 10), cv="bootstrap", resamples=10_000)
