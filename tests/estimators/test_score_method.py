"""`score` returns the mean information gain over the training class proportions."""

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    load_dataset,
    make_balanced_frame,
    parametrize_estimators,
)

from skpas import OrdinalPAS, recode

TERMS = "consistency + age"
FORMULA = f"pas ~ {TERMS}"


@pytest.fixture
def frame():
    return load_dataset()


def compute_information_gain(predicted, labels, outcomes, training):
    proportions = pd.Series(list(training)).value_counts(normalize=True)
    pairs = zip(np.asarray(predicted), outcomes, strict=True)
    return np.mean([np.log(p[list(labels).index(k)] / proportions[k]) if k in proportions else 0 for p, k in pairs])


@parametrize_estimators
def test_training_score_equals_mean_log_likelihood_gain(make_model, frame):
    model, null = make_model(FORMULA).fit(frame), make_model("pas ~ 1").fit(frame)
    assert_close(model.score(frame), (model.log_likelihood_ - null.log_likelihood_) / 400, 1e-9)
    assert_close(null.score(frame.tail(50)), 0, 1e-7)


def test_score_uses_categories_when_fitted_without_y(frame):
    train, test = frame.head(300).query("pas != 7"), frame.tail(100)
    model = OrdinalPAS(FORMULA, scheme="categorical").fit(train)
    outcomes, training = (recode(rows["pas"], "categorical").astype(str) for rows in (test, train))
    assert "C" in set(outcomes)
    assert_close(
        model.score(test), compute_information_gain(model.predict_proba(test), "ABCD", outcomes, training), 1e-12
    )


@pytest.mark.parametrize("make_labels", [lambda pas: pas, lambda pas: pas >= 6], ids=["scores", "aspiration"])
def test_score_uses_classes_when_fitted_with_y(make_labels, frame):
    train, test = frame.head(300).query("pas != 4"), frame.tail(100)
    model = OrdinalPAS(FORMULA, scheme="categorical").fit(train, make_labels(train["pas"]))
    expected = compute_information_gain(
        model.predict_proba(test), model.classes_, make_labels(test["pas"]), make_labels(train["pas"])
    )
    assert_close(model.score(test, make_labels(test["pas"])), expected, 1e-12)


def test_score_with_count_columns_is_per_observation():
    table = (
        pd.crosstab(make_balanced_frame()["consistency"], make_balanced_frame()["pas"])
        .set_axis(list("ABCD"), axis=1)
        .reset_index()
    )
    expected = OrdinalPAS("pas ~ consistency").fit(make_balanced_frame()).score(make_balanced_frame())
    assert_close(OrdinalPAS("A + B + C + D ~ consistency").fit(table).score(table), expected, 1e-9)
