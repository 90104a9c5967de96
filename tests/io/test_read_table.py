import csv
import datetime
import sys
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from file_support import assert_values, format_csv, has_note, make_column_rows
from support import raises_error, warns_diagnostic

from skpas import read_table
from skpas.exceptions import DataError, MissingExtraError, SkpasWarning
from skpas.io import excel, source

COLUMN_NAMES = ["id", "consistency", "volume", "pas"]
DATA_ROWS = [["P1", "thin", 2.5, 1], ["P1", "thick", 10, 3], ["P2", "thin", 12.25, 8], ["P2", "thick", 5, 2]]
ALL_ROWS = [COLUMN_NAMES, *DATA_ROWS]
EXPECTED = pd.DataFrame(DATA_ROWS, columns=COLUMN_NAMES)


def assert_expected_frame(frame):
    pd.testing.assert_frame_equal(frame, EXPECTED)


class TestDelimitedText:
    @pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
    @pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
    @pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    def test_csv_dialects_are_detected(self, write_text_file, separator, line_end, quoting):
        text = format_csv(ALL_ROWS, delimiter=separator, lineterminator=line_end, quoting=quoting)
        assert_expected_frame(read_table(write_text_file(text, name="data.TXT")))

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
    def test_unicode_encodings_are_detected(self, write_text_file, encoding):
        frame = read_table(write_text_file("consistency,pas\npurée,1\nとろみ,2\n", encoding))
        assert frame.to_dict("list") == {"consistency": ["purée", "とろみ"], "pas": [1, 2]}

    def test_detected_encoding_warns_only_for_non_ascii_columns(self, write_text_file):
        path = write_text_file("consistency,pas\npurée,1\nthin,2\n", "cp1252")
        with warns_diagnostic(SkpasWarning, "guessed_encoding", "'consistency'"):
            assert has_note(read_table(path), "guessed_encoding")
        assert not has_note(read_table(path, "pas"), "guessed_encoding")
        assert read_table(path, encoding="cp1252").consistency[0] == "purée"
        with raises_error(DataError, "invalid_encoding", "data.csv", "utf-8"):
            read_table(path, encoding="utf-8")

    def test_late_non_ascii_character_is_decoded(self, write_text_file):
        assert read_table(write_text_file("a,pas\n" + "thin,1\n" * 40_000 + "purée,2\n")).a.iloc[-1] == "purée"

    def test_separator_line_is_excluded_from_row_numbers(self, write_text_file):
        with raises_error(DataError, "non_numeric_value", "'8?'", "row 3"):
            read_table(write_text_file("sep=;\na;pas\nx;1\ny;8?\n"))

    def test_quoted_line_break_is_excluded_from_row_numbers(self, write_text_file):
        with raises_error(DataError, "non_numeric_value", "'8?'", "row 3"):
            read_table(write_text_file('id,comment,pas\nP1,"wet voice,\nthen clear",1\nP2,,8?\n'))

    @pytest.mark.parametrize(
        "data_lines", ['P1,1,"wet\nP2,2,\nP3,3,\n', 'P1,1,"\nP2,2,"\nP3,3,\n', 'P1,1,"wet\nP2,2,dry"\n']
    )
    def test_unbalanced_quote_raises(self, write_text_file, data_lines):
        with raises_error(DataError, "unclosed_quote", "row 2"):
            read_table(write_text_file("id,pas,comment\n" + data_lines), ["id", "pas"])

    @pytest.mark.parametrize(
        "comment", ["Tried:\nthin, nectar, honey, puree", "Volumes\n5,10,15\n20,25,30", "a,b\nc,d,e"]
    )
    def test_quoted_comment_with_separators_is_read(self, write_text_file, comment):
        rows = [["id", "pas", "comment"], ["P1", 1, comment], ["P2", 8, "dry"]]
        assert read_table(write_text_file(format_csv(rows))).values.tolist() == rows[1:]

    @pytest.mark.parametrize("directive", ["sep=;", '"sep=;"', "SEP=;"])
    def test_separator_line_gives_the_separator(self, write_text_file, directive):
        frame = read_table(write_text_file(f"{directive}\nbolus, volume, site;pas\nthin, 5, a;1\nthin, 10, b;8\n"))
        assert frame.pas.tolist() == [1, 8]

    @pytest.mark.parametrize("name", ["Âge", "Größe"])
    def test_misdecoded_header_error_names_the_encoding(self, write_text_file, name):
        path = write_text_file(f"{name},pas\n70,1\n65,8\n", "cp1252")
        with raises_error(DataError, "unknown_column", "encoding=") as error_info:
            read_table(path, [f"{name}x", "pas"])
        assert "--encoding" in error_info.value.diagnostic.render_text("cli")
        assert read_table(path, name, encoding="cp1252")[name].tolist() == [70, 65]

    @pytest.mark.parametrize(("separator", "other"), [("\t", "990"), ("\t", "2.100"), (",", "990")])
    def test_point_that_may_separate_thousands_raises(self, write_text_file, separator, other):
        path = write_text_file(format_csv(make_column_rows("delay", [other, "1.350"]), delimiter=separator))
        with raises_error(DataError, "ambiguous_decimal_mark", "decimal="):
            read_table(path)
        assert read_table(path, decimal=",").delay[1] == 1350

    def test_integers_near_the_thousands_reading_raise(self, write_text_file):
        with raises_error(DataError, "ambiguous_decimal_mark"):
            read_table(write_text_file(format_csv(make_column_rows("delay", ["990", "1.352"]))))

    @pytest.mark.parametrize("values", [[100, 66.667, 33.333], [120, 1.125, 98.125]])
    def test_integers_near_the_decimal_reading_are_accepted(self, write_text_file, values):
        assert read_table(write_text_file(format_csv(make_column_rows("residue", values)))).residue.tolist() == values

    def test_other_column_shows_decimal_point_in_tab_separated_file(self, write_text_file):
        assert read_table(write_text_file("volume\tdelay\n2.5\t1.350\n")).delay[0] == 1.35

    @pytest.mark.parametrize("comment", ["", "wet"])
    def test_unquoted_decimal_comma_raises(self, write_text_file, comment):
        with raises_error(DataError, "row_too_long", "Row 3", "5 cells"):
            read_table(write_text_file(f"id,volume,pas,comment\nP1,5,1,\nP2,2,5,8,{comment}\nP3,5,1,\n"), ["id", "pas"])

    def test_trailing_separators_and_short_rows_are_accepted(self, write_text_file):
        assert read_table(write_text_file("id,pas\nP1,1,\nP2,2,\n")).pas.tolist() == [1, 2]
        frame = read_table(write_text_file("id,pas,comment\nP1,1,wet\nP2,2\nP3,3,\n"))
        assert frame.pas.tolist() == [1, 2, 3]
        assert has_note(frame, "short_rows", "row 3")

    def test_separator_argument_is_used(self, write_text_file):
        assert_expected_frame(read_table(write_text_file(format_csv(ALL_ROWS, delimiter=":")), separator=":"))


class TestHeaderDetection:
    @pytest.mark.parametrize("columns", [None, COLUMN_NAMES])
    @pytest.mark.parametrize(
        "title_rows", [[["Swallow audit, 2024"], []], [["Exported", 2024], ["By", "KL"]], [["Who", "", "What"], []]]
    )
    def test_header_is_detected_below_title_rows(self, write_rows, title_rows, columns):
        frame = read_table(write_rows(title_rows + ALL_ROWS), columns)
        assert_expected_frame(frame)
        assert has_note(frame, "read_summary", "4 rows")
        assert has_note(frame, "read_summary", "row 3")

    def test_columns_use_requested_names_and_order(self, write_rows):
        rows = [["", " ID", "Consistency\u00a0", "VOLUME", "PAS "], *(["", *row] for row in DATA_ROWS)]
        assert_expected_frame(read_table(write_rows([row[::-1] for row in rows]), COLUMN_NAMES))

    def test_missing_column_error_suggests_closest_name(self, write_rows):
        with raises_error(DataError, "unknown_column", "'volumes'", "'volume'?"):
            read_table(write_rows(ALL_ROWS), ["volumes", "pas"])

    def test_duplicate_names_raise_if_requested_and_are_suffixed_otherwise(self, write_rows):
        path = write_rows([["id", "pas", "pas"], ["P1", 1, 2]])
        with raises_error(DataError, "duplicate_column", "2 and 3", "'pas'"):
            read_table(path, ["id", "pas"])
        assert read_table(path).iloc[0].to_dict() == {"id": "P1", "pas": 1, "pas (2)": 2}

    def test_exact_case_match_is_selected_with_warning(self, write_rows):
        with warns_diagnostic(SkpasWarning, "similar_column_names", "'PAS'"):
            assert read_table(write_rows([["pas", "PAS"], [1, 2]]), "PAS").PAS[0] == 2

    def test_missing_header_raises(self, write_rows):
        with raises_error(DataError, "missing_header"):
            read_table(write_rows(DATA_ROWS))

    @pytest.mark.parametrize("columns", [["pas", "arm"], ["pas", "thin"]])
    @pytest.mark.parametrize("cells", [[70, 1], [1, 2], ["A", "left"]])
    def test_missing_header_error_quotes_no_cell(self, write_rows, columns, cells):
        rows = [["Okafor", "thin", *cells], ["Lindqvist", "thin", *cells]]
        with raises_error(DataError, "missing_header") as error_info:
            read_table(write_rows(rows), columns)
        assert "Okafor" not in str(error_info.value)

    @pytest.mark.parametrize("scores", [["N/A", 1, 3, 8], [1, "", 3, 8], list("ABCA")])
    def test_row_of_words_is_not_a_header(self, write_rows, scores):
        rows = zip(["Ito", "Roy", "Diaz", "Berg"], ["thin", "puree", "thin", "puree"], scores, strict=True)
        with raises_error(DataError, "missing_header"):
            read_table(write_rows(list(rows)))

    def test_header_whose_names_are_levels_is_accepted(self, write_rows):
        rows = [["treated", "stroke", "pas"], ["treated", "other", 1], ["control", "stroke", 8]]
        assert read_table(write_rows(rows)).values.tolist() == rows[1:]

    def test_numeric_column_names_are_accepted(self, write_rows):
        assert list(read_table(write_rows([["id", 1, 2, 3], ["P1", 1, 1, 8]]))) == ["id", "1", "2", "3"]

    def test_unnamed_column_is_dropped(self, write_rows):
        frame = read_table(write_rows([["", *COLUMN_NAMES], *([index, *row] for index, row in enumerate(DATA_ROWS))]))
        assert_expected_frame(frame)
        assert has_note(frame, "unnamed_columns", "1 column")


class TestExcelSheets:
    @pytest.mark.parametrize("columns", [None, COLUMN_NAMES])
    def test_sheet_with_requested_columns_is_selected(self, write_workbook, columns):
        path = write_workbook(
            Key=[["pas", "the score"], ["id", "who"]],
            Blank=[],
            Form=[COLUMN_NAMES],
            Data=ALL_ROWS,
            Old=ALL_ROWS,
            hidden_sheet="Old",
        )
        frame = read_table(path, columns)
        assert_expected_frame(frame)
        assert has_note(frame, "read_summary", "'Data'")

    @pytest.mark.parametrize("columns", [None, COLUMN_NAMES])
    def test_ambiguous_sheets_require_sheet_argument(self, write_workbook, columns):
        path = write_workbook(Before=ALL_ROWS[:3], After=ALL_ROWS)
        with raises_error(DataError, "ambiguous_sheet", "'Before'", "'After'"):
            read_table(path, columns)
        assert_expected_frame(read_table(path, columns, sheet="after"))
        with raises_error(DataError, "unknown_sheet", "'During'"):
            read_table(path, columns, sheet="During")

    def test_merged_cells_fill_their_rows(self, write_workbook):
        frame = read_table(write_workbook(Data=ALL_ROWS, merged_ranges=["A2:A3", "A4:A5"]))
        assert_expected_frame(frame)
        assert has_note(frame, "merged_cells", "'id'", "rows 3 and 5")

    def test_merged_score_cell_raises(self, write_workbook):
        with raises_error(DataError, "merged_score", "'pas'", "row 3"):
            read_table(write_workbook(Data=ALL_ROWS, merged_ranges=["D2:D3"]), COLUMN_NAMES)

    def test_merged_two_row_header_is_parsed(self, write_workbook):
        rows = [["id", "Bolus", None, "pas"], [None, "consistency", "volume", None], *DATA_ROWS]
        assert_expected_frame(
            read_table(write_workbook(Data=rows, merged_ranges=["A1:A2", "B1:C1", "D1:D2"]), COLUMN_NAMES)
        )


class TestRowFiltering:
    @pytest.mark.parametrize("unit", ["ml", "(mL)", "-"])
    def test_empty_unit_and_repeated_header_rows_are_dropped(self, write_rows, unit):
        rows = [
            COLUMN_NAMES,
            ["", "", unit, "-"],
            DATA_ROWS[0],
            [],
            [" "],
            DATA_ROWS[1],
            ["ID", *COLUMN_NAMES[1:]],
            *DATA_ROWS[2:],
            ["", ""],
        ]
        frame = read_table(write_rows(rows), COLUMN_NAMES)
        assert_expected_frame(frame)
        assert has_note(frame, "empty_rows", "2 empty rows", "rows 4 and 5")
        assert has_note(frame, "unit_row", "row 2")
        assert has_note(frame, "repeated_header", "row 7")

    def test_reordered_repeated_header_raises(self, write_rows):
        with raises_error(DataError, "reordered_header", "Row 3"):
            read_table(write_rows([["trial", "pas"], [1, 2], ["pas", "trial"], [8, 1]]))

    def test_level_equal_to_column_name_is_kept(self, write_rows):
        assert read_table(write_rows(make_column_rows("treated", ["treated", "control"])), "treated").shape == (2, 1)

    @pytest.mark.parametrize("columns", [COLUMN_NAMES, ["pas"]])
    @pytest.mark.parametrize(
        "footer",
        [
            [["Total", "", 29.75, 14]],
            [[], ["", "Mean:", 7, 3], ["", "SD", 4, 3]],
            [["Median (IQR)", "", "", "2 (1-3)"], ["* rated twice"]],
            [["Média", "", "", 3]],
            [["平均", "", 7, 3]],
            [["", "Worst PAS", "", 8]],
            [["Note: thin is IDDSI 0", "thick is IDDSI 3"]],
        ],
    )
    def test_footer_rows_are_dropped_with_warning(self, write_rows, footer, columns):
        with warns_diagnostic(SkpasWarning, "footer_rows"):
            pd.testing.assert_frame_equal(read_table(write_rows(ALL_ROWS + footer), columns), EXPECTED[columns])

    def test_last_participant_with_missing_predictor_is_kept(self, write_rows):
        rows = [COLUMN_NAMES, *([name, "thin", 5, 1] for name in ["Ito", "Roy", "Diaz", "Berg"])]
        assert len(read_table(write_rows([*rows, ["Okafor", "thin", "", 3]]))) == 5

    def test_last_named_participant_of_wide_sheet_is_kept(self, write_rows):
        rows = [["name", "age", "pas_1"], *([name, 70, 1] for name in ["Ito", "Roy", "Diaz"]), ["Berg", "", 3]]
        assert read_table(write_rows(rows)).name.iloc[-1] == "Berg"

    def test_last_label_below_numbers_is_a_summary_unless_the_factor_is_declared(self, write_rows):
        path = write_rows([["bolus", "pas"], *([level, 1] for level in [5, 10] * 2), ["Média", 3]])
        with warns_diagnostic(SkpasWarning, "footer_rows", "row 6"):
            assert len(read_table(path)) == 4
        assert len(read_table(path, factors="bolus")) == 5

    @pytest.mark.parametrize("footer", [["Média", 3], ["平均", 3], ["Worst PAS", 8], ["Mediaani", 2]])
    def test_statistic_below_one_text_factor_is_a_summary(self, write_rows, footer):
        path = write_rows([["bolus", "pas"], *zip(["thin", "puree"] * 3, [1, 3, 8, 1, 2, 2], strict=True), footer])
        with warns_diagnostic(SkpasWarning, "footer_rows", "row 8", "factors="):
            assert read_table(path).pas.tolist() == [1, 3, 8, 1, 2, 2]
        assert len(read_table(path, factors="bolus")) == 7

    @pytest.mark.parametrize("footer", [["Média", 74, 2], ["Máximo", 78, 3], ["Percentil", 72.5, 1]])
    def test_statistic_below_participant_codes_is_a_summary(self, write_rows, footer):
        rows = [["id", "age", "pas"], *([f"P{index}", 70 + index, 1 + index % 3] for index in range(9))]
        with warns_diagnostic(SkpasWarning, "footer_rows", "row 11"):
            assert len(read_table(write_rows([*rows, footer]))) == 9

    @pytest.mark.parametrize(
        "rows",
        [
            [["id", "age", "pas"], *([f"P{index}", 70 + index, 1] for index in range(9)), ["Pilot", 66, 1]],
            [["bolus", "age", "pas"], *[["thin", 70, 1], ["puree", 60, 3]] * 3, ["nectar", 67, 3]],
            [["bolus", "pas"], *[["thin", 1], ["puree", 3]] * 3, ["nectar", 8]],
            [["name", "pas"], *[["Ito", 1], ["Roy", 3]] * 3, ["Berg", 3]],
        ],
    )
    def test_complete_last_row_with_unique_label_is_kept(self, write_rows, rows):
        assert read_table(write_rows(rows)).values.tolist() == rows[1:]

    def test_subtotal_rows_are_dropped_with_warning(self, write_rows):
        rows = [COLUMN_NAMES, *DATA_ROWS[:2], ["P1 mean", "", 6.25, 2], *DATA_ROWS[2:], ["P2 mean", "", 8.6, 5]]
        with warns_diagnostic(SkpasWarning, "subtotal_rows", "row 4"):
            assert_expected_frame(read_table(write_rows(rows)))

    @pytest.mark.parametrize("keyword", ["Total", "Max", "N"])
    def test_level_equal_to_summary_keyword_is_kept(self, write_rows, keyword):
        frame = read_table(write_rows([["extent", "pas"], [keyword, 1], ["Partial", 2], [keyword, 3]]))
        assert frame.pas.tolist() == [1, 2, 3]

    def test_ambiguous_summary_row_is_kept_with_warning(self, write_rows):
        with warns_diagnostic(SkpasWarning, "possible_summary_rows", "row 6"):
            read_table(write_rows([*ALL_ROWS, ["P2", "mean", 8, 5]]), ["id", "pas"])

    def test_last_row_with_missing_score_is_kept(self, write_rows):
        assert_values(read_table(write_rows([["consistency", "pas"], ["thin", 1], ["thin", ""]])).pas, [1, None])
        assert_values(read_table(write_rows([["id", "pas"], ["P1", 1], ["P2", ""]])).pas, [1, None])


class TestNumberParsing:
    @pytest.mark.parametrize(
        ("cells", "values"),
        [
            (["2,5", "10", "1,234"], [2.5, 10, 1.234]),
            (["2.5", "1.234"], [2.5, 1.234]),
            (["0,125", "1,234"], [0.125, 1.234]),
            (["2,5", "3.5", 4.25], [2.5, 3.5, 4.25]),
            (["1.234,5", "2,5"], [1234.5, 2.5]),
            (["1,234.5", "2.5"], [1234.5, 2.5]),
            (["1.25E+01", "５", "−2", " 7 "], [12.5, 5, -2, 7]),
        ],
    )
    def test_number_formats_are_parsed(self, write_rows, cells, values):
        assert read_table(write_rows(make_column_rows("volume", cells))).volume.tolist() == values

    @pytest.mark.parametrize("cells", [["1,234", "5"], ["1,234", "2.5"], ["1.234", "2,5"], ["1.234", "2,345"]])
    def test_ambiguous_decimal_separator_raises(self, write_rows, cells):
        with raises_error(DataError, "ambiguous_decimal_mark", "'volume'", "row 2"):
            read_table(write_rows(make_column_rows("volume", cells)))

    def test_decimal_argument_resolves_ambiguity(self, write_text_file):
        path = write_text_file("id;volume\nP1;1.234\nP2;5\n")
        with raises_error(DataError, "ambiguous_decimal_mark"):
            read_table(path)
        assert read_table(path, decimal=".").volume[0] == 1.234
        assert read_table(path, decimal=",").volume[0] == 1234
        with raises_error(DataError, "inconsistent_decimal_mark", "'2.5'", "row 2"):
            read_table(write_text_file("id;volume\nP1;2.5\n"), decimal=",")

    def test_three_decimals_parse_in_xlsx_and_comma_separated_files(self, write_text_file, write_workbook):
        assert read_table(write_workbook(Data=make_column_rows("volume", [1.234]))).volume[0] == 1.234
        frame = read_table(write_text_file("id,volume\nP1,1.234\n"))
        assert frame.volume[0] == 1.234
        assert has_note(frame, "decimal_point", "'volume'")

    @pytest.mark.parametrize(
        "marker", ["", "#NULL!", "#CALC!", "#SPILL!", "#WERT!", "#DIV/0!", "N/A", "na", "NaN", ".", "-", "Not done"]
    )
    def test_missing_value_markers_become_nan(self, write_rows, marker):
        frame = read_table(write_rows(make_column_rows("pas", [1, marker, 8])), scores="pas")
        assert_values(frame.pas, [1, None, 8])
        assert has_note(frame, "missing_cells", "1 cell", "row 3")

    @pytest.mark.parametrize("name", ["pas", "volume"])
    @pytest.mark.parametrize("cell", ["3/5", "8?", "2-3", "<5", "about 5", "None", "inf", "1e999", "5²", "1 2"])
    def test_non_numeric_cell_raises_with_row_number(self, write_rows, name, cell):
        with raises_error(DataError, "non_numeric_value", repr(name), "row 6"):
            read_table(write_rows([["Title"], [], *make_column_rows(name, [1, 2, cell, 3])]))

    @pytest.mark.parametrize("first", [1, datetime.date(2024, 1, 2)])
    def test_date_in_score_column_raises(self, write_rows, first):
        with raises_error(DataError, "non_numeric_value", "row 3", "Excel"):
            read_table(write_rows(make_column_rows("pas", [first, datetime.date(2024, 3, 5)])), scores="pas")

    @pytest.mark.parametrize("cell", [0, 9, 99, 2.5, 45356])
    def test_invalid_score_raises(self, write_rows, cell):
        with raises_error(DataError, "invalid_score", f"'{cell}'", "row 3"):
            read_table(write_rows(make_column_rows("rating", [1, cell, 8])), scores="rating")

    @pytest.mark.parametrize(
        "cells", [[0, 1], [True, False], ["A", "D"], ["1", "2-5", "6-8"], ["1,2,4", "3,5,6", "7", "8"]]
    )
    def test_binary_and_categorical_responses_are_accepted(self, write_rows, cells):
        assert read_table(write_rows(make_column_rows("pas", cells)), scores="pas").pas.tolist() == cells

    @pytest.mark.parametrize("cells", [["5 ml", "10 ml"], ["5", "cup", "straw"], ["01", "02"]])
    def test_numeric_text_inferred_as_factor_warns(self, write_rows, cells):
        path = write_rows(make_column_rows("volume", cells))
        with warns_diagnostic(SkpasWarning, "numbers_as_levels", "'volume'"):
            assert read_table(path).volume.tolist() == cells
        assert read_table(path, factors="volume").volume.tolist() == cells

    def test_mostly_numeric_factor_requires_declaration(self, write_rows):
        path = write_rows(make_column_rows("volume", [5, 10, "cup"]))
        with raises_error(DataError, "non_numeric_value", "'cup'", "row 4", "factors="):
            read_table(path)
        assert read_table(path, factors="volume").volume.tolist() == ["5", "10", "cup"]


class TestLevelNormalization:
    def test_level_variants_are_merged(self, write_rows):
        cells = ["Thin", "thin ", "thin", "thin.", "ｔｈｉｎ", "purée", unicodedata.normalize("NFD", "purée")]
        frame = read_table(write_rows(make_column_rows("consistency", [*cells, "very thick", "very\u00a0 thick"])))
        assert frame.consistency.tolist() == ["thin"] * 5 + ["purée"] * 2 + ["very thick"] * 2
        assert has_note(frame, "merged_levels", "4 cells")
        assert has_note(frame, "merged_levels", "rows 2, 5, 6 and 10")

    def test_levels_resembling_missing_markers_are_kept(self, write_rows):
        frame = read_table(write_rows(make_column_rows("residue", ["None", "+", "-", "unknown", "N/A", "#NULL!"])))
        assert_values(frame.residue, ["None", "+", "-", "unknown", None, None])
        assert has_note(frame, "missing_cells", "'N/A'")

    @pytest.mark.parametrize("cells", [["007", "7", "07"], ["1.1", "1.10"], ["1e3", "1000", "1,000"]])
    @pytest.mark.parametrize(("name", "declared"), [("Study ID", ()), ("patient_no", ()), ("who", "who")])
    def test_identifiers_remain_distinct(self, write_rows, cells, name, declared):
        with warns_diagnostic(SkpasWarning, "distinct_identifiers", name):
            assert read_table(write_rows(make_column_rows(name, cells)), identifiers=declared)[name].tolist() == cells

    def test_identifiers_with_suffix_remain_distinct(self, write_rows):
        assert read_table(write_rows(make_column_rows("id", [12, "12a", 13]))).id.tolist() == ["12", "12a", "13"]

    def test_identifier_warning_is_kept_for_lenient_column(self, write_rows):
        with warns_diagnostic(SkpasWarning, "distinct_identifiers"):
            read_table(write_rows([["id", "pas"], ["001", 1], ["1", 2]]), "pas", others="lenient")

    def test_numerically_equal_identifiers_warn(self, write_text_file, write_workbook):
        with warns_diagnostic(SkpasWarning, "merged_numbers", "'who'"):
            read_table(write_text_file(format_csv(make_column_rows("who", ["1.1", "1.10"]))))
        with warns_diagnostic(SkpasWarning, "decimal_identifiers", "'id'"):
            read_table(write_workbook(Data=make_column_rows("id", [1.1, 1.2])))

    def test_measurement_columns_are_not_identifiers(self, write_rows):
        assert read_table(write_rows([["patient age", "lipid"], [70, 2]])).iloc[0].tolist() == [70, 2]

    def test_notes_omit_identifier_values(self, write_rows):
        rows = [["Okafor's audit"], ["who", "pas"], ["Okafor", 1], ["OKAFOR", 2], ["Okafor", ""], ["Okafor withdrew"]]
        with warns_diagnostic(SkpasWarning, "footer_rows"):
            frame = read_table(write_rows(rows), ["who", "pas"])
        assert has_note(frame, "merged_levels", "'who'")
        assert "okafor" not in " ".join(frame.attrs["notes"]).lower()


class TestColumnSelection:
    ROWS = (["Subject", "age", "trial", "PAS"], ["007", 70, 1, 1], ["007", "70?", 2, 8])

    def test_unrequested_columns_are_not_validated(self, write_rows):
        assert read_table(write_rows(self.ROWS), "pas").to_dict("list") == {"pas": [1, 8]}

    def test_others_lenient_keeps_invalid_column_as_text(self, write_rows):
        frame = read_table(write_rows(self.ROWS), "pas", others="lenient")
        assert frame.to_dict("list") == {"pas": [1, 8], "Subject": ["007"] * 2, "age": ["70", "70?"], "trial": [1, 2]}

    def test_others_strict_raises_on_invalid_column(self, write_rows):
        with raises_error(DataError, "non_numeric_value", "'age'", "row 3"):
            read_table(write_rows(self.ROWS), "pas", others="strict")

    def test_score_and_identifier_columns_are_returned(self, write_rows):
        assert list(read_table(write_rows(self.ROWS), "trial", scores="pas", identifiers="subject")) == [
            "trial",
            "pas",
            "subject",
        ]


class TestSpss:
    def test_value_labels_and_missing_codes_are_applied(self, write_spss):
        path = write_spss(
            {"ID": [1, 1, 2, 3], "Cons": [2, 1, 9, 10], "PAS": [8, 1, 99, 3], "age": [70, -1, -3, 65]},
            labels={
                "ID": {1: "Okafor"},
                "Cons": {10: "puree", 2: "nectar", 1: "thin", 9: "not recorded"},
                "PAS": {**{index: f"level {'abcdefgh'[index - 1]}" for index in range(1, 9)}, 99: "lost"},
            },
            missing={"Cons": [9], "PAS": [99], "age": [{"lo": -9, "hi": -1}]},
        )
        frame = read_table(path, ["id", "cons", "pas", "age"])
        assert frame.id.tolist() == ["1", "1", "2", "3"]
        assert frame.cons.cat.categories.tolist() == ["thin", "nectar", "puree"]
        assert_values(frame.cons, ["nectar", "thin", None, "puree"])
        assert_values(frame.pas, [8, 1, None, 3])
        assert_values(frame.age, [70, None, None, 65])
        assert has_note(frame, "declared_missing", "'age'", "rows 2 and 3")

    @pytest.mark.parametrize("labels", [{1: "best", 8: "worst"}, {1: "1 none", 2: "2 high", 3: "3 stays"}, {1: "none"}])
    def test_partly_labeled_scores_remain_numeric(self, write_spss, labels):
        assert read_table(write_spss({"y": [1, 2, 3]}, {"y": labels}), scores="y").y.tolist() == [1, 2, 3]

    def test_scores_are_detected_from_value_labels(self, write_spss):
        labels = {index: f"enters the airway, step {index}" for index in range(1, 9)}
        assert read_table(write_spss({"y": [1, 8]}, {"y": labels})).y.tolist() == [1, 8]

    @pytest.mark.parametrize("labels", [["A", "B", "C"], ["1", "2-5", "6-8"], ["none", "penetration", "aspiration"]])
    def test_recoded_labels_become_ordered_categorical(self, write_spss, labels):
        frame = read_table(write_spss({"pas": [3, 1, 2]}, {"pas": dict(enumerate(labels, 1))}), scores="pas")
        assert frame.pas.cat.ordered
        assert frame.pas.sort_values().tolist() == labels

    def test_undeclared_missing_codes_are_detected(self, write_spss):
        data = {"pas": [1, 99, 8], "age": [70, 999, 65], "weight": [60, 70, 888]}
        path = write_spss(data, {"age": {999: "Unknown"}, "weight": {888: "declined"}})
        with raises_error(DataError, "invalid_score", "'99'", "row 2"):
            read_table(path, "pas", scores="pas")
        assert_values(read_table(path, "age").age, [70, None, 65])
        with warns_diagnostic(SkpasWarning, "partly_labeled_numbers", "888"):
            assert read_table(path, "weight", missing={"weight": []}).weight[2] == 888
        with raises_error(DataError, "missing_value_code", "888"):
            read_table(path, "weight")

    def test_unlabeled_code_warns(self, write_spss):
        with warns_diagnostic(SkpasWarning, "unlabeled_code", "row 3"):
            assert read_table(write_spss({"g": [1, 2, 3]}, {"g": {1: "b", 2: "a"}})).g.tolist() == ["b", "a", "3"]

    def test_string_variables_are_labeled_and_normalized(self, write_spss):
        data = {"sex": ["m", "f", "x"], "cons": ["thin", "Thin", "thin"]}
        frame = read_table(write_spss(data, {"sex": {"f": "female", "m": "male"}}, {"sex": ["x"]}))
        assert_values(frame.sex, ["male", "female", None])
        assert frame.cons.tolist() == ["thin"] * 3

    def test_empty_cases_are_dropped(self, write_spss):
        assert read_table(write_spss({"pas": [1, np.nan, 2]})).pas.tolist() == [1, 2]


class TestInvalidInput:
    @pytest.mark.parametrize(
        ("name", "text", "code"),
        [
            ("a.csv", "", "empty_file"),
            ("a.csv", ",,\n,,\n", "empty_file"),
            ("a.csv", "id,pas\n", "empty_data"),
            ("a.xlsx", "id,pas\n", "unreadable_file"),
            ("a.sav", "id,pas\n", "unreadable_file"),
            *(
                (f"a.{extension}", "id,pas\n", "unreadable_file")
                for extension in ("xls", "ods", "dta", "sas7bdat", "parquet")
            ),
            ("a.pdf", "id,pas\n", "unsupported_format"),
        ],
    )
    def test_invalid_file_raises(self, write_text_file, name, text, code):
        with raises_error(DataError, code):
            read_table(write_text_file(text, name=name))

    def test_workbook_with_csv_extension_raises(self, write_workbook):
        path = write_workbook(Data=ALL_ROWS)
        with raises_error(DataError, "unreadable_file", "data.csv"):
            read_table(path.rename(path.with_suffix(".csv")))

    def test_missing_file_raises(self, tmp_path):
        with raises_error(DataError, "file_not_found", "absent.csv"):
            read_table(tmp_path / "absent.csv")

    @pytest.mark.parametrize(
        "options",
        [{"others": "all"}, {"decimal": ";"}, {"separator": "ab"}, {"sheet": "A"}],
    )
    def test_invalid_option_raises(self, write_text_file, options):
        with raises_error(DataError, "invalid_parameter", *options, *options.values()):
            read_table(write_text_file(format_csv(ALL_ROWS)), **options)

    def test_score_column_with_second_role_raises(self, write_text_file):
        with raises_error(DataError, "conflicting_roles", "'pas'"):
            read_table(write_text_file(format_csv(ALL_ROWS)), scores="pas", factors="pas")

    def test_missing_extra_raises(self, write_text_file, monkeypatch):
        monkeypatch.setitem(sys.modules, "chardet", None)
        with raises_error(MissingExtraError, "missing_extra", "chardet", "report"):
            read_table(write_text_file(format_csv(ALL_ROWS)))

    def test_file_size_limit_raises(self, tmp_path):
        with (tmp_path / "big.csv").open("wb") as file:
            file.truncate(source.MAX_BYTES + 1)
        with raises_error(DataError, "file_too_large", "20 MB"):
            read_table(tmp_path / "big.csv")

    def test_uncompressed_size_limit_raises(self, write_workbook, monkeypatch):
        path = write_workbook(Data=ALL_ROWS)
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/padding.xml", " " * 1_000_000)
        monkeypatch.setattr(excel, "MAX_UNCOMPRESSED_BYTES", 1_000_000)
        with raises_error(DataError, "file_too_large", "1 MB"):
            read_table(path)

    def test_cell_count_limit_raises(self, write_rows, write_spss, monkeypatch):
        monkeypatch.setattr(source, "MAX_CELLS", 10)
        for path in (write_rows(ALL_ROWS), write_spss(EXPECTED)):
            with raises_error(DataError, "too_many_cells", path.name):
                read_table(path)


def test_ten_thousand_rows_are_read(write_rows):
    path = write_rows(
        [COLUMN_NAMES, *([f"P{index // 5}", "thin", index / 8 + 0.5, index % 8 + 1] for index in range(10_000))]
    )
    frame = read_table(path, COLUMN_NAMES)
    assert frame.pas.sum() == 45_000


class TestDiagnostics:
    def test_notes_are_preserved_by_copy_and_parquet(self, write_text_file, tmp_path):
        frame = read_table(write_text_file("id,pas\nP1,1\n\nP2,N/A\n"))
        assert [note.code for note in frame.copy().attrs["notes"]] == ["read_summary", "empty_rows", "missing_cells"]
        frame.to_parquet(tmp_path / "data.parquet")
        assert pd.read_parquet(tmp_path / "data.parquet").attrs["notes"] == frame.attrs["notes"]

    @pytest.mark.parametrize(
        ("text", "options", "python_argument", "cli_option"),
        [
            ("id;volume\nP1;1.234\n", {}, "decimal=", "--decimal"),
            ("id,volume\nP1,5\nP2,cup\nP3,5\n", {}, "factors=", "--factor"),
            ("id,pas\né,1\n", {"encoding": "ascii"}, "encoding=", "--encoding"),
            ("id,pas\nP1,1\n", {"sheet": "A"}, "sheet=", "--sheet"),
            ("id,pas\nP1,1\n", {"separator": "ab"}, "separator=", "--separator"),
            ("id,pas\nP1,1\n", {"scores": "pas", "factors": "pas"}, "factors=", "--factor"),
        ],
    )
    def test_hint_names_the_option_of_each_interface(self, write_text_file, text, options, python_argument, cli_option):
        with pytest.raises(DataError, match=python_argument) as error_info:
            read_table(write_text_file(text), **options)
        cli_text = error_info.value.diagnostic.render_text("cli")
        assert cli_option in cli_text
        assert python_argument not in cli_text


@pytest.mark.parametrize(
    ("last_rows", "expected"),
    [("SD,55,4", ["SD"]), ("Max,55,4\nNote: spring audit,,", ["Max"]), ("SD,5.1,3.1", []), ("Max,71,8", [])],
)
@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
def test_initials_that_spell_a_statistic_are_data_unless_the_numbers_are_one(write_text_file, last_rows, expected):
    frame = read_table(write_text_file(f"patient,age,pas\nAB,70,1\nCD,60,3\nEF,65,8\nGH,71,2\n{last_rows}\n"))
    assert frame["patient"].tolist() == ["AB", "CD", "EF", "GH", *expected]


def test_incomplete_row_is_no_subtotal_if_rows_of_data_have_its_label(write_text_file):
    frame = read_table(write_text_file("name,bolus,pas\nAnn,thin,1\nMax,,3\nMax,puree,8\nBob,thin,2\n"))
    assert frame["pas"].tolist() == [1, 3, 8, 2]
