"""The frequency weights that SPSS's ``WEIGHT BY`` saves with a file. pyreadstat does not report them."""

import struct
from pathlib import Path

import numpy as np

from skpas._utils.text import format_count
from skpas.exceptions import DataError
from skpas.io.read_log import ReadLog, format_rows
from skpas.io.source import StoredVariable, check_cell_count

_LAYOUT_CODE_OFFSET, _WEIGHT_INDEX_OFFSET, _HEADER_SIZE = 64, 76, 176


def find_weight_index(path: Path) -> int | None:
    """Return the index of the weight variable among the numeric variables of a valid file, or None.

    The header's ``weight_index`` counts variable records from 1, and a string has one record for every 8 bytes.
    """
    with open(path, "rb") as file:
        header = file.read(_HEADER_SIZE)
        byte_order = "<" if header[_LAYOUT_CODE_OFFSET] else ">"
        (record_count,) = struct.unpack_from(f"{byte_order}i", header, _WEIGHT_INDEX_OFFSET)
        numeric_count, string_width = 0, None
        for _ in range(record_count):
            record_type, string_width, has_label, missing_count = struct.unpack(f"{byte_order}4i16x", file.read(32))
            if record_type != 2:
                return None
            label_size = struct.unpack(f"{byte_order}i", file.read(4))[0] if has_label else 0
            file.seek((label_size + 3) // 4 * 4 + 8 * abs(missing_count), 1)
            numeric_count += string_width == 0
    return numeric_count - 1 if string_width == 0 else None


def compute_row_repeats(
    path: Path, name: str, variable: StoredVariable, row_numbers: list[int], column_count: int, log: ReadLog
) -> np.ndarray:
    """Return the weight of each row as an integer. As in SPSS, a missing or negative weight is 0."""
    cells = [variable.cells[number - 1] for number in row_numbers]
    weights = np.array([0 if cell == "" or variable.is_missing(cell) else cell for cell in cells], dtype=float).clip(0)
    if fractional_rows := [number for number, weight in zip(row_numbers, weights, strict=True) if weight % 1]:
        message = (
            f"The file is weighted by {name!r}, which has fractions ({format_rows(fractional_rows)}). Only counts of "
            "swallows can be weights. In SPSS, run WEIGHT OFF and save the file again."
        )
        raise DataError(message, "fractional_weights", column=name)
    if not weights.any():
        raise DataError(f"The file is weighted by {name!r}, which has no positive value.", "empty_data", column=name)
    check_cell_count(path, int(weights.sum()) * column_count)
    message = f"The file is weighted by {name!r}, so each row was repeated that many times"
    log.add_note(
        f"{message}, to give {format_count(int(weights.sum()), 'row')} of weight 1.", "frequency_weights", column=name
    )
    return weights.astype(np.intp)
