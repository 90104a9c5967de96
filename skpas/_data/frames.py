"""A common interface to pandas and polars frames, whose columns are selected by name and aligned by position."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from skpas._core.parameters import generate_row_slices
from skpas._utils.pandas_compat import get_column_array, to_list
from skpas.exceptions import DataError, FormulaError
from skpas.scale import PartialScheme, Scheme

SCHEME_ATTRS_KEY = "pas_schemes"
"""The key of ``DataFrame.attrs`` under which a `PASRecoder` records ``{column: scheme}``.

The scheme is JSON text, which Parquet preserves and which pandas copies cheaply on each column access.
"""

FEATURE_NAMES_HINT = (
    'In a Pipeline, keep the names with set_output(transform="pandas") and, on a ColumnTransformer, '
    "verbose_feature_names_out=False. Pass the response as y, so that it is not imputed."
)


@cache
def _import_narwhals() -> Any:
    """Import narwhals on first use, so that callers with pandas data do not pay its import time."""
    return import_module("narwhals")


def is_frame(data: Any) -> bool:
    """Return whether `data` is a pandas or polars DataFrame."""
    return isinstance(data, pd.DataFrame) or _import_narwhals().dependencies.is_polars_dataframe(data)


def is_series(values: Any) -> bool:
    """Return whether `values` is a pandas or polars Series."""
    if isinstance(values, np.ndarray | pd.api.extensions.ExtensionArray):
        return False
    return isinstance(values, pd.Series) or _import_narwhals().dependencies.is_polars_series(values)


class Frame:
    """Read-only access to the columns of a pandas or polars frame. Names are compared as strings."""

    transform_states: Mapping[str, list[dict]] | None = None
    """The fitted states of transforms such as ``center``, by the factor's text, if a model must reuse them."""

    def __init__(self, data: Any) -> None:
        if not is_frame(data):
            hint = f"Use skpas.read_table({str(data)!r})." if isinstance(data, str | PathLike) else FEATURE_NAMES_HINT
            message = f"Columns are selected by name, so pass a pandas or polars DataFrame, not {type(data).__name__}."
            raise DataError(message, "invalid_data_type", hint)
        self.data, self.is_pandas, self._n_rows = data, isinstance(data, pd.DataFrame), len(data)
        labels = to_list(data.columns) if self.is_pandas else data.columns
        self.names = tuple(map(str, labels))
        self._name_to_position = dict(zip(self.names, range(len(labels)), strict=True))

    def __len__(self) -> int:
        return self._n_rows

    def __contains__(self, name: object) -> bool:
        return name in self._name_to_position

    @property
    def index(self) -> pd.Index | None:
        return self.data.index if self.is_pandas else None

    @property
    def index_names(self) -> tuple[str, ...]:
        """The names of the index levels that no column has. `get_column` reads them too."""
        names = self.data.index.names if self.is_pandas else ()
        return tuple(name for name in names if isinstance(name, str) and name not in self._name_to_position)

    @property
    def recorded_schemes(self) -> dict[str, Scheme]:
        """The columns that a `PASRecoder` has recoded, with their schemes."""
        record = self.data.attrs.get(SCHEME_ATTRS_KEY, {}) if self.is_pandas else {}
        return {name: _parse_recorded_scheme(text) for name, text in record.items()}

    def get_column(self, name: str) -> Any:
        """Return a column as a NumPy array or a pandas extension array. It may share the frame's memory."""
        name = str(name)
        if name not in self._name_to_position:
            if self.index_names.count(name) == 1:
                return to_array(pd.Series(self.data.index.get_level_values(name)))
            raise _make_unknown_column_error(name, self.names)
        if len(self._name_to_position) < len(self.names) and (count := self.names.count(name)) > 1:
            message = f"The data have {count} columns named {name!r}. Rename or drop all but one."
            raise DataError(message, "duplicate_column", column=name)
        values = get_column_array(self.data, self._name_to_position[name]) if self.is_pandas else self.data[name]
        return to_array(values) if is_series(values) else values

    def find_non_numeric_columns(self) -> set[str]:
        """Return the names of the columns whose dtype can hold text. No column is converted."""
        if not self.is_pandas:
            return {name for name, dtype in self.data.schema.items() if not dtype.is_numeric()}
        arrays = ((name, get_column_array(self.data, position)) for name, position in self._name_to_position.items())
        return {name for name, values in arrays if values.dtype.kind not in "biufmM"}

    def get_cell(self, row_index: int, name: str) -> Any:
        position = self._name_to_position[name]
        values = get_column_array(self.data, position) if self.is_pandas else self.data[name]
        return values.iloc[row_index] if isinstance(values, pd.Series) else values[row_index]

    def to_pandas(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Return the named columns, or all of them, as a pandas frame that the caller must not mutate."""
        if names is None and self.is_pandas:
            return self.data
        columns = {name: self.get_column(name) for name in (self.names if names is None else names)}
        return pd.DataFrame(columns, index=self.index)


class ArrayFrame(Frame):
    """A numeric matrix of shape (n_rows, n_columns) with column names."""

    def __init__(self, matrix: np.ndarray, names: tuple[str, ...]) -> None:
        self.data, self.is_pandas, self.names, self._n_rows = matrix, False, names, len(matrix)
        self._name_to_position = {name: index for index, name in enumerate(names)}
        self._columns = np.empty(matrix.shape[::-1])
        for rows in generate_row_slices(len(matrix), 1024):
            self._columns[:, rows] = matrix[rows].T

    def get_column(self, name: str) -> np.ndarray:
        if name not in self._name_to_position:
            message = f"An array has no column {name!r}. Pass a DataFrame."
            raise FormulaError(message, "unknown_column", FEATURE_NAMES_HINT, column=name)
        return self._columns[self._name_to_position[name]]


def check_index_alignment(reference: Any, other: Any, parameter: str) -> None:
    """Raise if the pandas index of `other` has the labels of the index of `reference`, in another order.

    Inputs are paired by position, as in scikit-learn, but such an index shows that they should be paired by label.
    """
    index, other_index = getattr(reference, "index", None), getattr(other, "index", None)
    if not (isinstance(index, pd.Index) and isinstance(other_index, pd.Index)) or len(index) != len(other_index):
        return
    if not index.equals(other_index) and index.isin(other_index).all() and other_index.isin(index).all():
        raise DataError(
            f"The index of {parameter} has the same labels as the other data, in another order, so it is unclear "
            "whether rows pair by label or by position.",
            "index_mismatch",
            f"Align it with {parameter}.loc[data.index]; or, to pair by position, reset both indices.",
            parameter=parameter,
        )


def record_scheme(data: pd.DataFrame, column: str, scheme: Scheme) -> None:
    """Record in ``data.attrs`` that `column` is recoded with `scheme`."""
    record = data.attrs.get(SCHEME_ATTRS_KEY, {}) | {column: json.dumps(scheme.to_dict())}
    data.attrs = data.attrs | {SCHEME_ATTRS_KEY: record}


@lru_cache(maxsize=64)
def _parse_recorded_scheme(text: str) -> Scheme:
    return PartialScheme(json.loads(text))


def to_array(series: Any) -> Any:
    """Return the values of a pandas or polars Series as a NumPy array or a pandas extension array.

    A sparse column becomes dense, and a nested one becomes a vector of lists or dicts.
    """
    if isinstance(series, pd.Series):
        if isinstance(series.dtype, np.dtype):
            return series.values
        if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.pyarrow_dtype.num_fields:
            return np.fromiter(series.tolist(), object, len(series))
        return np.asarray(series) if isinstance(series.dtype, pd.SparseDtype) else series.array
    narwhals = _import_narwhals()
    dtype = narwhals.from_native(series, series_only=True).dtype
    if dtype.is_nested():
        return np.fromiter(series.to_list(), object, len(series))
    if dtype == narwhals.Enum:
        codes = series.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, series.dtype.categories.to_list(), ordered=True)
    return pd.Categorical(series.to_numpy()) if dtype == narwhals.Categorical else series.to_numpy()


def quote_name(name: str) -> str:
    """Return a column name as a formula spells it: in backticks, unless it is a Python identifier."""
    return name if name.isidentifier() else f"`{name}`"


def _make_unknown_column_error(name: str, names: tuple[str, ...]) -> FormulaError:
    """Return the error for a name that is not a column, with the closest column names."""
    if prefixed_names := [column for column in names if column.endswith(f"__{name}")]:
        hint = f"They have {prefixed_names[0]!r}. {FEATURE_NAMES_HINT}"
    else:
        key_to_name = {column.strip().lower(): column for column in names}
        matches = [key_to_name[key] for key in get_close_matches(name.lower(), key_to_name, n=3, cutoff=0.5)]
        hint = (
            f"{'The nearest are' if matches else 'They have'} {', '.join(map(repr, matches or names[:12]))}. "
            "Check the spelling; in a formula, put a name with spaces in `backticks`."
        )
    return FormulaError(f"The data have no column {name!r}. {hint}", "unknown_column", column=name)
