"""Frequency tables of scores or categories."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from skpas._data.frames import Frame
from skpas._data.participants import resolve_participants
from skpas._data.scales import is_score_name
from skpas._utils.validation import check_confidence_level
from skpas.descriptive.participants import ParticipantLike, build_participant_facts
from skpas.descriptive.proportions import compute_group_intervals
from skpas.descriptive.tabulation import (
    check_result_names,
    count_by_group,
    describe_categories,
    format_keys,
    format_levels,
    parse_column_names,
)
from skpas.scale import SchemeLike
from skpas.table import Table, format_interval, format_percent
from skpas.table.display import make_unique_heading


def frequency_table(
    frame: Any,
    column: str = "pas",
    by: str | Sequence[str] | None = None,
    scheme: SchemeLike | None = None,
    *,
    participant: ParticipantLike = None,
    level: float = 0.95,
) -> Table:
    """Count the swallows in each category, with percentages and their confidence intervals.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or an outcome that is already categorical.
    by : str or list of str, optional
        Percentages are taken within each combination of these columns that occurs.
    scheme : Scheme, str, list of lists or dict, optional
        Groups the scores first. Without one, all eight scores are listed.
    participant : str, list of str or False, optional
        The column, or combination of columns, that identifies participants. By default it is detected. If participants
        have several swallows in a group, its intervals are Korn and Graubard's; otherwise, or with False, Wilson's.
    level : float
        The confidence level.

    Returns
    -------
    Table
        The `by` columns, ``category``, ``count``, ``total`` (the group's size), ``percent``, and ``conf_low`` and
        ``conf_high``, which are percentages too. An unobserved category has a row with a count of 0.

    Examples
    --------
    >>> import pandas as pd
    >>> swallows = pd.DataFrame({"pas": [1, 1, 2, 3, 8]})
    >>> frequency_table(swallows, "pas", scheme="categorical").to_frame().round(1)
      category  count  total  percent  conf_low  conf_high
    0        A      3      5     60.0      23.1       88.2
    1        B      1      5     20.0       3.6       62.4
    2        C      0      5      0.0       0.0       43.4
    3        D      1      5     20.0       3.6       62.4
    """
    source, names, level = Frame(frame), parse_column_names(by, column), check_confidence_level(level)
    participants = resolve_participants(source, participant, exclude=[column, *names])
    if participants is not None and set(participants.columns) <= set(names):
        participants = None  # Each group is one participant, and its intervals are about that participant's swallows.
    grouped = count_by_group(source, column, names, scheme, False, participants)
    outcome, counts, key_rows, notes, group_codes, participants = grouped
    lower, upper, method = compute_group_intervals(counts, group_codes, outcome.codes, participants, level)
    group_indices = np.arange(len(counts)).repeat(counts.shape[1])
    count, total, categories = counts.ravel(), counts.sum(axis=1)[group_indices], format_levels(outcome) * len(counts)
    percentages = {"percent": 100 * count / total, "conf_low": 100 * lower.ravel(), "conf_high": 100 * upper.ravel()}
    columns = {"category": categories, "count": count, "total": total, **percentages}
    check_result_names(names, columns)
    keys = {name: source.get_column(name)[key_rows[group_indices]] for name in names}
    denominator_note = f"Percentages are within each {' × '.join(names)}. " if names else ""
    return Table(
        keys | columns,
        title=f"Frequencies of {column}" + (f" by {' and '.join(names)}" if names else ""),
        facts=[
            ("Categories", describe_categories(outcome)),
            ("Swallows", f"{len(group_codes):,}"),
            *build_participant_facts(participants),
        ],
        notes=[f"{denominator_note}Intervals are {method}.", *notes],
        metadata={
            "level": level,
            "is_pas": (scheme is not None or is_score_name(str(column)) or column in source.recorded_schemes),
        },
        display=partial(_build_display, str(column), keys, columns, level),
    )


def _build_display(column: str, keys: dict[str, Any], columns: dict[str, Any], level: float) -> dict[str, list[str]]:
    display = {name: format_keys(values) for name, values in keys.items()}
    intervals = zip(*((columns[name] / 100).tolist() for name in ("percent", "conf_low", "conf_high")), strict=True)
    for heading, cells in {
        column: columns["category"],
        "n/N": [f"{n}/{size}" for n, size in zip(columns["count"].tolist(), columns["total"].tolist(), strict=True)],
        f"Percent ({100 * level:g}% CI)": [format_interval(x, low, high, format_percent) for x, low, high in intervals],
    }.items():
        display[make_unique_heading(heading, display)] = cells
    return display
