"""Fast equivalents of pandas calls whose fixed cost is a large part of a small fit."""

from typing import Any

import numpy as np
import pandas as pd

# Private, so its absence must not be an error. A Series for each column adds a quarter to a fit of 240 rows.
_GET_COLUMN_ARRAY = getattr(pd.DataFrame, "_get_column_array", None)


def get_column_array(data: pd.DataFrame, position: int) -> Any:
    """Return a column's NumPy, categorical or string array, which must not be mutated; for other dtypes, a Series."""
    values = _GET_COLUMN_ARRAY(data, position) if _GET_COLUMN_ARRAY else None
    is_plain = isinstance(values, np.ndarray | pd.Categorical) or isinstance(
        getattr(values, "dtype", 0), pd.StringDtype
    )
    return values if is_plain else data.iloc[:, position]


def to_list(values: Any) -> list[Any]:
    """Return ``values.tolist()`` for an index or array. Missing Arrow strings become None."""
    array = values.array if isinstance(values, pd.Index) and isinstance(values.dtype, pd.StringDtype) else values
    return array.__arrow_array__().to_pylist() if isinstance(array, pd.arrays.ArrowStringArray) else values.tolist()


def factorize_arrow_strings(values: pd.arrays.ArrowStringArray) -> tuple[np.ndarray, list[str]]:
    """Return the codes of ``values.factorize()``, and its unique values as a list."""
    encoded = values.__arrow_array__().dictionary_encode().combine_chunks()
    indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return indices.to_numpy().astype(np.intp), encoded.dictionary.to_pylist()
