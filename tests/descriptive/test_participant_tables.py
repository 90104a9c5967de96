import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error, warns_diagnostic

from skpas import count_participants, describe_participants
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import DataError, DroppedRowsWarning, SkpasError


@pytest.fixture
def participant_rows():
    return pd.DataFrame(
        {
            "id": range(8),
            "arm": ["control", "treated"] * 4,
            "age": [51, 64, 70, np.nan, 58, 81, 77, 66],
            "sex": ["F", "M", "M", "F", None, "F", "F", "F"],
            "stage": [1, 2, 3, 1, 1, 2, 3, 3],
        }
    )


@pytest.fixture
def swallows(participant_rows):
    frame = participant_rows.loc[participant_rows.index.repeat([1, 2, 3, 4, 5, 2, 3, 4])].reset_index(drop=True)
    return frame.assign(pas=[1, 3, 8] * 8, visit=frame.groupby("id").cumcount() % 2)


def test_each_participant_is_counted_once(participant_rows, swallows):
    table = describe_participants(swallows, by="arm")
    result, summary_columns = table.to_frame(), ["mean", "sd", "median", "q1", "q3"]
    assert list(result.columns) == ["variable", "level", "arm", "count", "percent", *summary_columns, "missing"]
    expected = participant_rows.groupby("arm").age.describe()[["count", "mean", "std", "50%", "25%", "75%"]]
    np.testing.assert_allclose(result[["count", *summary_columns]][:2], expected)
    for name in ("sex", "stage"):
        rows = result[result.variable == name]
        np.testing.assert_array_equal(
            rows["count"], pd.crosstab(participant_rows[name], participant_rows.arm).to_numpy().ravel()
        )
        proportions = pd.crosstab(participant_rows[name], participant_rows.arm, normalize="columns")
        np.testing.assert_allclose(rows.percent, 100 * proportions.to_numpy().ravel())
    assert list(result.missing[:4]) == [0, 1, 1, 0]
    assert select_diagnostics(table.notes, "varying_columns")[0].fields["columns"] == ["pas", "visit"]
    assert table.display["control (n = 4)"][:4] == ["64.0 (11.7)", "64.0 (56.2 to 71.8)", "0", "2 (66.7%)"]


def test_layouts_give_the_same_characteristics(participant_rows, swallows):
    expected, is_first = describe_participants(participant_rows, "arm").to_frame(), ~swallows.id.duplicated()
    for frame, participant in [
        (swallows.sample(frac=1, random_state=0), None),
        (pl.from_pandas(swallows), None),
        (swallows.convert_dtypes(), None),
        (swallows.assign(age=swallows.age.where(is_first), arm=swallows.arm.where(is_first, "")), None),
        (swallows.assign(age=swallows.age.astype("string")), None),
        (swallows.assign(id=swallows.id // 2), ["arm", "id"]),
        (participant_rows.drop(columns="id"), False),
    ]:
        pd.testing.assert_frame_equal(describe_participants(frame, "arm", participant=participant).to_frame(), expected)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Surname", [f"Zz{letter}" for letter in "abcdefgh"]),
        ("Apellido", [f"Zz{letter}" for letter in "abcdefgh"]),
        ("Hospital ID", [f"Zz{4710 + index}" for index in range(8)]),
        ("Last name", ["Zza", "ZZA", *(f"Zz{letter}" for letter in "cdefgh")]),
        ("MRN", range(47100, 47108)),
        ("born", pd.date_range("1947-10-01", periods=8)),
    ],
)
def test_identifiers_are_never_described(swallows, name, values):
    frame = swallows.assign(**{name: pd.Series(values)[swallows.id].to_numpy()})
    table = describe_participants(frame, "arm")
    assert select_diagnostics(table.notes, "identifier_columns")[0].fields["columns"] == [name]
    pd.testing.assert_frame_equal(table.to_frame(), describe_participants(swallows, "arm").to_frame())
    for options in ({"columns": name}, {"by": name}):
        with raises_error(DataError, "identifier_column", name):
            describe_participants(frame, **options)


def test_participant_without_a_group_is_dropped_with_warning(swallows):
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "arm"):
        table = describe_participants(swallows.assign(arm=swallows.arm.where(swallows.id > 0)), "arm")
    pd.testing.assert_frame_equal(table.to_frame(), describe_participants(swallows[1:], "arm").to_frame())


def test_frame_without_characteristics_gives_only_the_group_sizes(swallows):
    table = describe_participants(swallows[["id", "arm", "pas"]], "arm")
    assert table.to_frame().empty
    assert "treated (n = 4)" in str(table)


def test_invalid_requests_raise(swallows):
    for frame, options, code, name in [
        (swallows, {"columns": ["age", "pas"]}, "varying_column", "pas"),
        (swallows.assign(id=swallows.id // 2), {"by": "arm"}, "varying_column", "arm"),
        (swallows.assign(bmi=np.nan), {"columns": "bmi"}, "empty_column", "bmi"),
        (swallows.fillna({"age": 999}), {}, "missing_value_code", "age"),
        (swallows.fillna({"age": np.inf}), {}, "infinite_value", "age"),
        (swallows.assign(sex=np.where(swallows.id < 4, "F", "f")), {}, "inconsistent_levels", "sex"),
        (swallows, {"by": ["arm", "sex"]}, "invalid_parameter", "by"),
        (swallows.assign(level=1), {"by": "level"}, "reserved_column_name", "level"),
        (swallows, {"columns": ["agee"]}, "unknown_column", "agee"),
    ]:
        with raises_error(SkpasError, code, name):
            describe_participants(frame, **options)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("ab"), st.integers(0, 2), st.sampled_from([1, 8, None]))))
def test_counts_match_pandas(rows):
    frame = pd.DataFrame([(0, "a", 0, 1), *rows], columns=["id", "arm", "visit", "pas"])
    result = count_participants(frame, ["arm", "visit"], "id").to_frame().set_index(["arm", "visit"])
    assert len(result) == frame.arm.nunique() * frame.visit.nunique()
    expected = frame.dropna().groupby(["arm", "visit"]).id.agg(["nunique", "size"]).reindex(result.index, fill_value=0)
    np.testing.assert_array_equal(result[["participants", "swallows"]], expected)


def test_count_display_has_a_column_for_each_arm(swallows):
    table = count_participants(swallows, ["arm", "visit"])
    assert list(table.display.values()) == [["0", "1"], ["4 (8)", "3 (4)"], ["4 (6)", "4 (6)"]]
    assert dict(table.facts) == {"Participants": "8 (id)", "Swallows": "24"}
    assert count_participants(swallows, None).to_frame().to_numpy().tolist() == [[8, 24]]
    assert count_participants(swallows, "arm", participant=False).to_frame().participants.tolist() == [12, 12]
