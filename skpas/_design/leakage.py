"""Detection of predictors that encode the response."""

import numpy as np

from skpas._data.encoding import EncodedColumn
from skpas._design.encoded_data import EncodedData
from skpas.exceptions import DataError

_N_SCREENING_ROWS = 30


def check_target_leakage(
    data: EncodedData, columns: list[str], response: EncodedColumn, y: EncodedColumn | None
) -> None:
    """Raise if one of `columns` is a function of the response, or the reverse.

    The first `_N_SCREENING_ROWS` rows rule out most columns. With fewer rows, the relation could be due to chance.
    """
    if len(data) < _N_SCREENING_ROWS or not columns:
        return
    outcomes = [response.codes, data.y] + ([] if y is None else [y.codes])
    outcome_heads = [codes[:_N_SCREENING_ROWS].tolist() for codes in outcomes]
    for name in columns:
        head = data.values[name][:_N_SCREENING_ROWS].tolist()
        if (n_levels := len(set(head))) > 8:
            continue
        for codes, outcome_head in zip(outcomes, outcome_heads, strict=True):
            n_pairs = len(set(zip(head, outcome_head, strict=True)))
            if n_pairs <= max(n_levels, len(set(outcome_head))) and _is_regrouping(data.values[name], codes):
                message = f"Column {name!r} is a regrouping of the response, so as a predictor it leaks the target."
                hint = "Drop it from X; or, if it is a valid predictor, name it in a formula."
                raise DataError(message, "target_leakage", hint, column=name)


def _is_regrouping(values: np.ndarray, outcome_codes: np.ndarray) -> bool:
    levels, codes = np.unique(values, return_inverse=True)
    n_outcomes = np.count_nonzero(np.bincount(outcome_codes))
    if not 2 <= len(levels) <= 8 or n_outcomes < 2:
        return False
    return np.count_nonzero(np.bincount(outcome_codes.astype(np.intp) * 8 + codes)) in (len(levels), n_outcomes)
