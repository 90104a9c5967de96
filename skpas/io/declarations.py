"""What the caller of `read_table` declares about columns: their roles, missing-value codes and levels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.missing_codes import find_missing_codes
from skpas._utils.text import format_level, format_list
from skpas.exceptions import DataError
from skpas.io.cells import NUMERIC_MISSING_MARKERS, Cell, make_comparison_key, parse_cell, to_cell
from skpas.io.header_detection import make_name_key
from skpas.io.read_log import ReadLog
from skpas.io.type_inference import RawColumn, Role

_PARAMETERS = {"identifier": "identifiers=", "factor": "factors=", "numeric": "numeric="}
_CLI_HINTS = {
    "identifier": "Group by the participant column.",
    "factor": "Remove it from --factor.",
    "numeric": "Remove it from --numeric.",
}


class Declarations:
    """The validated arguments, keyed by `make_name_key`. `names` has every column that they mention."""

    def __init__(
        self, names_by_role: Mapping[str, Any], missing: Any, levels: Any, decimal: str | None, keep_rows: bool
    ) -> None:
        self.decimal, self.keep_rows = decimal, keep_rows
        self.names: dict[str, str] = {}
        self._roles: dict[str, Any] = {}
        for role, names in names_by_role.items():
            for name in normalize_names(names):
                first_role = self._roles.setdefault(self._register_name(name), role)
                if first_role != role and (first_role == "score" or role == "numeric"):
                    message = f"Column {name!r} is declared both as {first_role} and as {role}."
                    hints = f"Remove it from {_PARAMETERS[role]}.", _CLI_HINTS[role]
                    raise DataError(message, "conflicting_roles", *hints, column=name)
        missing = missing if isinstance(missing, Mapping) else {None: () if missing is None else missing}
        self._missing_keys = {
            None if name is None else self._register_name(name): set(map(_make_value_key, _to_list(codes)))
            for name, codes in missing.items()
        }
        if not isinstance(levels, Mapping | None):
            message = f'levels must be a dict such as {{"time": ["pre", "post"]}}, not {levels!r}.'
            raise DataError(message, "invalid_parameter", parameter="levels")
        self._levels = {self._register_name(name): _to_list(values) for name, values in (levels or {}).items()}
        for key, values in self._levels.items():
            if len(set(map(_make_value_key, values)) - {""}) < max(len(values), 2):
                message = f"The levels of {self.names[key]!r} must be two or more distinct values, not {values!r}."
                raise DataError(message, "invalid_parameter", parameter="levels")

    def _register_name(self, name: str) -> str:
        self.names.setdefault(key := make_name_key(name), str(name))
        return key

    def get_role(self, name: Cell) -> Role:
        """Return the declared role of a column, or None."""
        return self._roles.get(make_name_key(name))

    def get_levels(self, name: str) -> list[Any] | None:
        """Return the declared levels of a column, or None."""
        return self._levels.get(make_name_key(name))

    def has_no_missing_codes(self, name: str) -> bool:
        """Return whether the column's missing-value codes were declared as an empty list."""
        return self._missing_keys.get(make_name_key(name)) == set()

    def select_missing_codes(self, column: RawColumn, cells: Iterable[Cell]) -> set[Cell]:
        """Return those of `cells` that are declared codes. The codes for all columns do not apply to identifiers."""
        keys = self._missing_keys.get(make_name_key(column.name), set())
        if not (column.is_identifier or self.has_no_missing_codes(column.name)):
            keys = keys | self._missing_keys.get(None, set())
        return {cell for cell in cells if _make_value_key(cell, self.decimal) in keys} if keys else set()

    def check_missing_codes(self, column: RawColumn, values: Any) -> None:
        """Raise if the converted `values` contain a usual missing-value code that was not declared."""
        if not isinstance(values, np.ndarray) or self.has_no_missing_codes(column.name):
            return
        if codes := find_missing_codes(values.astype(float)):
            cells = {column.cells[index] for index in np.flatnonzero(np.isin(values, codes)).tolist()}
            name, texts = column.name, list(map(format_level, map(float, codes)))
            hint = "If that means no value, pass {}. If it is a real value, pass {}."
            hints = (
                hint.format(f'missing={{"{name}": [{", ".join(texts)}]}}', f'missing={{"{name}": []}}'),
                hint.format(" ".join(f'--missing "{name}={text}"' for text in texts), f'--missing "{name}="'),
            )
            cause = "has a usual code for a missing value, far outside its other values"
            raise column.make_error(cells, cause, "missing_value_code", *hints)

    def convert_field(self, name: str, values: pd.Series, log: ReadLog) -> Any:
        """Apply the declared levels, or the role "numeric", to a categorical field of a wide pattern."""
        categories = values.cat.categories.tolist()
        if levels := self.get_levels(name):
            converted = _match_levels(categories, levels, {}, self.decimal)
            if unknown := [repr(category) for category in categories if category not in converted]:
                message = f"Field {name!r} has values that are not among its declared levels: {format_list(unknown)}."
                raise DataError(message, "unknown_level", "List every level.", column=name)
            return pd.Categorical([converted[category] for category in categories], levels, True).take(values.cat.codes)
        if self.get_role(name) != "numeric":
            return values
        if None in (numbers := list(map(parse_cell, categories))):
            message = f"Field {name!r} is declared numeric, but its values are {format_list(map(repr, categories))}."
            raise DataError(message, "non_numeric_value", "Put any unit outside the braces.", column=name)
        return np.array(numbers)[values.cat.codes]


def normalize_names(names: str | Iterable[str]) -> list[str]:
    """Return one name or several as a list without duplicates."""
    names = list(dict.fromkeys([names] if isinstance(names, str) else map(str, names)))
    if not all(map(make_name_key, names)):
        raise DataError("A column name is empty. Give each name as it appears in the header.", "invalid_parameter")
    return names


def convert_declared_levels(column: RawColumn, levels: list[Any], value_labels: Mapping[Cell, str]) -> pd.Categorical:
    """Return an ordered categorical. A cell matches a level by its value label, or else by its own value."""
    values = _match_levels(column.counts, levels, value_labels, column.decimal)
    if unknown_cells := [
        cell
        for cell in column.nonmissing_cells
        if cell not in values and make_comparison_key(value_labels.get(cell, cell)) not in NUMERIC_MISSING_MARKERS
    ]:
        cause = f"has values that are not among its declared levels ({format_list(map(repr, levels))})"
        hints = (f"List every level, or declare a code with {option}." for option in ("missing=", "--missing"))
        raise column.make_error(unknown_cells, cause, "unknown_level", *hints)
    return pd.Categorical(column.map_cells(values), levels, ordered=True)


def _match_levels(
    cells: Iterable[Cell], levels: list[Any], value_labels: Mapping[Cell, str], decimal: str | None
) -> dict[Cell, Any]:
    key_to_level = {_make_value_key(level): level for level in levels}
    # Labels can be numbers too, so the codes are used only if no label is a level.
    uses_labels = any(_make_value_key(label) in key_to_level for label in value_labels.values())
    keys = {cell: _make_value_key(value_labels.get(cell, cell) if uses_labels else cell, decimal) for cell in cells}
    return {cell: key_to_level[key] for cell, key in keys.items() if key in key_to_level}


def _make_value_key(value: Any, decimal: str | None = None) -> Cell:
    """Return a key that is equal for 999, 999.0 and ``"999"``, and for texts that differ in letter case or spaces."""
    number = parse_cell(cell := to_cell(value), decimal or ".,")
    return make_comparison_key(cell).removesuffix(".") if number is None else number


def _to_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
