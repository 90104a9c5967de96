"""Marginal and conditional predictions of random-intercept models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from support import (
    FIXED_FORMULA,
    LATER,
    MIXED_FORMULA,
    assert_close,
    assert_probabilities,
    get_summary_row,
    load_dataset,
    parametrize_estimators,
    raises_error,
)

from skpas import OrdinalPAS
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def frame():
    return load_dataset("repeated")


@pytest.fixture(scope="module")
def mixed_model():
    return OrdinalPAS(MIXED_FORMULA, scheme="depth").fit(load_dataset("repeated"))


def test_marginal_predictions_ignore_participant_column(mixed_model, frame):
    assert_close(mixed_model.predict_proba(frame), mixed_model.predict_proba(frame[["group", "time"]]), 1e-12)


def test_margins_average_over_random_intercept(mixed_model, frame):
    expected = [mixed_model.predict_risk(frame.assign(time=time)).mean() for time in ("baseline", "later")]
    assert_close(mixed_model.margins("time", at_least=6).to_frame()["estimate"], expected)
    assert abs(np.diff(logit(expected)).item()) < abs(get_summary_row(mixed_model, LATER)["estimate"])


@parametrize_estimators
def test_history_updates_risk_of_new_participants(make_model, frame):
    model = make_model(MIXED_FORMULA).fit(frame)
    prediction_frame = pd.DataFrame({"id": ["low_risk", "unknown", "high_risk"], "group": "control", "time": "later"})
    history = pd.DataFrame(
        {"id": ["high_risk", "low_risk"] * 3, "group": "control", "time": "baseline", "pas": [8, 1] * 3}
    )
    low_risk, no_history_risk, high_risk = model.predict_risk(prediction_frame, history=history)
    assert low_risk < no_history_risk < high_risk
    assert_close(no_history_risk, model.predict_risk(prediction_frame)[1], 1e-4)
    assert_probabilities(model.predict_category_proba(prediction_frame, history=history))


def test_history_without_random_intercept_raises(frame):
    with raises_error(SkpasError, "no_random_effects", "history"):
        OrdinalPAS(FIXED_FORMULA, scheme="depth").fit(frame).predict_risk(frame, history=frame)


def test_random_effects_have_one_row_per_participant(mixed_model):
    history = pd.DataFrame(
        {"id": ["low_risk", "high_risk"] * 3, "group": "control", "time": "baseline", "pas": [1, 8] * 3}
    )
    table = mixed_model.random_effects(history).to_frame().set_index("id")
    assert len(table) == 2
    assert table.loc["low_risk", "estimate"] < 0 < table.loc["high_risk", "estimate"]
