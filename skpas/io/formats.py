"""The registry of file formats."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skpas._utils.text import format_list
from skpas.exceptions import DataError
from skpas.io.csv import read_csv
from skpas.io.excel import read_workbook
from skpas.io.parquet import read_parquet
from skpas.io.readstat import read_sas, read_spss, read_stata
from skpas.io.source import MAX_BYTES, ReadOptions, Sheet, StoredVariable, check_byte_count


class FileFormat(NamedTuple):
    """A format's lower-case extensions with the most common first, its reader, and whether `sheet` applies to it."""

    extensions: tuple[str, ...]
    read: Callable[[Path, ReadOptions], list[Sheet] | dict[str, StoredVariable]]
    has_sheets: bool = False


FORMATS = (
    FileFormat((".csv", ".tsv", ".tab", ".txt"), read_csv),
    FileFormat((".xlsx", ".xlsm"), read_workbook, has_sheets=True),
    FileFormat((".xls",), read_workbook, has_sheets=True),
    FileFormat((".ods",), read_workbook, has_sheets=True),
    FileFormat((".sav", ".zsav"), read_spss),
    FileFormat((".dta",), read_stata),
    FileFormat((".sas7bdat",), read_sas),
    FileFormat((".parquet",), read_parquet),
)


def read_file(path: Path, options: ReadOptions) -> list[Sheet] | dict[str, StoredVariable]:
    """Check the existence, extension and size of a file, and then read it with its format's reader."""
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}. Check its name and directory.", "file_not_found")
    file_format = next((entry for entry in FORMATS if path.suffix.lower() in entry.extensions), None)
    if file_format is None:
        extensions = format_list((entry.extensions[0] for entry in FORMATS), "or")
        raise DataError(f"{path.name!r} has an unsupported extension. Save it as {extensions}.", "unsupported_format")
    if not (byte_count := path.stat().st_size):
        raise DataError(f"{path.name!r} is empty. Save or export the data again.", "empty_file")
    check_byte_count(repr(path.name), byte_count, MAX_BYTES)
    if options.sheet is not None and not file_format.has_sheets:
        message = f"{path.name!r} is not a workbook, so it has no sheet {options.sheet!r}."
        raise DataError(message, "invalid_parameter", "Omit sheet=.", "Omit --sheet.", parameter="sheet")
    return file_format.read(path, options)
