"""The metadata, headings and test formats that reports and plots rely on."""

import math

import pytest
from support import load_dataset

from skpas import BinaryPAS, OrdinalPAS
from skpas.inference.hypotheses import HypothesisTestResult
from skpas.summaries.hypothesis_tests import format_test


def test_summary_identifies_the_type_of_each_row():
    table = OrdinalPAS("pas ~ group + (1 | id)", scheme="three-level").fit(load_dataset("repeated")).summary(0.9)
    assert table.metadata["row_types"] == ["intercept", "intercept", "coefficient", "sd"]
    assert (table.metadata["confidence_level"], table.metadata["n_participants"]) == (0.9, 24)


def test_levels_without_a_common_intercept_are_intercepts():
    table = BinaryPAS("pas ~ 0 + group + age", scheme="unsafe").fit(load_dataset()).summary()
    assert table.metadata["row_types"] == ["intercept", "intercept", "coefficient"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({}, False), ({"interaction": True}, True), ({"interaction": True, "at_least": 3}, False)],
)
def test_contrasts_identify_ratios_of_odds_ratios(arguments, expected):
    model = BinaryPAS("pas ~ group * time", scheme="unsafe").fit(load_dataset("repeated"))
    assert model.contrasts("group", by="time", **arguments).metadata["ratio_of_odds_ratios"] is expected


def test_ridge_tables_have_no_interval_or_p_value_headings():
    model = BinaryPAS("pas ~ group", scheme="unsafe", alpha=1.0).fit(load_dataset())
    assert list(model.contrasts("group").display) == ["Contrast", "OR"]
    assert list(model.margins("group").display) == ["group", "Category", "Probability"]
    assert model.summary().metadata["confidence_level"] is None


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (HypothesisTestResult(3.8415, 1), "χ²(1) = 3.84, p = 0.050"),
        (HypothesisTestResult(2.7055, 1, is_boundary=True), "χ²(1) = 2.71, p = 0.050"),
        (HypothesisTestResult(40.0, 2, 18), "F(2, 18) = 40.00, p < 0.001"),
        (HypothesisTestResult(math.nan, 0), "not available"),
    ],
)
def test_format_test(test, expected):
    assert format_test(test) == expected
