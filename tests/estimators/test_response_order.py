"""Inference and validation of the order of response categories."""

import pytest
from support import (
    assert_same_fit,
    load_dataset,
    raises_error,
)

from skpas import MultinomialPAS, OrdinalPAS, recode
from skpas.exceptions import SkpasError

TERMS = "consistency + age"
FORMULA = f"pas ~ {TERMS}"
CUSTOM_SCHEME = {"mild": [1, 2], "bad": [3, 4, 5], "awful": [6, 7, 8]}


@pytest.fixture
def frame():
    return load_dataset()


def test_unordered_labels_raise_only_in_ordinal_model(frame):
    frame["pas"] = recode(frame["pas"], CUSTOM_SCHEME).astype(str)
    with raises_error(SkpasError, "unordered_categories", "mild"):
        OrdinalPAS(FORMULA).fit(frame)
    with raises_error(SkpasError, "unordered_categories", "mild"):
        OrdinalPAS(TERMS).fit(frame, frame["pas"])
    assert sorted(MultinomialPAS(FORMULA).fit(frame).classes_) == sorted(CUSTOM_SCHEME)


def test_non_lexical_order_raises_in_y_and_is_kept_in_column(frame):
    recoded = frame.assign(pas=recode(frame["pas"], CUSTOM_SCHEME))
    with raises_error(SkpasError, "unsorted_labels", "mild"):
        OrdinalPAS(TERMS).fit(recoded, recoded["pas"])
    model = OrdinalPAS(FORMULA).fit(recoded)
    assert model.categories_ == list(CUSTOM_SCHEME)
    assert list(model.classes_) == sorted(CUSTOM_SCHEME)
    assert_same_fit(model, OrdinalPAS(FORMULA, scheme=CUSTOM_SCHEME).fit(frame))


@pytest.mark.parametrize("scheme", ["categorical", "full", "depth"], ids=["letters", "digits", "labels"])
def test_order_is_inferred_for_letters_digits_and_scheme_labels(scheme, frame):
    labeled_frame = frame.assign(pas=recode(frame["pas"], scheme).astype(str))
    expected = OrdinalPAS(FORMULA, scheme=scheme).fit(frame)
    assert_same_fit(OrdinalPAS(FORMULA).fit(labeled_frame), expected)
    assert_same_fit(OrdinalPAS(TERMS).fit(labeled_frame, labeled_frame["pas"]), expected)


def test_other_scale_requires_categorical_and_sorts_numerically(frame):
    rated = frame.assign(rating=frame["pas"] * 5)
    expected = OrdinalPAS(FORMULA).fit(frame)
    with raises_error(SkpasError, "invalid_score", "C(rating)"):
        OrdinalPAS(f"rating ~ {TERMS}").fit(rated)
    assert_same_fit(OrdinalPAS(f"C(rating) ~ {TERMS}").fit(rated), expected)
    assert_same_fit(OrdinalPAS(f"rating ~ {TERMS}").fit(rated.astype({"rating": "category"})), expected)
