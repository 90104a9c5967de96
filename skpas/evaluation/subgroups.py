"""The levels of the columns that `by` and `holdout` name, and the checks of their event counts."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._data.encoding import encode_labels
from skpas._data.frames import Frame
from skpas._data.participants import find_identifier_columns
from skpas._utils.text import format_level, format_list
from skpas._utils.validation import check_parameter
from skpas.evaluation.validation_data import CrossValidationData
from skpas.exceptions import DataError

MAX_LEVELS = 100
MIN_EVENT_CLUSTERS = 2


class Subgroups(NamedTuple):
    """The index into `labels` of each row, which is negative for a missing value."""

    column: str
    codes: np.ndarray
    labels: list[Any]


def read_subgroups(frame: Frame, column: Any, parameter: str, data: CrossValidationData) -> Subgroups:
    """Encode `column` for the rows of `data`, with its levels in their declared or sorted order."""
    check_parameter(parameter, type(column).__name__, isinstance(column, str), "the name of one column")
    encoded = encode_labels(column, frame.get_column(column))
    values = pd.Series([*encoded.unique_values, None], dtype=object).take(encoded.codes[data.row_indices])
    present = set(values.dropna())
    labels = [label for label in encoded.declared_levels or sorted(present, key=_get_sort_key) if label in present]
    if len(labels) > MAX_LEVELS or (column,) == data.participant_columns or find_identifier_columns(frame, [column]):
        message = f"{parameter}={column!r} has {len(labels)} levels, and they look like participants or measurements."
        hint = f"Name a column of up to {MAX_LEVELS} sites or subgroups."
        raise DataError(message, "too_many_levels", hint, parameter=parameter, column=column)
    return Subgroups(column, pd.Index(labels, dtype=object).get_indexer(values), labels)


def _get_sort_key(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def check_event_counts(events: np.ndarray, clusters: np.ndarray, unit: str, event_name: str, minimum: int) -> None:
    """Raise unless at least `minimum` clusters have an event, and at least `minimum` have a non-event."""
    for mask, preposition in (events, "with"), (~events, "without"):
        if (count := len(np.unique(clusters[mask]))) < minimum:
            n_clusters = len(np.unique(clusters))
            source = f", from {count} of {n_clusters} {unit}" if n_clusters < len(events) else ""
            message = (
                f"There are {mask.sum()} of {len(events)} swallows {preposition} the event ({event_name}){source}. "
                f"This validation needs {minimum} such {unit}."
            )
            hint_prefix = "Lower cv, choose" if minimum > MIN_EVENT_CLUSTERS else "Choose"
            raise DataError(message, "too_few_events", f"{hint_prefix} another at_least, or collect more data.")


def check_subgroup_event_counts(
    subgroups: Subgroups, events: np.ndarray, clusters: np.ndarray, unit: str, event_name: str
) -> None:
    """Raise unless each level has `MIN_EVENT_CLUSTERS` clusters with an event, and as many with a non-event."""
    shortfalls = []
    for index, label in enumerate(subgroups.labels):
        counts = [len(np.unique(clusters[(subgroups.codes == index) & mask])) for mask in (events, ~events)]
        if min(counts) < MIN_EVENT_CLUSTERS:
            shortfalls.append(f"{format_level(label)!r} has {counts[0]} and {counts[1]}")
    if shortfalls:
        message = (
            f"Each level of {subgroups.column!r} needs {MIN_EVENT_CLUSTERS} {unit} with the event ({event_name}) and "
            f"{MIN_EVENT_CLUSTERS} with a swallow without it, but {format_list(shortfalls)}."
        )
        raise DataError(message, "too_few_events", "Merge levels, or choose another at_least.", column=subgroups.column)
