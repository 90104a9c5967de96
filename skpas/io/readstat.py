"""The reader of SPSS, Stata and SAS files."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.io.cells import Cell, normalize_text, to_cell
from skpas.io.source import MAX_CELLS, ReadOptions, StoredVariable, check_cell_count, make_unreadable_error
from skpas.io.spss_weights import find_weight_index


def read_spss(path: Path, options: ReadOptions) -> dict[str, StoredVariable]:
    """Read every variable, with its value labels, user-defined missing values, measurement level and use as weight."""
    data, metadata = _read_data(path, options, "read_sav", "an SPSS file", user_missing=True)
    variables = _build_variables(data, metadata)
    if (weight_index := find_weight_index(path)) is not None:
        name = [name for name in variables if metadata.readstat_variable_types[name] != "string"][weight_index]
        variables[name] = variables[name]._replace(is_weight=True)
    return variables


def read_stata(path: Path, options: ReadOptions) -> dict[str, StoredVariable]:
    """Read every variable, with its value labels. The tagged missing values ``.a`` to ``.z`` are empty cells."""
    return _build_variables(*_read_data(path, options, "read_dta", "a Stata file"))


def read_sas(path: Path, options: ReadOptions) -> dict[str, StoredVariable]:
    """Read every variable. SAS stores value labels in a separate catalog, which is not read."""
    return _build_variables(*_read_data(path, options, "read_sas7bdat", "a SAS file"))


def _read_data(
    path: Path, options: ReadOptions, function_name: str, format_name: str, **arguments: Any
) -> tuple[dict[str, Any], Any]:
    pyreadstat = import_optional_dependency("pyreadstat")
    # ReadStat passes the name to iconv, which lacks Python's aliases, such as "latin-1".
    encoding = options.encoding and codecs.lookup(options.encoding).name.replace("_", "-").removesuffix("-sig")
    read = partial(getattr(pyreadstat, function_name), str(path), encoding=encoding, output_format="dict", **arguments)
    try:
        _, metadata = read(metadataonly=True)
        column_count = max(metadata.number_columns, 1)
        check_cell_count(path, (metadata.number_rows or 0) * column_count)
        # The row count in the file header is optional, so the limit is also applied while reading.
        data, metadata = _read_with_valid_dates(partial(read, row_limit=MAX_CELLS // column_count + 1))
        check_cell_count(path, metadata.number_rows * column_count)
    except (OSError, UnicodeError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise make_unreadable_error(path, format_name, error) from error
    return data, metadata


def _read_with_valid_dates(read: Callable[..., Any]) -> tuple[dict[str, Any], Any]:
    """Convert dates, except in a variable that has one outside the range of `datetime`, which stays numeric."""
    with suppress(OverflowError, ValueError):
        return read()
    data, metadata = read(disable_datetime_conversion=True)
    for name, display_format in metadata.original_variable_types.items():
        if display_format and not (display_format[0] in "FA%" and display_format[1:2].isdigit()):
            with suppress(OverflowError, ValueError):
                data |= read(usecols=[name])[0]
    return data, metadata


def _build_variables(data: dict[str, Any], metadata: Any) -> dict[str, StoredVariable]:
    return {
        name: StoredVariable(
            list(map(to_cell, values)),
            _get_value_labels(name, metadata),
            [(to_cell(bounds["lo"]), to_cell(bounds["hi"])) for bounds in metadata.missing_ranges.get(name, [])],
            metadata.variable_measure.get(name),
        )
        for name, values in data.items()
    }


def _get_value_labels(name: str, metadata: Any) -> dict[Cell, str]:
    """Return the labels of a variable, without those of tagged missing values, whose codes are letters."""
    is_text = metadata.readstat_variable_types[name] == "string"
    labels = metadata.variable_value_labels.get(name, {})
    return {to_cell(code): normalize_text(label) for code, label in labels.items() if isinstance(code, str) == is_text}
