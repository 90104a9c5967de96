"""The reader of Excel and OpenDocument workbooks."""

from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.io.cells import Cell, normalize_text, to_cell
from skpas.io.source import (
    MAX_CELLS,
    MAX_UNCOMPRESSED_BYTES,
    ReadOptions,
    Sheet,
    check_byte_count,
    check_cell_count,
    make_unreadable_error,
)
from skpas.io.xlsx_archive import PREVIEW_ROW_COUNT, repack_xlsx


def read_workbook(path: Path, options: ReadOptions) -> list[Sheet]:
    """Read every worksheet. A formula yields its cached result, and an error value yields an empty cell."""
    calamine, extension = import_optional_dependency("python_calamine"), path.suffix.lower()
    try:
        if extension != ".xls":
            with ZipFile(path) as archive:
                byte_count = sum(member.file_size for member in archive.infolist())
            check_byte_count(f"Uncompressed, {path.name!r}", byte_count, MAX_UNCOMPRESSED_BYTES)
        if extension in (".xls", ".ods"):
            return _read_sheets(path, path, {}, has_merged_ranges=extension == ".xls")
        return _read_sheets(path, *repack_xlsx(path))
    except (
        OSError,
        BadZipFile,
        ZlibError,
        ParseError,
        KeyError,
        RuntimeError,
        OverflowError,
        calamine.CalamineError,
    ) as error:
        raise make_unreadable_error(path, "a workbook", error) from error


def _read_sheets(
    path: Path, file: Path | BinaryIO, cell_counts: dict[str, int], has_merged_ranges: bool = True
) -> list[Sheet]:
    """Read the worksheets. `cell_counts` has the original size of each one that was truncated."""
    calamine, sheets = import_optional_dependency("python_calamine"), []
    total_cell_count = 0
    with calamine.load_workbook(file) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.typ == calamine.SheetTypeEnum.WorkSheet:
                worksheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merged_ranges)
                cell_count = cell_counts.get(metadata.name, (worksheet.total_height + 1) * (worksheet.total_width + 1))
                rows = _read_rows(worksheet, PREVIEW_ROW_COUNT if cell_count > MAX_CELLS else None)
                total_cell_count += sum(map(len, rows))
                check_cell_count(path, total_cell_count, 2 * MAX_CELLS)
                is_hidden = metadata.visible != calamine.SheetVisibleEnum.Visible
                sheets.append(Sheet(rows, metadata.name, is_hidden, cell_count=cell_count))
                _apply_merged_ranges(sheets[-1], worksheet.merged_cell_ranges if has_merged_ranges else ())
    return sheets


def _read_rows(worksheet: Any, row_count: int | None) -> list[list[Cell]]:
    converters: dict[type, Callable[[Any], Cell]] = {str: cache(normalize_text), float: float}
    rows = worksheet.to_python(skip_empty_area=False, nrows=row_count)
    for row in rows:
        row[:] = [converters.get(type(value), to_cell)(value) for value in row]
    return rows


def _apply_merged_ranges(sheet: Sheet, ranges: Collection[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Fill each merged range down its first column, and record the columns that it spans."""
    rows = sheet.rows
    for (top, left), (bottom, right) in ranges:
        if right > left:
            sheet.merged_spans.setdefault(top, []).append((left, right))
        for row_index in range(top + 1, min(bottom + 1, len(rows))):
            if left < len(rows[top]) and rows[top][left] != "":
                rows[row_index][left] = rows[top][left]
                sheet.merged_cells.add((row_index, left))
