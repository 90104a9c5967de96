import pytest
from file_support import assert_values, has_note
from support import warns_diagnostic

from skpas import read_table
from skpas.exceptions import SkpasWarning


class TestFillDown:
    @pytest.mark.parametrize("mark", ["", '"', "〃", "ditto"])
    @pytest.mark.parametrize("columns", [["id", "arm", "age", "pas"], ["arm", "age", "pas"]])
    def test_participant_values_are_filled(self, write_rows, mark, columns):
        rows = [["id", "arm", "age", "pas"], ["P1", "a", 70, 1], [mark, mark, mark, 2], ["P2", "b", "", 8]]
        frame = read_table(write_rows([*rows, [mark, mark, "", 3], [mark, mark, "", 5]]), columns)
        assert frame.arm.tolist() == list("aabbb")
        assert_values(frame.age, [70, 70, None, None, None])
        assert "id" not in frame or frame.id.tolist() == ["P1"] * 2 + ["P2"] * 3
        assert has_note(frame, "filled_down") or has_note(frame, "ditto_marks")

    def test_scores_and_swallow_values_are_not_filled(self, write_rows):
        rows = [["id", "volume", "pas"], ["P1", 5, 1], ["", 10, ""], ["P2", 5, 8], ["", "", ""], ["", 20, ""]]
        frame = read_table(write_rows(rows))
        assert_values(frame.pas, [1, None, 8, None])
        assert frame.id.tolist() == ["P1", "P1", "P2", "P2"]

    @pytest.mark.parametrize("cells", [["P1", "", "P3", "P4"], ["P1", "P1", "", "P2"], ["", "P1", "", "P2", ""]])
    def test_missing_identifier_is_not_filled(self, write_rows, cells):
        frame = read_table(write_rows([["id", "pas"], *([cell, 1] for cell in cells)]))
        assert_values(frame.id, [cell or None for cell in cells])

    def test_repeated_sparse_identifiers_warn(self, write_rows):
        with warns_diagnostic(SkpasWarning, "sparse_identifiers"):
            read_table(write_rows([["id", "pas"], *([cell, 1] for cell in ["P1", "", "P2", "", "P1", ""])]))

    def test_participant_codes_under_unknown_name_are_filled(self, write_rows):
        rows = [row for index in range(10) for row in ([f"P{index}", "a", 1], ["", "", 3])]
        frame = read_table(write_rows([["Tunnus", "arm", "pas"], *rows]))
        assert frame.iloc[-1].tolist() == ["P9", "a", 3]

    def test_predictor_with_repeated_identifier_is_filled(self, write_rows):
        rows = [["P1", "a", 70, 1], ["P1", "", "", 2], ["P2", "b", "", 8], ["P2", "", "", 3], ["P3", "a", 55, 1]]
        with warns_diagnostic(SkpasWarning, "filled_down", "'arm' and 'age'"):
            frame = read_table(write_rows([["id", "arm", "age", "pas"], *rows, ["P3", "", "", 5]]))
        assert frame.arm.tolist() == list("aabbaa")
        assert_values(frame.age, [70, 70, None, None, 55, 55])

    @pytest.mark.parametrize("repeats_identifier", [False, True])
    def test_visit_written_where_it_changes_is_filled(self, write_rows, repeats_identifier):
        rows = [
            [name if repeats_identifier or visit == "pre" else "", visit, 1]
            for name in ["P1", "P2"]
            for visit in ["pre", "", "post", ""]
        ]
        with warns_diagnostic(SkpasWarning, "filled_down", "'time'"):
            assert (
                read_table(write_rows([["id", "time", "pas"], *rows])).time.tolist() == (["pre"] * 2 + ["post"] * 2) * 2
            )

    @pytest.mark.parametrize(
        "cells",
        [
            [3, "", 5, "", 4, "", 6, ""],
            [3, "NA", "NA", "NA", 4, "NA", "NA", "NA"],
            ["cough", "", "", "", "", "", "", ""],
            ["thin", "", "thin", "", "thin", "", "puree", ""],
        ],
    )
    def test_missing_values_with_repeated_identifier_are_not_filled(self, write_rows, cells):
        rows = [[f"P{index // 4}", cell, 1] for index, cell in enumerate(cells)]
        frame = read_table(write_rows([["id", "value", "pas"], *rows]))
        assert_values(frame.value, [None if cell in ("", "NA") else cell for cell in cells])

    def test_system_missing_values_are_not_filled(self, write_spss):
        frame = read_table(write_spss({"id": [1, 1, 2, 2], "residue": [3, None, 5, None], "pas": [1, 2, 3, 8]}))
        assert_values(frame.residue, [3, None, 5, None])


class TestRedcap:
    @pytest.mark.parametrize(
        "names", [["redcap_repeat_instrument", "redcap_repeat_instance"], ["Repeat Instrument", "Repeat Instance"]]
    )
    def test_own_row_fills_repeats_and_other_instruments_are_dropped(self, write_rows, names):
        rows = [
            ["record_id", *names, "arm", "drug", "volume", "pas"],
            [1, "", "", "a", "", "", ""],
            [1, "swallow", 1, "", "", 5, 1],
            [1, "swallow", 2, "", "", "", 8],
            [1, "medication", 1, "", "x", "", ""],
            [2, "swallow", 1, "", "", 10, 3],
            [2, "", "", "b", "", "", ""],
            [3, "", "", "b", "", "", ""],
        ]
        frame = read_table(write_rows(rows), ["record_id", "arm", "pas", "volume"])
        assert frame.iloc[:, :3].values.tolist() == [["1", "a", 1], ["1", "a", 8], ["2", "b", 3]]
        assert_values(frame.volume, [5, None, 10])
        assert has_note(frame, "redcap_rows", "4 rows")

    def test_values_come_from_the_same_event_or_the_only_one(self, write_rows):
        rows = [
            [
                "record_id",
                "redcap_event_name",
                "redcap_repeat_instrument",
                "redcap_repeat_instance",
                "age",
                "fois",
                "pas",
            ]
        ]
        for record, age, pre_fois, post_fois in [(1, 70, 4, 6), (2, 60, 5, "")]:
            rows += [[record, f"enrolment_arm_{record}", "", "", age, "", ""]]
            for event, fois in [(f"pre_arm_{record}", pre_fois), (f"post_arm_{record}", post_fois)]:
                rows += [[record, event, "", "", "", fois, ""], [record, event, "swallow", 1, "", "", 2]]
        frame = read_table(write_rows(rows), ["age", "fois", "pas"])
        assert frame.age.tolist() == [70, 70, 60, 60]
        assert_values(frame.fois, [4, 6, 5, None])

    def test_longitudinal_export_without_repeats(self, write_rows):
        rows = [["record_id", "redcap_event_name", "age", "pas"], [1, "pre_arm_1", 70, 8], [1, "post_arm_1", "", 2]]
        assert read_table(write_rows(rows), ["age", "pas"]).values.tolist() == [[70, 8], [70, 2]]
