"""Fitted state under pickling, cloning, refitting and mutation of the input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted
from support import (
    assert_close,
    assert_same_fit,
    load_dataset,
    make_quasi_separated_frame,
    parametrize_estimators,
    raises_error,
)

from skpas import OrdinalPAS, PASRecoder, SequentialPAS, ZeroCellChecker
from skpas.exceptions import SeparationError, SkpasError

FORMULA = "pas ~ consistency + age"


@parametrize_estimators
@pytest.mark.parametrize("terms", ["time * group", "poly(volume, 2)", "(1 | id)"])
def test_pickle_and_clone_preserve_results(make_model, terms):
    frame = load_dataset("repeated")
    model = make_model(f"pas ~ center(age) + {terms}").fit(frame)
    restored = pickle.loads(pickle.dumps(model))
    assert_close(restored.predict_proba(frame.head(5)), model.predict_proba(frame.head(5)), 1e-12)
    assert_close(restored.anova().to_frame()["p_value"], clone(model).fit(frame).anova().to_frame()["p_value"], 1e-9)
    assert not hasattr(clone(model), "coef_")


@parametrize_estimators
def test_refit_discards_previous_state(make_model):
    model = make_model("pas ~ group").fit(load_dataset().head(200), load_dataset()["pas"].head(200) >= 6)
    model.summary()
    model.set_params(formula=FORMULA).fit(load_dataset())
    expected_model = make_model(FORMULA).fit(load_dataset())
    assert list(model.classes_) == list(expected_model.classes_)
    assert_same_fit(model, expected_model)


def test_formula_cache_does_not_retain_levels():
    first = OrdinalPAS(FORMULA).fit(load_dataset())
    reversed_frame = load_dataset().astype({"consistency": pd.CategoricalDtype(["thin", "puree", "nectar"])})
    second = OrdinalPAS(FORMULA).fit(reversed_frame)
    puree, thin, age = first.coef_
    assert_close(second.coef_, [puree - thin, -thin, age])


def test_failed_fit_leaves_estimator_unfitted():
    model = OrdinalPAS("pas ~ consistency", firth=False)
    with raises_error(SeparationError, "separation"):
        model.fit(make_quasi_separated_frame())
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    with pytest.raises(NotFittedError):
        model.summary()


def test_failed_refit_preserves_previous_fit():
    model = OrdinalPAS("pas ~ consistency", firth=False).fit(load_dataset())
    with raises_error(SeparationError, "separation"):
        model.fit(make_quasi_separated_frame())
    assert list(model.classes_) == list(range(1, 9))
    assert_same_fit(model, clone(model).fit(load_dataset()))


@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_input_frame_is_not_mutated():
    frame = load_dataset().astype(
        {"consistency": pd.CategoricalDtype(["honey", "nectar", "puree", "thin"]), "count": float}
    )
    frame.loc[0, "age"] = np.nan
    original = frame.copy(deep=True)
    pipeline = make_pipeline(PASRecoder("depth"), ZeroCellChecker(FORMULA), OrdinalPAS(FORMULA))
    pipeline.fit(frame, ordinalpas__sample_weight=frame["count"]).score(frame)
    pipeline[-1].margins("consistency")
    with raises_error(SkpasError, "invalid_score"):
        OrdinalPAS("age ~ consistency").fit(frame)
    pd.testing.assert_frame_equal(frame, original)
    assert frame.attrs == {}


def test_mutating_input_after_fit_does_not_affect_model():
    frame = load_dataset()
    model = OrdinalPAS(FORMULA).fit(frame)
    frame.loc[:, "age"] = 1.0
    frame.loc[:, "pas"] = 8
    expected_model = OrdinalPAS(FORMULA).fit(load_dataset())
    assert_same_fit(model, expected_model)
    assert_close(
        *(estimator.margins("consistency").to_frame()["estimate"] for estimator in (model, expected_model)), 1e-9
    )


def test_sequential_model_has_no_scheme_attribute():
    assert not hasattr(SequentialPAS(), "scheme")
    assert OrdinalPAS().scheme is None
