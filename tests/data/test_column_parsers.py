"""The parsers of numbers, outcomes and identifiers that the packages share."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error

from skpas._data.encoding import drop_unused_levels, encode_labels, parse_number
from skpas._data.identifiers import is_identifier_name
from skpas._data.outcomes import assign_categories, encode_outcome
from skpas._design.model_frame import expand_counts
from skpas.exceptions import DataError


@pytest.mark.parametrize(
    ("text", "decimal_marks", "expected"),
    [
        (" -1.5E2 ", "", -150),
        ("1,234", "", None),
        ("1,234", ".,", 1234),
        ("1,234", ",.", 1.234),
        ("1.234,5", ".,", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("1,5", ".", None),
        ("nan", "", None),
        ("1e999", ".", None),
    ],
)
def test_parse_number(text, decimal_marks, expected):
    assert parse_number(text, decimal_marks) == expected


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-1, 4)))
def test_drop_unused_levels_preserves_values(codes):
    new_codes, levels = drop_unused_levels(np.array(codes, dtype=int), "abcde")
    assert [[*levels, None][code] for code in new_codes] == [[*"abcde", None][code] for code in codes]
    assert set(new_codes) - {-1} == set(range(len(levels)))


@pytest.mark.parametrize(
    ("values", "expected_levels"),
    [(["7-8", "1-3", "4-6"], ["1-3", "4-6", "7-8"]), ([1.0, 0.0], [0, 1]), (["Y", "x", "z"], ["x", "Y", "z"])],
)
def test_models_and_descriptives_agree_on_level_order(values, expected_levels):
    column = np.array([*values, " "], dtype=object)
    outcome = encode_outcome("y", column, None)
    assert outcome.unique_values == assign_categories(encode_labels("y", column), None, False).labels == expected_levels
    assert outcome.codes.tolist() == [*map(expected_levels.index, values), -1]


def test_constant_score_is_not_binary_and_zero_is_not_a_score():
    assert encode_outcome("y", np.array([1, 1]), None).unique_values == list("12345678")
    with raises_error(DataError, "invalid_score", "0 (1 row)"):
        encode_outcome("y", np.array([0, 1, 2]), None)


@pytest.mark.parametrize("name", ["subj", "pt", "ppt", "case_no", "record", "studyid", "Patient ID", "MRN", "site_id"])
def test_identifier_names_are_detected(name):
    assert is_identifier_name(name)


@pytest.mark.parametrize("name", ["liquid", "thyroid", "age", "patient_age"])
def test_other_names_are_not_identifiers(name):
    assert not is_identifier_name(name)


def test_expand_counts_multiplies_counts_by_row_weights():
    row_indices, weights = expand_counts(np.array([1.0, 0, 2, 3]), np.array([1.0, 10]))
    assert (row_indices.tolist(), weights.tolist()) == ([0, 0, 1, 1], [1, 0, 20, 30])
