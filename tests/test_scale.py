"""Scheme and recode."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error

from skpas import SCHEMES, Scheme, recode
from skpas.exceptions import DataError, SchemeError

EXPECTED_LABELS = {
    "full": "1 2 3 4 5 6 7 8",
    "categorical": "A A B A B B C D",
    "unsafe": "1-2 1-2 3-8 3-8 3-8 3-8 3-8 3-8",
    "invasion": "1 2-8 2-8 2-8 2-8 2-8 2-8 2-8",
    "aspiration": "1-5 1-5 1-5 1-5 1-5 6-8 6-8 6-8",
    "silent": "1-7 1-7 1-7 1-7 1-7 1-7 1-7 8",
    "three-level": "1 2-5 2-5 2-5 2-5 6-8 6-8 6-8",
    "three-level-unsafe": "1-2 1-2 3-5 3-5 3-5 6-8 6-8 6-8",
    "depth": "1 2-3 2-3 4-5 4-5 6-8 6-8 6-8",
}


@pytest.mark.parametrize("name", sorted({*SCHEMES, *EXPECTED_LABELS}))
def test_named_scheme_maps_scores_to_expected_labels(name):
    labels, result = EXPECTED_LABELS[name].split(), recode(range(1, 9), name)
    assert list(result) == labels
    assert result.dtype == pd.CategoricalDtype(list(dict.fromkeys(labels)), ordered=True)
    assert SCHEMES[name].name == name


def test_equivalent_scheme_specifications_are_equal():
    assert (
        Scheme("1-2|3-8") == Scheme([[2, 1], range(3, 9)]) == Scheme({"1-2": "1,2", "3-8": "3-8"}) == Scheme("unsafe")
    )
    assert Scheme("1,2,4 | 3,5,6|7|8").labels == ("1,2,4", "3,5,6", "7", "8")
    assert Scheme("1,2,4|3,5,6|7|8").groups == SCHEMES["categorical"].groups


def test_scheme_is_hashable_picklable_and_immutable():
    scheme = Scheme({"safe": [1, 2], "unsafe": range(3, 9)})
    assert {scheme: 1}[pickle.loads(pickle.dumps(scheme))] == 1
    with pytest.raises(FrozenInstanceError):
        scheme.labels = ()
    with pytest.raises(TypeError):
        SCHEMES["mine"] = scheme


@pytest.mark.parametrize(
    ("spec", "expected_value"),
    [
        ("1-2|4-8", "score 3"),
        ("1-3|3-8", "score 3"),
        ("0-2|3-8", "0"),
        ("1-2|3-9", "9"),
        ("1-2||3-8", "''"),
        ("1-2|8-3", "8-3"),
        ("3-8|1-2", "score 1"),
        ("catgorical", "catgorical"),
        ([range(1, 9)], "1 category"),
        ([[1, 2.5], range(3, 9)], "2.5"),
        ({0: [1, 2], 1: range(3, 9)}, "'0'"),
        ({1.0: [1, 2], 2.0: range(3, 9)}, "'1.0'"),
        ({"1-2": [1, 2, 3], "3-8": range(4, 9)}, "'1-2'"),
        ({"": [1, 2], "unsafe": range(3, 9)}, "1-2"),
        (3, "3"),
    ],
)
def test_invalid_scheme_raises(spec, expected_value):
    with raises_error(SchemeError, "invalid_scheme", expected_value):
        Scheme(spec)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 4), min_size=7, max_size=7).filter(any))
def test_any_partition_recodes_and_round_trips(category_indices):
    groups = [
        [score for score, category_index in enumerate([0, *category_indices], 1) if category_index == k]
        for k in sorted({0, *category_indices})
    ]
    scheme = Scheme(groups)
    result = recode(range(1, 9), scheme)
    assert all(score in groups[code] for score, code in enumerate(result.codes, 1))
    assert list(recode(list(result), scheme)) == list(result)
    assert Scheme(scheme.to_dict()) == eval(repr(scheme)) == scheme


@pytest.mark.parametrize(
    "scores",
    [
        [1, None, 8],
        [1.0, np.nan, 8.0],
        ["1", None, " 8 "],
        ["A", pd.NA, 8],
        np.array([1, np.nan, 8], dtype="float32"),
        np.ma.masked_equal([1, 3, 8], 3),
        pd.array([1, None, 8]),
        pd.Series([1, None, 8], dtype="UInt8"),
        pd.Series([1, None, 8], dtype="int64[pyarrow]"),
        pd.Series(["1", None, "8.0"], dtype="string"),
        pd.Categorical([1, None, 8], [99, 8, 1]),
        pl.Series([1, None, 8]),
        pl.Series(["A", None, "D"], dtype=pl.Enum(["A", "D"])),
    ],
)
def test_recode_preserves_missing_values_in_every_dtype(scores):
    assert list(pd.Categorical(recode(scores, "categorical")).codes) == [0, -1, 3]


def test_recode_preserves_series_index_and_name():
    scores = pd.Series([8, 1], index=["b", "b"], name="pas")
    result = recode(scores, "silent")
    assert (result.name, list(result.index), list(result), list(scores)) == ("pas", ["b", "b"], ["8", "1-7"], [8, 1])


@pytest.mark.parametrize("invalid_value", [0, 9, 99, -1, 2.5, np.inf, "3/5", "E", ""])
def test_invalid_score_raises(invalid_value):
    with raises_error(DataError, "invalid_score", "'pas'", f"{invalid_value!r} (2 rows)"):
        recode(pd.Series([1, invalid_value, 8, invalid_value], name="pas"), "categorical")


def test_boolean_score_raises():
    with raises_error(DataError, "invalid_score", "True"):
        recode([True, True], "full")


@pytest.mark.parametrize("scores", [[[1, 2], [3, 4]], [[1, 2], [3]], 3])
def test_non_1d_scores_raise(scores):
    with raises_error(DataError, "invalid_shape", "scores"):
        recode(scores, "full")
