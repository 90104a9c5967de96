"""Aggregation of each group's scores to a single score."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.encoding import EncodedColumn
from skpas._data.frames import Frame, record_scheme
from skpas._data.identifiers import encode_participants, is_arm_column, is_participant_name
from skpas._data.participants import resolve_participants
from skpas._diagnostics import Diagnostic
from skpas._utils.validation import check_choice
from skpas.descriptive.participants import ParticipantLike, describe_shared_identifiers
from skpas.descriptive.tabulation import count_by_group, parse_column_names
from skpas.exceptions import SkpasWarning, warn
from skpas.scale import SCHEMES, SchemeLike


def _find_last_maximum(values: np.ndarray) -> np.ndarray:
    return values.shape[1] - 1 - values[:, ::-1].argmax(axis=1)


# Each maps counts, (groups, categories), to a category index for each group.
_AGGREGATORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "worst": lambda counts: _find_last_maximum(counts > 0),
    "mode": _find_last_maximum,
    "median": lambda counts: (2 * counts.cumsum(axis=1) > counts.sum(axis=1, keepdims=True)).argmax(axis=1),
}


def aggregate(
    frame: Any,
    column: str = "pas",
    by: str | Sequence[str] | None = None,
    how: str = "worst",
    scheme: SchemeLike | None = None,
    *,
    participant: ParticipantLike = None,
) -> pd.DataFrame:
    """Reduce each participant's swallows in each group to one score or category that occurred among them.

    Scores are recoded first: under ``"categorical"`` the worst of a 3 and a 4 is B, since 4 is in A. A tie goes to
    the more severe value, whether it is between two modes or between the two middle values of an even number.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or ordered categories.
    by : str or list of str
        Usually the condition. Other columns are dropped, so list those that you still need.
    how : {"worst", "mode", "median"}
        Each gives a score that occurred, which a mean of ordered categories would not.
    scheme : Scheme, str, list of lists or dict, optional
    participant : str, list of str or False, optional
        The participant columns, which are added to `by`. By default they are detected; False pools participants.

    Returns
    -------
    pandas.DataFrame
        The participant and `by` columns and `column`, with a row for each group that has a score. Scores without a
        scheme stay integers; categories are an ordered categorical.

    Examples
    --------
    >>> swallows = pd.DataFrame({"id": [1, 1, 2, 2], "pas": [3, 4, 1, 8]})
    >>> aggregate(swallows, "pas", by="id", scheme="categorical")
       id pas
    0   1   B
    1   2   D
    """
    check_choice("how", how, tuple(_AGGREGATORS))
    source = Frame(frame)
    names = parse_column_names(by, column)
    identifiers = [name for name in names if is_participant_name(name)]
    if participant is not None or not identifiers:
        participants = resolve_participants(source, participant, exclude=[column])
        identifiers = list(participants.columns if participants else ())
        names = [name for name in identifiers if name not in names] + names
    outcome, counts, key_rows, *_ = count_by_group(source, column, names, scheme)
    if participant is None and identifiers:
        _warn_of_shared_identifiers(source, identifiers, [*names, str(column)])
    codes, is_raw_score = _AGGREGATORS[how](counts), scheme is None and outcome.scheme == SCHEMES["full"]
    values = codes + 1 if is_raw_score else pd.Categorical.from_codes(codes, outcome.unique_values, ordered=True)
    keys = {name: source.get_column(name)[key_rows] for name in names}
    result = pd.DataFrame({**keys, column: values}, copy=False)
    if not is_raw_score and outcome.scheme is not None and column in source.recorded_schemes:
        record_scheme(result, column, outcome.scheme)
    return result


def _warn_of_shared_identifiers(frame: Frame, identifiers: list[str], used_columns: list[str]) -> None:
    """Warn if an identifier's rows are merged over an unused column, such as ``site``, that separates people."""
    if any(map(is_arm_column, used_columns)):
        return
    for name in frame.names:
        if is_arm_column(name) and frame.names.count(name) == 1:
            factor = EncodedColumn(name, encode_participants(frame, name)[0], [])
            if message := describe_shared_identifiers(identifiers, encode_participants(frame, identifiers)[0], factor):
                hint = f"If they are the same people, pass participant={identifiers!r}."
                warn(Diagnostic(message, "shared_identifiers", hint, column=name), SkpasWarning)
                return
