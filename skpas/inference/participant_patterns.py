"""How the levels of each discrete predictor are distributed over participants."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skpas._design.encoded_data import EncodedData

_MAX_NUMERIC_LEVELS = 6
"""A numeric predictor with at most this many values, such as a visit number, counts as discrete."""
_N_PROBED_ROWS = 50


class LevelPattern(NamedTuple):
    """The numbers of participants who have more than one level of a predictor, and who lack a level of it."""

    name: str
    n_with_several_levels: int
    n_incomplete: int


def count_level_patterns(data: EncodedData) -> list[LevelPattern]:
    """Return the pattern of each discrete predictor that varies within at least one participant."""
    patterns = []
    assert data.cluster_codes is not None
    for name, variable in data.variables.items():
        if (encoding := _encode_levels(data.values[name], variable.is_factor)) is None:
            continue
        codes, n_levels = encoding
        cells = np.sort(data.cluster_codes * n_levels + codes, kind="stable")
        level_counts = np.bincount(cells[np.append(True, cells[1:] != cells[:-1])] // n_levels)
        if n_with_several_levels := int(np.count_nonzero(level_counts > 1)):
            n_incomplete = int(np.count_nonzero((level_counts > 0) & (level_counts < n_levels)))
            patterns.append(LevelPattern(name, n_with_several_levels, n_incomplete))
    return patterns


def _encode_levels(values: np.ndarray, is_factor: bool) -> tuple[np.ndarray, int] | None:
    """Return consecutive codes of the observed levels, and their number; None unless the variable is discrete."""
    if is_factor:
        ranks = (np.bincount(values) > 0).cumsum()
        return ranks[values] - 1, int(ranks[-1])
    if len(set(values[:_N_PROBED_ROWS].tolist())) > _MAX_NUMERIC_LEVELS:
        return None
    codes, levels = pd.factorize(values)
    return (codes, len(levels)) if len(levels) <= _MAX_NUMERIC_LEVELS else None
