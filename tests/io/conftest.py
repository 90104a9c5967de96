import openpyxl
import pandas as pd
import pyreadstat
import pytest
from file_support import format_csv


@pytest.fixture
def write_text_file(tmp_path):
    def write_file(text, encoding="utf-8", name="data.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_file


@pytest.fixture
def write_workbook(tmp_path):
    def write_file(hidden_sheet=None, merged_ranges=(), **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
            sheet.sheet_state = "hidden" if name == hidden_sheet else "visible"
            for cells in merged_ranges:
                sheet.merge_cells(cells)
        workbook.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write_file


@pytest.fixture(params=["csv", "xlsx"])
def write_rows(request, write_text_file, write_workbook):
    return lambda rows: write_text_file(format_csv(rows)) if request.param == "csv" else write_workbook(Data=rows)


@pytest.fixture
def write_spss(tmp_path):
    def write_file(data, labels=None, missing=None, **options):
        path = tmp_path / "data.sav"
        pyreadstat.write_sav(
            pd.DataFrame(data), str(path), variable_value_labels=labels, missing_ranges=missing, **options
        )
        return path

    return write_file
