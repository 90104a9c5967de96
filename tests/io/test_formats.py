import datetime
import json
import re
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from file_support import assert_values, has_note
from support import raises_error

from skpas import OrdinalPAS, read_table
from skpas.cli import main
from skpas.exceptions import DataError


def write_xls(frame, path):
    sheet = (workbook := xlwt.Workbook()).add_sheet("Data")
    for row_index, row in enumerate([list(frame), *frame.astype(object).values.tolist()]):
        for column_index, value in enumerate(row):
            if pd.notna(value):
                sheet.write(row_index, column_index, value)
    workbook.save(path)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "xls": write_xls,
    "ods": lambda frame, path: frame.to_excel(path, index=False, engine="odf"),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "dta": lambda frame, path: pyreadstat.write_dta(frame, str(path)),
    "sas7bdat": lambda frame, path: pyreadstat.write_sas7bdat(frame, str(path)),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture(scope="module")
def trial():
    """Return one simulated trial in long and wide form, with about a tenth of its scores missing."""
    rng = np.random.default_rng(0)
    participant_rows = pd.DataFrame(
        {"id": [f"P{n:02}" for n in range(20)], "arm": ["a", "b"] * 10, "age": rng.integers(50, 90, 20)}
    )
    names = [f"PAS_{consistency}_{trial}" for consistency in ("puree", "thin") for trial in (1, 2)]
    scores = rng.choice([1, 2, 3, 8, np.nan], (20, 4), p=[0.4, 0.2, 0.2, 0.1, 0.1])
    wide = participant_rows.join(pd.DataFrame(scores, columns=names))
    long = wide.melt(list(participant_rows), value_name="pas").dropna()
    return long.assign(consistency=long.variable.str.split("_").str[1]), wide


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("extension", WRITERS)
def test_every_format_gives_the_same_estimates(trial, tmp_path, capsys, extension, is_wide):
    if extension == "sas7bdat" and not hasattr(pyreadstat, "write_sas7bdat"):
        pytest.skip("This version of pyreadstat cannot write SAS files.")
    WRITERS[extension](trial[is_wide], path := tmp_path / f"trial.{extension}")
    formula, options = "pas ~ arm + age + consistency", ["--wide", "PAS_{consistency}_{trial}"] * is_wide
    assert not main(["fit", str(path), formula, "--cluster", "id", "--format", "json", *options])
    rows = json.loads(capsys.readouterr().out)
    expected = OrdinalPAS(formula, cluster="id").fit(trial[0]).summary().to_frame()
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose([row[column] for row in rows], expected[column], rtol=1e-6)


class TestStoredMetadata:
    def test_stata_labels_and_tagged_missing_values(self, tmp_path):
        frame = pd.DataFrame({"arm": pd.Series([2, 1, "a"], dtype=object), "pas": [1, 8, 3]})
        labels = {"arm": {1: "sham", 2: "active", "a": "refused"}}
        pyreadstat.write_dta(
            frame, str(tmp_path / "a.dta"), variable_value_labels=labels, missing_user_values={"arm": ["a"]}
        )
        arm = read_table(tmp_path / "a.dta").arm
        assert_values(arm, ["active", "sham", None])
        assert arm.cat.categories.tolist() == ["sham", "active"]

    def test_parquet_keeps_levels_and_named_index(self, tmp_path):
        data = {
            "id": [2**60 + 1, 2**60 + 2],
            "time": pd.Categorical(["post", "pre"], ["pre", "post"], ordered=True),
            "pas": pd.Categorical([8, 3]),
            "cough": pd.array([True, None]),
        }
        pd.DataFrame(data).set_index("id").to_parquet(tmp_path / "a.parquet")
        frame = read_table(tmp_path / "a.parquet")
        assert frame.time.tolist() == ["post", "pre"]
        assert frame.time.dtype == data["time"].dtype
        assert frame.pas.tolist() == [8, 3]
        assert frame.id.tolist() == list(map(str, data["id"]))
        assert_values(frame.cough, [True, None])

    def test_nominal_variable_is_a_factor_unless_declared_numeric(self, write_spss):
        data = {"bolus": [10, 0, 2], "volume": [2.5, 5, 10], "pas": [1, 2, 8]}
        path = write_spss(data, variable_measure=dict.fromkeys(data, "nominal"))
        frame = read_table(path)
        assert frame.bolus.cat.categories.tolist() == ["0", "2", "10"]
        assert frame[["volume", "pas"]].to_dict("list") == {"volume": data["volume"], "pas": data["pas"]}
        assert read_table(path, numeric="bolus").bolus.tolist() == data["bolus"]

    def test_nominal_ages_and_indicators_stay_numeric(self, write_spss):
        data = {"age": list(range(60, 68)), "cough": [0, 1] * 4}
        assert read_table(write_spss(data, variable_measure=dict.fromkeys(data, "nominal"))).to_dict("list") == data

    def test_labeled_variable_can_be_declared_numeric(self, write_spss):
        path = write_spss({"volume": [5, 10]}, {"volume": {5: "teaspoon", 10: "sip"}})
        assert read_table(path, numeric="volume").volume.tolist() == [5, 10]

    @pytest.mark.parametrize("encoding", ["latin-1", "latin_1", "windows-1252", "utf_8"])
    def test_python_encoding_names_are_accepted(self, write_spss, encoding):
        assert read_table(write_spss({"bolus": ["thin"]}), encoding=encoding).bolus[0] == "thin"

    @pytest.mark.parametrize(("seconds", "display_format"), [(6e12, "DATE11"), (1e300, "DATETIME20")])
    def test_out_of_range_date_has_no_effect_on_other_columns(self, write_spss, seconds, display_format):
        data = {"born": [seconds], "seen": [datetime.date(2024, 3, 5)], "pas": [8]}
        frame = read_table(write_spss(data, variable_format={"born": display_format}), ["seen", "pas"])
        assert frame.values.tolist() == [["2024-03-05", 8]]


class TestSpssWeights:
    @pytest.fixture
    def write_weighted(self, write_spss):
        def write_file(weights):
            data = {
                "comment": ["a string of 3 records"] * 4,
                "pas": [1, 8, 1, 8],
                "n": weights,
                "age": [60, 61, 62, 63],
            }
            path = write_spss(data, missing={"pas": [9], "n": [99]}, column_labels={"comment": "A label"})
            content = bytearray(path.read_bytes())
            struct.pack_into("<i", content, 76, 5)
            path.write_bytes(content)
            return path

        return write_file

    @pytest.mark.parametrize("no_weight", [0, -1, 99, np.nan])
    def test_rows_are_repeated_by_weight(self, write_weighted, no_weight):
        frame = read_table(write_weighted([3, 1, no_weight, 2]), ["pas", "age"])
        assert frame.to_dict("list") == {"pas": [1, 1, 1, 8, 8, 8], "age": [60, 60, 60, 61, 63, 63]}
        assert has_note(frame, "frequency_weights", "'n'", "6 rows")

    def test_weight_column_cannot_apply_twice(self, write_weighted):
        assert read_table(write_weighted([3, 1, 1, 2])).n.tolist() == [1] * 7

    @pytest.mark.parametrize(("weight", "code"), [(0.5, "fractional_weights"), (1e9, "too_many_cells")])
    def test_unusable_weights_raise(self, write_weighted, weight, code):
        with raises_error(DataError, code):
            read_table(write_weighted([3, 1, weight, 2]))


class TestWorkbookDefects:
    ROWS = (["bolus", "pas", "other"], ["thin", 8, 1], ["puree", 1, 2])

    def edit_workbook(self, path, edit):
        workbook = openpyxl.load_workbook(path)
        edit(workbook)
        workbook.save(path)
        return path

    @pytest.mark.parametrize(("value", "number_format"), [(1e15, "[h]:mm"), (-1e30, "[mm]:ss"), (1e15, "yyyy-mm-dd")])
    def test_out_of_range_date_has_no_effect_on_other_columns(self, write_workbook, value, number_format):
        def set_cell(workbook):
            workbook["Data"].cell(2, 3, value).number_format = number_format

        assert read_table(self.edit_workbook(write_workbook(Data=self.ROWS), set_cell), "pas").pas.tolist() == [8, 1]

    def test_inconsistent_zip_timestamps_are_ignored(self, write_workbook):
        path = write_workbook(Data=self.ROWS)
        content = bytearray(path.read_bytes())
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                content[member.header_offset + 10] ^= 1
        path.write_bytes(content)
        assert read_table(path).pas.tolist() == [8, 1]

    @pytest.mark.parametrize("sheet_number", [1, 2])
    @pytest.mark.parametrize("column", ["A", "Z", "XFD"])
    @pytest.mark.parametrize("has_value", [True, False])
    def test_stray_cell_affects_only_its_own_sheet(self, write_workbook, sheet_number, column, has_value):
        path = write_workbook(Data=self.ROWS, Notes=[["Checked"]])
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        name, reference = f"xl/worksheets/sheet{sheet_number}.xml", f"{column}1048576"
        cell = f'<c r="{reference}"><v>1</v></c>' if has_value else f'<c r="{reference}" s="0"/>'
        xml = re.sub(r'(?<=<dimension ref=")[^"]*', f"A1:{reference}", members[name])
        members[name] = xml.replace("</sheetData>", f'<row r="1048576">{cell}</row></sheetData>')
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
        if has_value and sheet_number == 1:
            with raises_error(DataError, "too_many_cells"):
                read_table(path, "pas")
        else:
            assert read_table(path, "pas").pas.tolist() == [8, 1]
