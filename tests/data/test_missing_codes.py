"""Numbers that stand for missing values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close, load_dataset, raises_error

from skpas import OrdinalPAS
from skpas._data.missing_codes import NO_MISSING_CODES_KEY, find_missing_codes
from skpas.exceptions import DataError

AGES = [40, 55, 71, 90, np.nan]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        *(([*AGES, code], [code]) for code in (999, -99, -9, 9999, 888, -1, 999.9)),
        ([*AGES, 99, 999, -9], [-9, 999]),
        ([0, 4, 30, 99], [99]),
        ([-2.1, 0.3, 1.8, -9], [-9]),
        ([1, 2, 9], [9]),
        ([*AGES, 99], []),
        ([*AGES, 1000], []),
        ([3, 40, 600, 999], []),
        ([-6, 0, 7, -9], []),
        ([0, 1, 2, -1], []),
        ([0, 3, 6, 9], []),
        ([5, 99], []),
        ([np.nan], []),
        ([], []),
    ],
)
def test_find_missing_codes(values, expected):
    assert find_missing_codes(np.array(values, dtype=float)) == expected


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(42, 100), min_size=1, max_size=6))
def test_real_age_is_accepted_in_every_subset(ages):
    assert not find_missing_codes(np.array([*ages, 99.0]))


def load_coded_ages(code=999):
    frame = load_dataset()
    frame.loc[3, "age"] = code
    return frame


@pytest.mark.parametrize("code", [999, -9])
@pytest.mark.parametrize("term", ["age", "center(age)", "I(age / 10)", "I(age > 65)", "."])
def test_fit_raises_for_code_in_predictor(code, term):
    with raises_error(DataError, "missing_value_code", "'age'", f"{code} in 1 row", "I(age)", "replace") as error_info:
        OrdinalPAS(f"pas ~ {term}").fit(load_coded_ages(code))
    assert f'--missing "age={code}"' in error_info.value.diagnostic.render_text("cli")


def test_real_value_is_fitted_when_declared():
    frame = load_coded_ages()
    expected = OrdinalPAS("pas ~ age").fit(frame.assign(age=frame["age"] + 1)).coef_
    for term in ("I(age)", "center(I(age))"):
        assert_close(OrdinalPAS(f"pas ~ {term}").fit(frame).coef_, expected)
    frame.attrs[NO_MISSING_CODES_KEY] = ["age"]
    assert_close(OrdinalPAS("pas ~ age").fit(frame).coef_, expected)
