"""Frequency weights and count columns are equivalent to repeated rows."""

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    assert_same_fit,
    expand_counts,
    load_dataset,
    make_balanced_frame,
    make_frame_from_counts,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, OrdinalPAS
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"


@parametrize_estimators
@pytest.mark.parametrize("terms", ["consistency + age", "center(age)", "scale(age)", "bs(age, df=5)", "poly(age, 2)"])
def test_integer_weights_match_expanded_rows(make_model, terms):
    frame = load_dataset().assign(count=lambda rows: np.where(rows["age"].between(44, 80), rows["count"] ** 2 - 1, 0))
    weighted = make_model(f"pas ~ {terms}").fit(frame, sample_weight=frame["count"])
    assert_same_fit(weighted, make_model(f"pas ~ {terms}").fit(expand_counts(frame)))


def test_zero_weight_levels_and_scores_are_excluded():
    frame = pd.concat(
        [make_balanced_frame().assign(count=1), make_frame_from_counts(nectar={1: 2, 7: 2}).assign(count=0)]
    )
    assert_same_fit(
        OrdinalPAS(FORMULA).fit(frame, sample_weight=frame["count"]), OrdinalPAS(FORMULA).fit(make_balanced_frame())
    )


def test_center_uses_count_weighted_mean():
    frame = load_dataset().assign(safe=lambda rows: rows["count"] * (rows["pas"] < 3))
    frame["unsafe"] = frame["count"] - frame["safe"]
    count_model = BinaryPAS("safe + unsafe ~ center(age)").fit(frame)
    assert_same_fit(count_model, BinaryPAS("pas ~ center(age)", scheme="unsafe").fit(expand_counts(frame)))


@parametrize_estimators
@pytest.mark.parametrize("invalid_weight", [-1, np.nan, np.inf])
def test_negative_or_nonfinite_weight_raises(make_model, invalid_weight):
    with raises_error(SkpasError, "invalid_sample_weight", "sample_weight"):
        make_model(FORMULA).fit(make_balanced_frame(), sample_weight=[invalid_weight] + [1] * 39)


def test_negative_count_raises():
    with raises_error(SkpasError, "invalid_counts", "unsafe"):
        BinaryPAS("safe + unsafe ~ x").fit(pd.DataFrame({"x": [0, 1], "safe": [4, 5], "unsafe": [3, -1]}))


def test_fractional_weight_preserves_polynomial_scale():
    weighted_model = OrdinalPAS("pas ~ poly(age, 2)").fit(load_dataset(), sample_weight=np.r_[1.001, np.ones(399)])
    assert_close(weighted_model.coef_, OrdinalPAS("pas ~ poly(age, 2)").fit(load_dataset()).coef_, 0.01)
