"""Preparation of an xlsx archive for calamine, which allocates every cell of the rectangle that a sheet spans."""

import re
from io import BytesIO
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from skpas.io.source import MAX_CELLS

PREVIEW_ROW_COUNT = 99
"""The number of rows that are kept of an oversized sheet, so that its header can be detected."""

_MIN_CELLS_PER_ROW = 5  # A row costs about this many cells, however narrow the sheet is.
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_NONEMPTY_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_FIRST_ROW_AFTER_PREVIEW = re.compile(rb'<(?:\w+:)?row [^>]*?\br="\d{3,}"')
_SHEET_DATA_END = re.compile(rb"</(?:\w+:)?sheetData>")
_LARGE_NUMBER = re.compile(rb"<v>-?(?:\d{9}|[\d.]+[eE]\+?\d)")
_STYLE_OF_LARGE_NUMBER = re.compile(rb' s="\d+"(?=[^>]*>(?:<f[^>]*>(?:[^<]*</f>)?)?%b)' % _LARGE_NUMBER.pattern)


def repack_xlsx(path: Path) -> tuple[BytesIO, dict[str, int]]:
    """Return a copy with each oversized sheet truncated, and the number of cells that each of those spanned, by name.

    A number of nine or more digits loses its number format, since one duration that overflows fails the whole sheet.
    """
    buffer, cell_counts = BytesIO(), {}
    with ZipFile(path) as archive, ZipFile(buffer, "w") as copy:
        sheet_names = _map_files_to_sheet_names(archive)
        for member_name in dict.fromkeys(archive.namelist()):
            content = archive.read(member_name)
            if sheet_name := sheet_names.get(PurePosixPath(member_name).name):
                if (cell_count := _count_spanned_cells(content)) > MAX_CELLS:
                    cell_counts[sheet_name], content = cell_count, _truncate_rows(content)
                if _LARGE_NUMBER.search(content):
                    content = _STYLE_OF_LARGE_NUMBER.sub(b"", content)
            copy.writestr(member_name, content)
    buffer.seek(0)
    return buffer, cell_counts


def _map_files_to_sheet_names(archive: ZipFile) -> dict[str, str]:
    relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    file_names = {element.get("Id"): PurePosixPath(element.get("Target", "")).name for element in relationships}
    return {
        file_names[value]: element.attrib["name"]
        for element in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, value in element.items()
        if attribute.endswith("}id") and value in file_names
    }


def _count_spanned_cells(xml: bytes) -> int:
    """Return an upper bound that is exact above `MAX_CELLS`. The declared dimension includes formatted empty cells."""
    dimension = _DIMENSION.search(xml, 0, 10_000)
    if dimension and (cell_count := _count_cells(dimension[1], dimension[2])) <= MAX_CELLS:
        return cell_count
    columns, last_row = {b"A"}, b"0"
    for match in _NONEMPTY_CELL.finditer(xml):
        columns.add(match[1])
        last_row = match[2]
    return max(_count_cells(column, last_row) for column in columns)


def _count_cells(column: bytes, row: bytes) -> int:
    column_count = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(column)))
    return max(column_count, _MIN_CELLS_PER_ROW) * int(row)


def _truncate_rows(xml: bytes) -> bytes:
    start, end = _FIRST_ROW_AFTER_PREVIEW.search(xml), _SHEET_DATA_END.search(xml)
    return xml[: start.start()] + xml[end.start() :] if start and end else xml
