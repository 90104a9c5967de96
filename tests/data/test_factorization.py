"""The shortcuts in the encoding of columns, compared with pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skpas._data.encoding import drop_unused_levels
from skpas.scale import factorize_values


@given(st.lists(st.lists(st.sampled_from(["a", "b", "é", "", None])), min_size=1, max_size=3))
def test_chunked_arrow_strings_are_factorized_as_by_pandas(chunks):
    pytest.importorskip("pyarrow")
    values = pd.concat([pd.Series(chunk, dtype="string[pyarrow]") for chunk in chunks]).array
    (codes, levels), (expected_codes, expected_levels) = factorize_values(values), values.factorize()
    assert (codes.tolist(), levels) == (expected_codes.tolist(), list(expected_levels))


@given(st.lists(st.integers(-1, 9)), st.sampled_from(["int8", "int64"]))
def test_integer_codes_index_their_values(values, dtype):
    codes, levels = factorize_values(np.array(values, dtype))
    assert [levels[code] for code in codes] == values
    assert all(type(level) is int for level in levels)


@given(st.lists(st.integers(-1, 2), min_size=1), st.lists(st.integers(-1, 2)))
def test_levels_are_kept_if_they_occur_after_the_screened_rows(head, tail):
    old_codes = np.concatenate([np.resize(head, 300), tail]).astype(np.intp)
    codes, levels = drop_unused_levels(old_codes, [0, 1, 2])
    assert levels == sorted({*head[:300], *tail} - {-1})
    assert np.array_equal(np.array([*levels, -1])[codes], old_codes)
