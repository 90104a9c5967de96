"""ZeroCellChecker."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import (
    load_dataset,
    make_balanced_frame,
    make_frame_from_counts,
    make_quasi_separated_frame,
    make_zero_cell_frame,
    raises_error,
    warns_diagnostic,
)

from skpas import PASRecoder, Scheme, ZeroCellChecker
from skpas.exceptions import SkpasError, ZeroCellError, ZeroCellWarning

FORMULA = "pas ~ consistency"


def fit_checker(frame, formula=FORMULA, y=None, **options):
    return ZeroCellChecker(formula, action="ignore", **options).fit(frame, y)


def get_zero_cells(checker):
    assert list(checker.zero_cells_.columns) == ["term", "level", "category"]
    return sorted(tuple(map(str, cell)) for cell in checker.zero_cells_.to_numpy())


def test_table_without_zero_cells_passes():
    checker = ZeroCellChecker(FORMULA, action="raise")
    assert_frame_equal(checker.fit_transform(make_balanced_frame()), make_balanced_frame())
    assert get_zero_cells(checker) == []
    assert checker.separated_ == {"multinomial": False, "ordinal": False}


def test_zero_cells_warn_or_raise_according_to_action():
    names = ("consistency", "puree", "category 8")
    with warns_diagnostic(ZeroCellWarning, "zero_cells", *names):
        result = ZeroCellChecker(FORMULA).fit_transform(make_zero_cell_frame())
    with raises_error(ZeroCellError, "zero_cells", *names):
        ZeroCellChecker(FORMULA, action="raise").fit(make_zero_cell_frame())
    assert_frame_equal(result, make_zero_cell_frame())
    assert "puree" in str(fit_checker(make_zero_cell_frame()).summary())


def test_transform_does_not_require_response():
    new_frame = pd.DataFrame({"consistency": ["honey"]})
    assert_frame_equal(fit_checker(make_zero_cell_frame()).transform(new_frame), new_frame)


def test_unknown_action_raises():
    with raises_error(SkpasError, "invalid_parameter", "action"):
        ZeroCellChecker(FORMULA, action="drop").fit(make_balanced_frame())


@pytest.mark.parametrize("formula", [FORMULA, "~ consistency", None])
def test_unobserved_category_is_not_a_zero_cell(formula):
    checker = fit_checker(make_zero_cell_frame(), formula, make_zero_cell_frame()["pas"], scheme="categorical")
    assert get_zero_cells(checker) == [("consistency", "puree", "D")]
    assert list(checker.unobserved_) == ["C"]


def test_recoded_column_is_checked_by_category():
    checker = fit_checker(PASRecoder("aspiration").fit_transform(make_zero_cell_frame()))
    assert get_zero_cells(checker) == [("consistency", "puree", "6-8")]


def test_interactions_are_tabulated_and_numeric_terms_are_skipped():
    frame = load_dataset().query("not (group == 'treated' and consistency == 'thin' and pas == 8)")
    assert get_zero_cells(fit_checker(frame, "pas ~ group + consistency + age", scheme="categorical")) == []
    ((term, level, category),) = get_zero_cells(
        fit_checker(frame, "pas ~ group * consistency + age", scheme="categorical")
    )
    assert (term, category) == ("group:consistency", "D")
    assert "treated" in level
    assert "thin" in level


def test_grouping_factor_is_not_tabulated():
    assert get_zero_cells(fit_checker(load_dataset("repeated"), "pas ~ time + (1 | id)", scheme="unsafe")) == []


def test_count_columns_are_checked():
    table = pd.DataFrame({"consistency": ["puree", "thin"], "A": [12, 6], "B": [8, 7], "C": [0, 7]})
    assert get_zero_cells(fit_checker(table, "A + B + C ~ consistency")) == [("consistency", "puree", "C")]


@pytest.mark.parametrize(
    ("frame", "multinomial", "ordinal"),
    [
        (make_zero_cell_frame(), True, False),
        (make_quasi_separated_frame(), True, True),
        (make_frame_from_counts(puree={1: 5, 8: 5}, thin={1: 5, 3: 5, 8: 5}), True, False),
        (make_frame_from_counts(puree={1: 5, 3: 5}, thin={3: 5, 8: 5}), True, True),
    ],
    ids=["empty highest category", "lowest category only", "empty middle category", "one shared category"],
)
def test_separation_is_reported_per_family(frame, multinomial, ordinal):
    assert fit_checker(frame).separated_ == {"multinomial": multinomial, "ordinal": ordinal}


def test_separation_is_detected_without_zero_cells():
    frame = pd.DataFrame({"volume": np.arange(12), "group": ["a", "b"] * 6, "pas": np.repeat([1, 3, 8], 4)})
    checker = fit_checker(frame, "pas ~ group + volume")
    assert get_zero_cells(checker) == []
    assert checker.separated_ == {"multinomial": True, "ordinal": True}


def test_suggested_scheme_is_finest_without_zero_cells():
    frame = make_frame_from_counts(puree={1: 4, 2: 3, 3: 2, 7: 1}, thin={1: 4, 3: 3, 5: 2, 7: 2, 8: 3})
    scheme = Scheme(fit_checker(frame).suggested_scheme_)
    assert len(scheme) == 3
    assert [score for group in scheme.groups for score in group] == list(range(1, 9))
    assert get_zero_cells(fit_checker(frame, scheme=scheme)) == []


def test_suggested_scheme_merges_existing_categories():
    suggested = Scheme(fit_checker(make_zero_cell_frame(), scheme="categorical").suggested_scheme_)
    assert suggested.groups == ((1, 2, 4), (3, 5, 6, 7, 8))


def test_suggested_scheme_is_none_when_every_merge_has_zero_cells():
    assert fit_checker(make_quasi_separated_frame()).suggested_scheme_ is None
