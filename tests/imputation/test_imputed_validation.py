"""`validate` of a `MultipleImputation`, on simulated swallows with missing predictors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

from skpas import MultipleImputation, OrdinalPAS, PASRecoder, validate
from skpas.datasets import make_swallows
from skpas.exceptions import DroppedRowsWarning

COMPLETE = make_swallows(30)
INCOMPLETE = COMPLETE.assign(
    age=COMPLETE["age"].mask(COMPLETE["id"] % 4 == 0), consistency=COMPLETE["consistency"].mask(COMPLETE.index % 7 == 0)
)
FORMULA, FOLDS = "pas ~ consistency + age", COMPLETE["id"] % 3


def make_model(formula=FORMULA, scheme="aspiration", **options):
    return MultipleImputation(OrdinalPAS(formula, scheme=scheme), 3, **options)


def run_validation(model, frame, **options):
    return validate(model, frame, **{"cv": PredefinedSplit(FOLDS), "random_state": 0, "resamples": 100} | options)


def test_complete_data_give_the_validation_of_the_inner_model():
    expected, actual = (run_validation(model, COMPLETE) for model in (make_model().model, make_model()))
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())


def test_held_out_risks_depend_on_neither_held_out_scores_nor_auxiliary_columns():
    changed = INCOMPLETE.assign(pas=INCOMPLETE["pas"].mask(FOLDS == 0, 9 - INCOMPLETE["pas"]))
    frames = (frame.assign(proxy=frame["pas"] + frame.index % 5) for frame in (INCOMPLETE, changed))
    first, second = (run_validation(make_model(auxiliary="proxy"), frame).risks["risk"] for frame in frames)
    assert first.index.equals(INCOMPLETE.index)
    assert_allclose(first[FOLDS == 0], second[FOLDS == 0], rtol=1e-12)
    assert not np.allclose(first[FOLDS != 0], second[FOLDS != 0])


def test_complete_rows_get_the_pooled_risk_and_a_participant_gets_one_imputed_age():
    fitted = make_model("pas ~ age", random_state=0).fit(INCOMPLETE)
    risks, is_complete = (
        run_validation(fitted, INCOMPLETE, cv="prefit").risks["risk"],
        INCOMPLETE["age"] > 0,
    )
    assert_allclose(risks[is_complete], fitted.predict_risk(INCOMPLETE[is_complete]))
    assert (risks.groupby(INCOMPLETE["id"]).nunique() == 1).all()


@pytest.mark.parametrize(
    "model",
    [
        make_model(),
        make_model(f"{FORMULA} + (1 | id)"),
        make_pipeline(PASRecoder("aspiration"), make_model(scheme=None)),
    ],
    ids=["detected", "random intercept", "pipeline"],
)
def test_value_known_on_another_row_of_the_participant_gives_the_complete_data_risks(model):
    frame = COMPLETE.assign(age=COMPLETE["age"].where(COMPLETE.index % 12 == 0))
    assert_allclose(run_validation(model, frame).risks["risk"], run_validation(model, COMPLETE).risks["risk"])


def test_level_that_a_fold_did_not_see_drops_only_its_rows():
    frame = COMPLETE.assign(site=np.where(COMPLETE["id"] == 1, "c", np.where(COMPLETE["id"] % 2, "a", "b")))
    with pytest.warns(DroppedRowsWarning, match="12 of 360"):
        table = run_validation(make_model("pas ~ site + age"), frame.assign(age=INCOMPLETE["age"]))
    assert table.risks.index.equals(frame.index[frame["id"] != 1])
