import pytest
from file_support import assert_values, has_note, make_column_rows
from support import raises_error, warns_diagnostic

from skpas import BinaryPAS, read_table
from skpas.exceptions import DataError, SkpasWarning

AGES = [40, 55, 62, 68, 71, 77, 83, 90]


class TestMissingCodes:
    @pytest.mark.parametrize("code", [999, -99, -9, 9999])
    def test_undeclared_code_raises_and_declared_code_is_missing(self, write_rows, code):
        path = write_rows(make_column_rows("age", [*AGES, code]))
        with raises_error(DataError, "missing_value_code", "'age'", "row 10", "missing=") as error_info:
            read_table(path)
        assert f'--missing "age={code}"' in error_info.value.diagnostic.render_text("cli")
        for missing in ([code], code, {"Age": [str(code)]}, {None: [float(code)], "age": [1]}):
            assert_values(read_table(path, "age", missing=missing).age, [*AGES, None])

    def test_code_among_real_values_is_kept(self, write_rows):
        assert read_table(write_rows(make_column_rows("age", [*AGES, 99]))).age.iloc[-1] == 99

    def test_empty_list_declares_real_value_for_the_fit_too(self, write_rows):
        path = write_rows([["days", "pas"], *([days, 1 + 7 * (index % 2)] for index, days in enumerate([*AGES, 999]))])
        frame = read_table(path, missing={"days": [], None: [999]})
        assert frame.days.iloc[-1] == 999
        assert BinaryPAS("pas ~ days").fit(frame).coef_.size == 1

    def test_unrequested_column_is_not_checked(self, write_rows):
        assert read_table(write_rows(make_column_rows("age", [*AGES, 999])), "visit", others="lenient").age.max() == 999

    def test_codes_for_all_columns_spare_identifiers(self, write_rows):
        frame = read_table(write_rows([["id", "arm", "pas"], [9, "ND", 9], [10, "a", 2]]), missing=[9, "nd"])
        assert frame.id.tolist() == ["9", "10"]
        assert_values(frame.arm, [None, "a"])
        assert_values(frame.pas, [None, 2])
        assert has_note(frame, "declared_missing", "'pas'", "row 2")

    def test_declared_code_loses_its_value_label(self, write_spss):
        path = write_spss({"arm": [1, 2, 9]}, {"arm": {1: "a", 2: "b", 9: "lost"}})
        assert read_table(path, missing=[9]).arm.cat.categories.tolist() == ["a", "b"]

    @pytest.mark.parametrize("options", [{"missing": {"agee": [9]}}, {"levels": {"agee": [1, 2]}}])
    def test_unknown_column_raises(self, write_rows, options):
        with raises_error(DataError, "unknown_column", "'agee'"):
            read_table(write_rows(make_column_rows("age", AGES)), **options)


class TestLevels:
    @pytest.mark.parametrize(
        ("cells", "levels", "expected"),
        [
            (["Post", "pre ", "unknown"], ["pre", "post"], ["post", "pre", None]),
            ([0, 2, 1], ["2", "1", "0"], ["0", "2", "1"]),
            (["NA", "None", "mild"], ["None", "mild", "NA"], ["NA", "None", "mild"]),
        ],
    )
    @pytest.mark.parametrize("scores", [(), "grade"])
    def test_levels_give_an_ordered_categorical(self, write_rows, cells, levels, expected, scores):
        grade = read_table(write_rows(make_column_rows("grade", cells)), levels={"grade": levels}, scores=scores).grade
        assert_values(grade, expected)
        assert grade.cat.ordered
        assert grade.cat.categories.tolist() == levels

    @pytest.mark.parametrize("levels", [["b", "a"], [2, 1]])
    def test_levels_match_value_labels_or_codes(self, write_spss, levels):
        path = write_spss({"arm": [1, 2]}, {"arm": {1: "a", 2: "b"}})
        assert read_table(path, levels={"arm": levels}).arm.cat.codes.tolist() == [1, 0]

    def test_unlisted_value_raises(self, write_rows):
        with raises_error(DataError, "unknown_level", "'mid'", "row 3"):
            read_table(write_rows(make_column_rows("time", ["pre", "mid"])), levels={"time": ["pre", "post"]})

    @pytest.mark.parametrize("levels", [["pre", "post"], {"time": "pre"}, {"time": ["pre", "Pre"]}])
    def test_invalid_levels_raise(self, write_rows, levels):
        with raises_error(DataError, "invalid_parameter"):
            read_table(write_rows(make_column_rows("time", ["pre"])), levels=levels)


def test_numeric_column_of_words_raises(write_rows):
    with raises_error(DataError, "non_numeric_value", "'5 ml'"):
        read_table(write_rows(make_column_rows("volume", ["5 ml", "10 ml"])), numeric="volume")


def test_other_scale_error_names_the_coding(write_rows):
    with raises_error(DataError, "invalid_score") as error_info:
        read_table(write_rows(make_column_rows("digest", [0, 1, 2])), scores="digest")
    assert "C(digest)" in error_info.value.diagnostic.render_text("cli")


def test_keep_rows_returns_every_row(write_rows):
    path = write_rows([["id", "age"], ["P1", 70], ["P2", "old"], ["P3", 60], ["Mean", 65]])
    with warns_diagnostic(SkpasWarning, "non_numeric_cells", "'age'", "row 3"):
        assert_values(read_table(path, numeric="age", keep_rows=True).age, [70, None, 60, 65])
