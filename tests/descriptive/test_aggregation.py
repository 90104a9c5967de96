from statistics import median_high, multimode

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error, warns_diagnostic

from skpas import SCHEMES, Scheme, aggregate, wilcoxon
from skpas._data.frames import record_scheme
from skpas.exceptions import DataError, DroppedRowsWarning, SkpasError

AGGREGATORS = {"worst": max, "mode": lambda values: max(multimode(values)), "median": median_high}


def aggregate_scores(scores, **options):
    return aggregate(pd.DataFrame({"id": "a", "pas": scores}), "pas", by="id", **options).pas.item()


def test_scheme_is_applied_before_aggregation():
    assert aggregate_scores([3, 4], scheme="categorical") == "B"
    assert aggregate_scores([3, 4]) == 4
    assert aggregate_scores([1, 2, 4, 8, 8], how="mode", scheme="categorical") == "A"


def test_ties_resolve_to_higher_score():
    assert aggregate_scores([2, 3], how="median") == 3
    assert aggregate_scores([1, 1, 5, 5, 8], how="mode") == 5


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([5, 20]), st.integers(1, 8)), min_size=1, max_size=30),
    st.sampled_from(list(AGGREGATORS)),
    st.sampled_from(list(SCHEMES)),
)
def test_aggregate_matches_statistics_module(rows, how, name):
    scheme = SCHEMES[name]
    result = aggregate(pd.DataFrame(rows, columns=["id", "ml", "pas"]), "pas", by=["id", "ml"], how=how, scheme=name)
    expected = [
        [*key, scheme.labels[AGGREGATORS[how]([scheme.find_category_index(row[2]) for row in rows if row[:2] == key])]]
        for key in sorted({row[:2] for row in rows})
    ]
    assert result.to_numpy().tolist() == expected
    assert result.pas.dtype == pd.CategoricalDtype(scheme.labels, ordered=True)


def test_aggregate_preserves_dtypes_and_level_order():
    time = pd.Categorical(["pre", "pre", "post", "post"] * 2, ["pre", "post"])
    frame = pd.DataFrame({"id": [7] * 4 + [3] * 4, "time": time, "pas": [8.0, 1, 2, 1, 5, 3, 1, 1]}, index=[0] * 8)
    original = frame.copy()
    result = aggregate(frame, "pas", by=["id", "time"])
    assert result.to_numpy().tolist() == [[3, "pre", 5], [3, "post", 1], [7, "pre", 8], [7, "post", 2]]
    assert (result.time.dtype, result.pas.dtype.kind) == (time.dtype, "i")
    assert wilcoxon(result, "pas", by="time", participant="id").to_frame().estimate.item() == -1
    result.iloc[0, 0] = 99
    pd.testing.assert_frame_equal(frame, original)


def test_categorical_outcome_uses_declared_order():
    assert aggregate_scores(["A", "C", "B"]) == "C"
    assert aggregate_scores(pd.Categorical(["mild", "bad"], ["mild", "bad"], ordered=True)) == "bad"
    with raises_error(DataError, "unordered_categories", "pas", "mild"):
        aggregate_scores(["mild", "bad"])


def test_scheme_attrs_are_preserved():
    frame = pd.DataFrame({"id": 1, "pas": pd.Categorical(["A", "B"], ordered=True)})
    record_scheme(frame, "pas", Scheme({"A": [1], "B": [2, 3, 4, 5, 6, 7, 8]}))
    assert frame.attrs
    assert aggregate(frame, "pas", by="id").attrs == frame.attrs


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_missing_rows_are_dropped_with_warning(frame_type):
    frame = frame_type({"id": ["a", "a", "b", None], "pas": [2, None, None, 8]})
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "3 of 4", "pas: 2", "id: 1"):
        assert aggregate(frame, "pas", by="id").to_numpy().tolist() == [["a", 2]]


@pytest.mark.parametrize("invalid_score", [0, 9, 99, 2.5])
def test_invalid_score_raises(invalid_score):
    with raises_error(DataError, "invalid_score", "pas", f"{invalid_score} (1 row)"):
        aggregate_scores([1, 2, invalid_score])


def test_zeros_and_ones_are_binary_outcome_only_without_scheme():
    assert aggregate(pd.DataFrame({"unsafe": [1, 0]}), "unsafe").unsafe.item() == 1
    with raises_error(DataError, "invalid_score", "0 (1 row)"):
        aggregate(pd.DataFrame({"pas": [1, 0]}), scheme="full")


def test_mean_aggregation_raises():
    with raises_error(SkpasError, "invalid_parameter", "how", "mean"):
        aggregate_scores([1, 2], how="mean")
