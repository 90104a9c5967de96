"""Helpers for the tests of file reading."""

import csv
import io

import pandas as pd

from skpas._diagnostics import select_diagnostics


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def make_column_rows(name, cells):
    return [["visit", name], *([f"v{index}", cell] for index, cell in enumerate(cells))]


def has_note(frame, code, *values):
    return any(all(value in note for value in values) for note in select_diagnostics(frame.attrs["notes"], code))


def assert_values(series, values):
    assert [None if pd.isna(value) else value for value in series] == values
