import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from file_support import assert_values, has_note
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error, warns_diagnostic

from skpas._data.wide_patterns import WidePattern, propose_wide_pattern
from skpas.exceptions import DataError, FormulaError, SkpasWarning
from skpas.io.reader import read_table
from skpas.io.reshape import reshape_scores

PATTERN = "PAS_{consistency}_{time}"
HEADER = ["id", "age", "PAS_thin_pre", "PAS_thin_post", "PAS_puree_pre", "PAS_puree_post"]
DATA_ROWS = [["P1", 71, 8, 2, 1, None], ["P2", 64, 3, None, 5, 1]]
WIDE = pd.DataFrame(DATA_ROWS, columns=HEADER)
EXPECTED = {
    "id": ["P1"] * 3 + ["P2"] * 3,
    "age": [71] * 3 + [64] * 3,
    "consistency": ["thin", "thin", "puree", "thin", "puree", "puree"],
    "time": ["pre", "post", "pre", "pre", "pre", "post"],
    "pas": [8, 2, 1, 3, 5, 1],
}


class TestReshapeScores:
    @pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, pl.from_pandas])
    def test_one_row_for_each_score(self, convert):
        long = reshape_scores(convert(WIDE), PATTERN.replace("PAS", "pas"))
        assert long.to_dict("list") == EXPECTED
        assert long.time.cat.categories.tolist() == ["pre", "post"]
        assert long.consistency.cat.categories.tolist() == ["thin", "puree"]

    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.integers(0, 6), st.integers(1, 3), st.integers(1, 3), st.integers(0, 100))
    def test_result_equals_pandas_melt(self, row_count, time_count, trial_count, seed):
        rng = np.random.default_rng(seed)
        names = [f"PAS_t{time}_{trial}" for time, trial in itertools.product(range(time_count), range(trial_count))]
        wide = pd.DataFrame(rng.choice([1, 2, 8, np.nan], (row_count, len(names))), columns=rng.permutation(names))
        wide = wide.assign(id=range(row_count)).set_axis(rng.permutation(row_count))
        expected = {(row.id, row.variable, row.value) for row in wide.melt("id").dropna().itertuples()}
        long = reshape_scores(wide, "PAS_{time}_{trial}")
        assert len(long) == len(expected)
        assert {(row.id, f"PAS_{row.time}_{row.trial}", row.pas) for row in long.itertuples()} == expected

    @pytest.mark.parametrize("other", [{}, {"site_id": [1, 2]}, {"code": ["x", "x"]}])
    def test_rows_are_numbered_without_participant_column(self, other):
        assert reshape_scores(WIDE.drop(columns="id").assign(**other), PATTERN).id.tolist() == [1, 1, 1, 2, 2, 2]

    @pytest.mark.parametrize(("name", "participant"), [("Patient No", None), ("who", "who"), ("who", False)])
    def test_no_identifier_is_added_when_participant_column_exists(self, name, participant):
        assert "id" not in reshape_scores(WIDE.rename(columns={"id": name}), PATTERN, participant)

    def test_unknown_participant_column_raises(self):
        with raises_error(FormulaError, "unknown_column", "'who'"):
            reshape_scores(WIDE, PATTERN, "who")

    def test_listed_values_split_names_without_separator(self):
        wide = pd.DataFrame({"id": [1], "ThinPre": [1], "thinpost": [2]})
        long = reshape_scores(wide, "{consistency}{time:pre|post}")
        assert long[["consistency", "time"]].values.tolist() == [["Thin", "Pre"], ["Thin", "post"]]

    def test_labels_keep_their_order_and_blanks_are_dropped(self):
        labels = pd.Categorical(["safe", "aspirated"], ["safe", "aspirated"], ordered=True)
        long = reshape_scores(pd.DataFrame({"pas_1": labels, "pas_2": np.nan, "pas_3": labels}), "pas_{trial}")
        assert long.pas.dtype == labels.dtype
        assert reshape_scores(pd.DataFrame({"pas_1": ["A", " "], "pas_2": ["", "D"]}), "pas_{n}").pas.tolist() == [
            "A",
            "D",
        ]

    @pytest.mark.parametrize(
        ("pattern", "code"),
        [
            ("FOIS_{time}", "unmatched_pattern"),
            ("PAS_{consistency}{time}", "ambiguous_pattern"),
            ("PAS_{age}_{time}", "duplicate_column"),
            *((text, "invalid_pattern") for text in ("PAS", "PAS_{}", "PAS_{a}_{a}", "PAS_{a}_{b", "{pas}", None)),
        ],
    )
    def test_invalid_pattern_raises(self, pattern, code):
        with raises_error(DataError, code):
            reshape_scores(WIDE, pattern)

    @pytest.mark.parametrize("name", ["PAS", "pas_THIN_pre"])
    def test_conflicting_column_raises(self, name):
        with raises_error(DataError, "duplicate_column", name):
            reshape_scores(WIDE.assign(**{name: 1}), PATTERN)

    @pytest.mark.parametrize("name", ["PAS_max", "PAS_Worst"])
    def test_aggregate_column_is_not_a_swallow(self, name):
        wide = pd.DataFrame({"PAS_1": [1], "PAS_2": [5], name: [5]})
        with raises_error(DataError, "ambiguous_pattern", name, "{trial:1|2}"):
            reshape_scores(wide, "PAS_{trial}")
        assert reshape_scores(wide, "PAS_{trial:1|2}").pas.tolist() == [1, 5]

    def test_irregular_score_column_warns(self):
        with warns_diagnostic(SkpasWarning, "unmatched_score_columns", "PAS_puree post"):
            reshape_scores(WIDE.rename(columns={"PAS_puree_post": "PAS_puree post"}), PATTERN)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (HEADER[2:], PATTERN),
        (["PAS 1", "PAS 2", "PAS 3"], "PAS {trial}"),
        (["PAS thin_1", "PAS puree_2"], "PAS {consistency}_{trial}"),
        (["Pre_1", "Post_2"], "{time:pre|post}_{trial:1|2}"),
        (["pas1", "pas2", "pas10"], "pas{trial}"),
        (["thin.pas", "puree.pas"], "{consistency}.pas"),
        (["PASthinpre", "PASthinpost"], "PAS{consistency}"),
        (["PAS_T0_5ml", "PAS_T1_10ml"], "PAS_{time}_{volume}"),
        (["PAS_thin1", "PAS_thin2", "PAS_puree1"], "PAS_{consistency:thin|puree}{trial:1|2}"),
        (["Thin_1", "Thin_2", "Puree_1"], "{consistency:thin|puree}_{trial:1|2}"),
        (
            ["PAS_thin_pre", "PAS_thin_post", "PAS_extremely_thick_pre"],
            "PAS_{consistency:thin|extremely_thick}_{time:pre|post}",
        ),
    ],
)
def test_proposed_pattern_matches_exactly_the_score_columns(names, expected):
    all_names = [*names, "patient_id", "age", "fois_pre", "fois_post"]
    assert propose_wide_pattern(all_names) == expected
    assert list(WidePattern(expected).match_columns(all_names)) == list(range(len(names)))


@pytest.mark.parametrize("names", [["id", "age"], ["PAS_max", "PAS_mean"], ["past_1", "past_2"], ["pas_thin"]])
def test_no_pattern_is_proposed_for_long_table(names):
    assert propose_wide_pattern(names) is None


class TestWideFiles:
    @pytest.mark.parametrize("columns", [None, list(EXPECTED)])
    def test_wide_file_is_reshaped(self, write_rows, columns):
        frame = read_table(write_rows([["PAS audit"], [], HEADER, *DATA_ROWS]), columns, wide=PATTERN)
        assert frame.to_dict("list") == EXPECTED

    def test_arguments_name_columns_of_long_table(self, write_rows):
        path = write_rows([row[1:] for row in [HEADER, *DATA_ROWS, ["P3", 70, 9, "ND", 9, 4]]])
        options = {"missing": {"PAS": [9, "nd"]}, "levels": {"Time": ["post", "pre"]}, "identifiers": "ID"}
        frame = read_table(path, ["PAS", "Time"], wide=PATTERN, **options)
        assert frame.to_dict("list") == {
            "PAS": [*EXPECTED["pas"], 4],
            "Time": [*EXPECTED["time"], "post"],
            "ID": [1, 1, 1, 2, 2, 2, 3],
        }
        assert frame.Time.cat.categories.tolist() == ["post", "pre"]

    def test_unknown_column_error_lists_the_fields(self, write_rows):
        with raises_error(DataError, "unknown_column", "'bolus'", "'consistency'"):
            read_table(write_rows([HEADER, *DATA_ROWS]), ["pas", "bolus"], wide=PATTERN)

    def test_field_can_be_numeric(self, write_rows):
        frame = read_table(write_rows([["PAS_5ml", "PAS_10ml"], [1, 8]]), wide="PAS_{volume}ml", numeric="volume")
        assert frame.volume.tolist() == [5, 10]

    @pytest.mark.parametrize("cell", [0, 99])
    def test_invalid_score_error_names_the_file_column(self, write_rows, cell):
        with raises_error(DataError, "invalid_score", "row 4 of 'PAS_puree_post'"):
            read_table(write_rows([HEADER, *DATA_ROWS, ["P3", 70, 1, 1, 1, cell]]), wide=PATTERN)

    def test_scheme_labels_are_detected_across_columns(self, write_rows):
        frame = read_table(write_rows([["pas_1", "pas_2"], [1, "2-5"], [1, "6-8"]]), wide="pas_{trial}")
        assert_values(frame.pas, ["1", "2-5", "1", "6-8"])

    def test_absent_response_error_proposes_pattern(self, write_rows):
        with raises_error(DataError, "unknown_column", f'wide="{PATTERN}"') as error_info:
            read_table(write_rows([HEADER, *DATA_ROWS]), ["pas", "time", "age"])
        assert f'--wide "{PATTERN}"' in error_info.value.diagnostic.render_text("cli")

    def test_score_columns_on_two_sheets_raise(self, write_workbook):
        sheets = {time: [["id", f"PAS_thin_{time}", f"PAS_puree_{time}"], ["P1", 1, 2]] for time in ("pre", "post")}
        with raises_error(DataError, "ambiguous_sheet"):
            read_table(write_workbook(**sheets), wide=PATTERN)

    def test_codebook_sheet_is_ignored(self, write_workbook):
        path = write_workbook(Key=[[name, "meaning"] for name in HEADER], Data=[HEADER, *DATA_ROWS])
        assert read_table(path, wide=PATTERN).to_dict("list") == EXPECTED

    @pytest.mark.parametrize("title_rows", [[], [["PAS audit"]]])
    @pytest.mark.parametrize(
        "header_rows",
        [
            [["id", "age", "thin", None, "puree", None], [None, None, "pre", "post", "pre", "post"]],
            [[None, None, "thin", None, "puree", None], ["id", "age", "pre", "post", "pre", "post"]],
            [["id", "age", "thin", "thin", "puree", "puree"], ["id", "age", "pre", "post", "pre", "post"]],
            [["Patient", None, "thin", None, "puree", None], ["id", "age", "pre", "post", "pre", "post"]],
        ],
    )
    def test_two_row_header_is_joined(self, write_rows, title_rows, header_rows):
        path = write_rows([*title_rows, *header_rows, *DATA_ROWS])
        assert read_table(path, wide="{consistency}_{time}").to_dict("list") == EXPECTED
        with raises_error(DataError, "unknown_column", 'wide="{consistency}_{time}"'):
            read_table(path, ["pas", "age"])

    def test_repeated_response_in_two_row_header_proposes_pattern(self, write_rows):
        rows = [["id", "Pre", None, "Post"], [None, "PAS", "FOIS", "PAS", "FOIS"], ["P1", 8, 4, 2, 6]]
        with raises_error(DataError, "unknown_column", 'wide="{time}_PAS"'):
            read_table(write_rows(rows), "pas")

    def test_three_row_header_is_joined(self, write_rows):
        rows = [[None, None, "PAS"], [None, None, "thin", None, "puree"], ["id", "age", "pre", "post", "pre", "post"]]
        assert read_table(write_rows([*rows, *DATA_ROWS]), wide=PATTERN).to_dict("list") == EXPECTED

    @pytest.mark.parametrize("merged_ranges", [[], ["A1:A2", "B1:B2", "C1:D1", "E1:F1"]])
    def test_column_after_last_span_is_not_a_score(self, write_workbook, merged_ranges):
        rows = [["id", "age", "thin", None, "puree"], [None, None, "pre", "post", "pre", "post", "fois"]]
        path = write_workbook(Data=[*rows, *([*row, 7] for row in DATA_ROWS)], merged_ranges=merged_ranges)
        frame = read_table(path, wide="{consistency}_{time}")
        assert frame.to_dict("list") == EXPECTED | {"fois": [7] * 6}
        assert has_note(frame, "reshaped", "4 score columns", "6 scores")

    def test_conflicting_value_labels_raise(self, write_spss):
        path = write_spss({"pas_1": [1], "pas_2": [1]}, {"pas_1": {1: "safe"}, "pas_2": {1: "unsafe"}})
        with raises_error(DataError, "inconsistent_value_labels"):
            read_table(path, wide="pas_{trial}")


@pytest.mark.parametrize("participant", [None, "id"])
@pytest.mark.parametrize("index", [["id"], ["id", "age"]])
def test_named_index_levels_become_columns(index, participant):
    assert reshape_scores(WIDE.set_index(index), PATTERN, participant).to_dict("list") == EXPECTED


@pytest.mark.parametrize("field", ["id", "patient"])
def test_field_that_names_participants_is_the_identifier_and_is_not_quoted(tmp_path, field):
    (path := tmp_path / "scores.csv").write_text("trial,PAS_P417,PAS_P902\n1,1,8\n2,3,2\n")
    frame = read_table(path, wide=f"PAS_{{{field}}}")
    assert frame.to_dict("list") == {"trial": [1, 1, 2, 2], field: ["P417", "P902"] * 2, "pas": [1, 8, 3, 2]}
    assert "P417" not in " ".join(frame.attrs["notes"])


@pytest.mark.parametrize(("cell", "score"), [("3", 3), ("", np.nan)])
def test_keep_rows_gives_each_empty_score_a_row(tmp_path, cell, score):
    (path := tmp_path / "scores.csv").write_text(f"id,age,PAS_thin,PAS_puree\n1,70,,\n2,61,{cell},\n")
    frame = read_table(path, wide="PAS_{consistency}", keep_rows=True)
    assert frame["age"].tolist() == [70, 70, 61, 61]
    assert frame["consistency"].tolist() == ["thin", "puree"] * 2
    np.testing.assert_array_equal(frame["pas"], [np.nan, np.nan, score, np.nan])
