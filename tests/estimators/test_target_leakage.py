"""The response, or a recoding of it, is not used implicitly as a predictor."""

import pytest
from support import (
    assert_same_fit,
    load_dataset,
    raises_error,
)

from skpas import OrdinalPAS
from skpas.exceptions import SkpasError

TERMS = "consistency + age"
FORMULA = f"pas ~ {TERMS}"


@pytest.fixture
def frame():
    return load_dataset()


@pytest.mark.parametrize(("formula", "with_y"), [("pas ~ .", False), ("pas ~ .", True), ("~ .", True), (None, True)])
def test_response_column_is_excluded_from_predictors(formula, with_y, frame):
    frame = frame[["consistency", "pas", "age"]]
    model = OrdinalPAS(formula, scheme="depth").fit(frame, frame["pas"] if with_y else None)
    assert_same_fit(model, OrdinalPAS(FORMULA, scheme="depth").fit(frame))


@pytest.mark.parametrize("formula", [None, "~ ."])
@pytest.mark.parametrize(
    ("make_leaked_column", "make_labels"),
    [
        (lambda pas: (pas - 4) / 2.5, lambda pas: pas),
        (lambda pas: pas >= 6, lambda pas: pas),
        (lambda pas: pas, lambda pas: pas >= 6),
    ],
    ids=["scaled", "coarser", "finer"],
)
def test_predictor_derived_from_response_raises(formula, make_leaked_column, make_labels, frame):
    X = frame[["age"]].assign(rating=make_leaked_column(frame["pas"]))
    with raises_error(SkpasError, "target_leakage", "rating"):
        OrdinalPAS(formula).fit(X, make_labels(frame["pas"]).to_numpy())


def test_derived_predictor_is_allowed_if_explicit_or_sample_is_small(frame):
    X, y = frame[["age"]].assign(rating=(frame["pas"] >= 6) * 1), frame["pas"].to_numpy()
    assert OrdinalPAS("~ age + rating", alpha=1.0).fit(X, y).coef_[1] > 1
    assert OrdinalPAS(alpha=1.0).fit(X.head(29), y[:29]).coef_[1] > 1
    with raises_error(SkpasError, "target_leakage", "rating"):
        OrdinalPAS(alpha=1.0).fit(X.head(30), y[:30])
