"""The reader of delimited text files."""

import csv
import re
from functools import cache
from io import StringIO
from pathlib import Path

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.exceptions import DataError
from skpas.io.cells import Cell, normalize_text, parse_cell
from skpas.io.source import ReadOptions, Sheet, check_cell_count, make_unreadable_error

_SEPARATOR_DIRECTIVE = re.compile(r"\A\"?sep=(.)\"?\1*(?:\r\n?|\n)", re.IGNORECASE)


def read_csv(path: Path, options: ReadOptions) -> list[Sheet]:
    """Read a delimited text file as one sheet, detecting the encoding and separator unless `options` gives them."""
    chardet = import_optional_dependency("chardet")
    try:
        data = path.read_bytes()
        encoding = options.encoding or chardet.detect(data, max_bytes=len(data), prefer_superset=True)["encoding"]
        if encoding is None:
            raise make_unreadable_error(path, "text", "it contains binary data")
        text = data.decode(encoding).replace("\0", "")
    except OSError as error:
        raise make_unreadable_error(path, "text", error) from error
    except (UnicodeError, LookupError) as error:
        message = f"{path.name!r} cannot be decoded as {encoding} ({error})."
        hints = (f'Save it as "CSV UTF-8", or pass {option}.' for option in ("encoding=", "--encoding"))
        raise DataError(message, "invalid_encoding", *hints, parameter="encoding") from error
    # Excel hides a first line such as "sep=;", and excludes it from row numbers.
    text, separator = text.removeprefix("\ufeff"), options.separator
    if directive := _SEPARATOR_DIRECTIVE.match(text):
        text, separator = text[directive.end() :], separator or directive[1]
    separator = separator or _detect_separator(text[:20_000])
    guessed_encoding = None if options.encoding or encoding.lower().startswith("utf") else encoding
    return [Sheet(_parse_rows(path, text, separator), separator=separator, guessed_encoding=guessed_encoding)]


def _detect_separator(sample: str) -> str:
    """Return the separator of `sample`. CleverCSV is slow to import, so it only chooses between several candidates."""
    candidates = [separator for separator in ",;\t|" if separator in sample]
    if len(candidates) < 2:
        return "".join(candidates) or ","
    dialect = import_optional_dependency("clevercsv").Sniffer().sniff(sample, delimiters=candidates)
    return getattr(dialect, "delimiter", None) or ","


def _parse_rows(path: Path, text: str, separator: str) -> list[list[Cell]]:
    lines = StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    normalize, column_count, line_count = cache(normalize_text), 1, 0
    rows: list[list[Cell]] = []
    try:
        for row in reader:
            column_count = max(column_count, len(row))
            if reader.line_num > line_count + 1:
                _check_quotes(lines[line_count : reader.line_num], separator)
            line_count = reader.line_num
            rows.append(list(map(normalize, row)))
            check_cell_count(path, len(rows) * column_count)
    except csv.Error as error:
        message = f'A quotation mark (") in row {len(rows) + 1} is not closed, so the following rows form one cell.'
        raise DataError(message, "unclosed_quote", "Remove it, or save the file as .xlsx.") from error
    return rows


def _check_quotes(lines: list[str], separator: str) -> None:
    """Raise `csv.Error` if a record of several `lines` violates RFC 4180, or two stray quotes enclose rows of data.

    Stray quotes are either ditto marks, or enclose lines that have numbers in the same fields as the first line.
    """
    (row,) = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    if any(cell.startswith(("\r", "\n", separator)) and cell.endswith(separator) for cell in row):
        raise csv.Error("Two ditto marks enclose a field.")
    first, *others = (
        [parse_cell(field.strip('"\r\n')) is not None for field in line.split(separator)] for line in lines
    )
    if any(first) and len(first) >= len(row) and all(flags == first for flags in others):
        raise csv.Error("A quoted field contains whole rows.")
