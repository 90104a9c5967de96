"""Validation and encoding of the data passed to the prediction and scoring methods."""

import numpy as np
import pandas as pd
import pytest
from frame_support import FORMULA, make_depth_model, set_missing
from support import (
    assert_close,
    assert_same_fit,
    get_summary_column,
    join_notes,
    load_dataset,
    parametrize_estimators,
    raises_error,
    warns_diagnostic,
)

from skpas import OrdinalPAS
from skpas.exceptions import (
    DataError,
    DroppedRowsWarning,
    FormulaError,
    PredictionWarning,
)

PREDICTION_METHODS = ["predict", "predict_proba", "predict_category_proba", "predict_risk"]
SCORE_FORMULA = "pas ~ consistency + age"


@pytest.fixture(scope="module")
def fitted_model():
    return make_depth_model().fit(load_dataset())


@pytest.mark.parametrize("method", PREDICTION_METHODS)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_unseen_level_raises(fitted_model, method, dtype):
    new_frame = load_dataset("new").assign(consistency=pd.Series(["thin", "honey", "puree"], dtype=dtype))
    with raises_error(DataError, "invalid_rows", "consistency", "honey"):
        getattr(fitted_model, method)(new_frame)


@pytest.mark.parametrize("term", ["C(consistency)", "consistency:age", "C(consistency, contr.sum)"])
def test_unseen_level_raises_in_any_term(term):
    model = make_depth_model(f"pas ~ {term}").fit(load_dataset())
    with raises_error(DataError, "invalid_rows", "consistency", "honey"):
        model.predict_proba(load_dataset("new").assign(consistency="honey"))


def test_declared_but_unobserved_level_raises():
    dtype = pd.CategoricalDtype(["honey", "nectar", "puree", "thin"])
    model = make_depth_model().fit(load_dataset().astype({"consistency": dtype}))
    with raises_error(DataError, "invalid_rows", "honey"):
        model.predict_proba(load_dataset("new").assign(consistency="honey").astype({"consistency": dtype}))


@pytest.mark.parametrize("method", PREDICTION_METHODS)
@pytest.mark.parametrize("name", ["age", "group"])
def test_missing_predictor_value_raises(fitted_model, method, name):
    with raises_error(DataError, "invalid_rows", name):
        getattr(fitted_model, method)(set_missing(load_dataset("new"), name, [1]))


def test_missing_predictor_column_raises(fitted_model):
    with raises_error(FormulaError, "unknown_column", "age"):
        fitted_model.predict_proba(load_dataset("new").drop(columns="age"))


def test_prediction_is_invariant_to_category_order(fitted_model):
    new_frame = load_dataset("new").astype({"consistency": pd.CategoricalDtype(["thin", "honey", "puree", "nectar"])})
    assert_close(fitted_model.predict_proba(new_frame), fitted_model.predict_proba(load_dataset("new")), 1e-12)


@pytest.mark.parametrize(
    ("fit_dtype", "predict_dtype"), [("category", int), (int, "category"), ("category", float), (int, str)]
)
def test_prediction_is_invariant_to_dtype_change_after_fit(fit_dtype, predict_dtype):
    frame = load_dataset().astype({"count": fit_dtype})
    model = make_depth_model("pas ~ count + age").fit(frame)
    predicted = model.predict_proba(load_dataset().astype({"count": predict_dtype}))
    assert_close(predicted, model.predict_proba(frame), 1e-12)


@pytest.mark.parametrize(
    "term",
    ["I(age - age.mean())", "I(age / age.max())", "I(age > age.median())", "age.rank()", "I(age - np.mean(age))"],
)
def test_non_elementwise_term_raises(term):
    with raises_error(FormulaError, "non_elementwise_term", term, "center(age)"):
        make_depth_model(f"pas ~ {term}").fit(load_dataset())


@pytest.mark.parametrize("term", ["center(age)", "scale(age)", "bs(age, df=4)", "poly(age, 2)", "consistency * age"])
def test_single_row_prediction_matches_batch_prediction(term):
    model = make_depth_model(f"pas ~ {term}").fit(load_dataset())
    assert_close(model.predict_proba(load_dataset().iloc[[7]]), model.predict_proba(load_dataset())[[7]], 1e-12)


def test_unobserved_category_has_zero_probability_and_note():
    frame = load_dataset().query("pas not in (4, 5)")
    model = make_depth_model().fit(frame)
    predicted = model.predict_category_proba(frame)
    assert list(model.categories_) == ["1", "2-3", "6-8"]
    assert (predicted["4-5"] == 0).all()
    assert len(get_summary_column(model, "Threshold")) == 2
    assert "4-5" in join_notes(model.summary())
    assert_same_fit(model, OrdinalPAS(FORMULA, scheme="three-level").fit(frame))


def test_empty_history_is_ignored_and_unmatched_history_warns():
    frame = load_dataset("repeated")
    model = OrdinalPAS("pas ~ group * time + (1 | id)", scheme="depth").fit(frame)
    assert_close(model.predict_risk(frame, history=frame.head(0)), model.predict_risk(frame), 1e-12)
    with warns_diagnostic(PredictionWarning, "unmatched_history", "'id'"):
        model.predict_risk(frame, history=frame.assign(id=frame["id"].str.lower()))


@parametrize_estimators
def test_empty_frame_returns_empty_predictions(make_model):
    model = make_model("pas ~ group * age").fit(load_dataset())
    assert model.predict_proba(load_dataset().head(0)).shape == (0, len(model.classes_))
    assert model.score(load_dataset().head(0)) == 0
    assert len(model.margins(pd.Index(["group"])).to_frame()) == 2 * len(model.classes_)


@parametrize_estimators
@pytest.mark.parametrize(("name", "value"), [("age", np.nan), ("consistency", "honey"), ("pas", np.nan)])
def test_score_drops_invalid_rows(make_model, name, value):
    model, test = make_model(SCORE_FORMULA).fit(load_dataset().head(300)), load_dataset().tail(100)
    invalid_frame = test.assign(**{name: test[name].mask(test.index >= 397, value)})
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "3 of 100", name):
        score = model.score(invalid_frame)
    assert_close(score, model.score(test.head(97)), 1e-12)


def test_value_far_outside_the_fitted_range_warns_unless_it_is_declared_real():
    frame = load_dataset()
    model, low, high = OrdinalPAS(SCORE_FORMULA, scheme="depth").fit(frame), frame["age"].min(), frame["age"].max()
    new_frame = frame.head(3).assign(age=[2 * low - high, 2 * high - low, 6900])
    model.predict_risk(new_frame.head(2))
    with warns_diagnostic(PredictionWarning, "extrapolation", "1 row", "'age'", "6900"):
        expected = model.predict_risk(new_frame)
    new_frame.attrs["no_missing_codes"] = ["age"]
    assert np.array_equal(model.predict_risk(new_frame), expected)
