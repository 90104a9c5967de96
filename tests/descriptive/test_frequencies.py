from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from support import raises_error, warns_diagnostic

from skpas import SCHEMES, frequency_table, recode
from skpas._data.frames import record_scheme
from skpas.exceptions import DataError, DroppedRowsWarning, SkpasError
from skpas.scale import PartialScheme


@pytest.fixture
def swallows():
    puree, thin = np.repeat([1, 2, 3, 8], [10, 5, 3, 2]), np.repeat([1, 2, 3, 8], [4, 5, 5, 6])
    return pd.DataFrame({"pas": [*thin, *puree], "bolus": ["thin"] * 20 + ["puree"] * 20, "week": [4, 12] * 20})


def count_categories(values, **options):
    table = frequency_table(pd.DataFrame({"pas": values}), "pas", **options).to_frame()
    return list(zip(table["category"], table["count"], strict=True))


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_every_score_has_row_with_wilson_interval(swallows, level):
    table = frequency_table(swallows, "pas", by="bolus", level=level).to_frame()
    assert list(table.columns) == ["bolus", "category", "count", "total", "percent", "conf_low", "conf_high"]
    assert list(table["bolus"]) == ["puree"] * 8 + ["thin"] * 8
    assert list(table["category"]) == list("12345678") * 2
    assert list(table["count"]) == [10, 5, 3, 0, 0, 0, 0, 2, 4, 5, 5, 0, 0, 0, 0, 6]
    expected = [binomtest(count, 20).proportion_ci(level, "wilson") for count in table["count"]]
    np.testing.assert_allclose(table[["conf_low", "conf_high"]] / 100, expected, atol=1e-12)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(1, 8), st.sampled_from("xyz"), st.integers(-1, 11)), min_size=1, max_size=30),
    st.sampled_from(list(SCHEMES)),
)
def test_counts_match_direct_count(rows, scheme):
    frame = pd.DataFrame(rows, columns=["pas", "a", "b"])
    table = frequency_table(frame, "pas", by=["a", "b"], scheme=scheme).to_frame()
    groups = SCHEMES[scheme].to_dict()
    assert len(table) == len(groups) * len({row[1:] for row in rows})
    for a, b, category, count in table[["a", "b", "category", "count"]].to_numpy():
        assert count == sum(row[1:] == (a, b) and row[0] in groups[category] for row in rows)
    np.testing.assert_allclose(table.groupby(["a", "b"]).percent.sum(), 100)
    assert ((table.conf_low >= 0) & (table.conf_low <= table.percent) & (table.percent <= table.conf_high)).all()


def test_display_and_notes_show_counts_and_scheme(swallows):
    table = frequency_table(swallows, "pas", by="bolus", scheme="categorical")
    assert [cells[0] for cells in table.display.values()] == ["puree", "A", "15/20", "75.0% (53.1% to 88.8%)"]
    assert "A = 1,2,4" in str(table)
    assert "for independent swallows" in " ".join(table.notes)


def test_categorical_outcome_keeps_its_levels():
    assert count_categories(["D", "A", "A"]) == [("A", 2), ("B", 0), ("C", 0), ("D", 1)]
    assert count_categories(["3-8"]) == [("1-2", 0), ("3-8", 1)]
    assert count_categories([True, True]) == [("False", 0), ("True", 2)]
    assert count_categories(["wet", "dry", "wet"]) == [("dry", 1), ("wet", 2)]
    assert count_categories(pd.Categorical(["bad"], ["mild", "bad"], ordered=True)) == [("mild", 0), ("bad", 1)]
    assert count_categories(pd.Categorical([0, 2], [0, 1, 2], ordered=True)) == [("0", 1), ("1", 0), ("2", 1)]
    assert count_categories(pd.Categorical([1, 8], ordered=True)) == count_categories([1, 8])


def test_other_ordered_scale_lists_only_its_categories():
    table = frequency_table(pd.DataFrame({"fois": pd.Categorical([4, 7, 7], [4, 5, 6, 7], ordered=True)}), "fois")
    assert table.to_frame()[["category", "count"]].to_numpy().tolist() == [["4", 1], ["5", 0], ["6", 0], ["7", 2]]
    assert not table.metadata["is_pas"]


def test_scheme_on_recoded_column_raises():
    scheme = {"A": [1], "B": [2], "C": [3], "D": [4, 5, 6, 7, 8]}
    frame = pd.DataFrame({"pas": recode([1, 2, 8], scheme)})
    record_scheme(frame, "pas", PartialScheme(scheme))
    assert "D = 4-8" in str(frequency_table(frame, "pas"))
    with raises_error(DataError, "conflicting_schemes", "pas", "categorical"):
        frequency_table(frame, "pas", scheme="categorical")


@pytest.mark.parametrize("invalid_score", [0, 9, 99, 2.5, "8?", "99"])
@pytest.mark.parametrize("scheme", [None, "unsafe"])
def test_invalid_score_raises(invalid_score, scheme):
    for values in ([1, 3, invalid_score, invalid_score], pd.Categorical([1, 3, invalid_score, invalid_score])):
        with raises_error(DataError, "invalid_score", "pas", f"{invalid_score!r} (2 rows)"):
            count_categories(values, scheme=scheme)


def test_missing_value_code_in_ordered_categorical_raises():
    with raises_error(DataError, "invalid_score", "99 (1 row)"):
        count_categories(pd.Categorical([1, 2, 3, 99], ordered=True))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes()])
def test_missing_rows_are_excluded_from_denominator(make_frame):
    frame = make_frame({"pas": [1, None, 8, 3], "week": [4, 4, 4, None]})
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "2 of 4", "pas: 1", "week: 1"):
        table = frequency_table(frame, "pas", by="week", scheme="silent")
    assert list(table.to_frame().percent) == [50, 50]
    assert table.display["week"] == ["4", "4"]
    assert "2 of 4 rows" in table.notes[-1]


def test_frame_types_give_same_table_without_mutation(swallows):
    original, expected = swallows.copy(), str(frequency_table(swallows, "pas", by=["bolus", "week"]))
    for frame in (
        pl.from_pandas(swallows),
        pl.from_pandas(swallows).cast({"bolus": pl.Categorical}),
        pl.from_pandas(swallows).cast({"bolus": pl.Enum(["puree", "soup", "thin"])}),
        swallows.convert_dtypes(dtype_backend="pyarrow"),
        swallows.astype("category"),
        swallows.astype(object),
        swallows.sample(frac=1, random_state=0).set_axis([0] * 40),
    ):
        assert str(frequency_table(frame, "pas", by=["bolus", "week"])) == expected
    pd.testing.assert_frame_equal(swallows, original)


def test_date_groups_sort_chronologically():
    data = {"pas": [8, 1], "day": [date(2021, 1, 2), date(2020, 3, 4)]}
    for frame in (pl.DataFrame(data), pd.DataFrame(data), pd.DataFrame(data).astype({"day": "datetime64[ns]"})):
        assert frequency_table(frame, by="day", scheme="silent").display["day"][::2] == ["2020-03-04", "2021-01-02"]


def test_invalid_arguments_raise(swallows):
    for frame, options, code, *names in [
        (swallows, {"by": "bolsu"}, "unknown_column", "bolsu", "bolus"),
        (swallows, {"by": "pas"}, "repeated_column_argument", "pas"),
        (swallows, {"level": 95}, "invalid_parameter", "level", "not 95"),
        (swallows.assign(count=1), {"by": "count"}, "reserved_column_name", "'count'"),
        (swallows.assign(week=[4, "4"] * 20), {"by": "week"}, "mixed_level_types", "week"),
        (swallows.assign(pas=np.nan), {}, "no_complete_rows", "pas"),
        (swallows[:0], {}, "empty_data"),
    ]:
        with raises_error(SkpasError, code, *names):
            frequency_table(frame, "pas", **options)
