"""The flow of participants: how many have a score in each arm and at each visit."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from skpas._data.frames import Frame
from skpas._data.missing import find_complete_rows
from skpas._data.participants import resolve_participants
from skpas.descriptive.participants import (
    ROW_PARTICIPANTS_NOTE,
    ParticipantLike,
    encode_named_participants,
    take_rows,
)
from skpas.descriptive.tabulation import (
    check_result_names,
    combine_codes,
    encode_factor_column,
    encode_outcome_column,
    factorize_sorted,
    format_keys,
    parse_column_names,
)
from skpas.exceptions import DataError
from skpas.table import Table
from skpas.table.display import make_unique_heading

MAX_CELLS = 100_000
_MAX_DISPLAY_COLUMNS = 6


def count_participants(
    frame: Any, by: str | Sequence[str] | None, participant: ParticipantLike = None, *, column: str = "pas"
) -> Table:
    """Count the participants and swallows that have a score, for each arm and visit.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
        One row for each swallow.
    by : str, list of str or None
        Usually the arm, whose levels head the displayed columns, and then the visit.
    participant : str, list of str or False, optional
        The column, or combination of columns, that identifies participants. By default it is detected. With False, or
        if none is found, each row is one participant.
    column : str
        The scores. A row without one is not counted.

    Returns
    -------
    Table
        The `by` columns, ``participants`` and ``swallows``, for every combination of their levels, even if it is empty.

    Examples
    --------
    >>> import pandas as pd
    >>> swallows = pd.DataFrame({"id": [1, 1, 1, 2, 2], "week": [0, 0, 4, 0, 4], "pas": [3, 1, 1, 8, None]})
    >>> count_participants(swallows, by="week").to_frame()
       week  participants  swallows
    0     0             2         3
    1     4             1         1
    """
    source, names = Frame(frame), parse_column_names(by, column)
    check_result_names(names, ("participants", "swallows"))
    has_score = encode_outcome_column(source, column, None, require_order=False).codes >= 0
    participants = resolve_participants(source, participant, exclude=[column])
    name = "row" if participants is None else participants.name
    participant_codes = (
        np.arange(len(source)) if participants is None else encode_named_participants(source, participants)
    )
    factors = [encode_factor_column(source, name) for name in names]
    is_complete, notes = find_complete_rows(
        {name: participant_codes} | {factor.name: factor.codes for factor in factors}
    )
    row_indices = np.flatnonzero(is_complete)
    levels = [combine_codes([factor], row_indices) for factor in factors]
    shape = [len(key_rows) for _, key_rows in levels]
    if (cell_count := prod(shape)) > MAX_CELLS:
        message = f"by={by!r} has {cell_count:,} combinations of levels, and the limit is {MAX_CELLS:,}."
        raise DataError(message, "invalid_group_count", "Pass only the arm and the visit.", parameter="by")
    cell_codes = np.zeros_like(row_indices)
    for codes, key_rows in levels:
        cell_codes = cell_codes * len(key_rows) + codes
    scored_indices = np.flatnonzero(take_rows(has_score, row_indices))
    cell_codes = take_rows(cell_codes, scored_indices)
    participant_codes = take_rows(take_rows(participant_codes, row_indices), scored_indices)
    pairs = factorize_sorted(participant_codes * cell_count + cell_codes)[1]
    counts = {
        "participants": np.bincount(pairs % cell_count, minlength=cell_count),
        "swallows": np.bincount(cell_codes, minlength=cell_count),
    }
    level_indices = np.indices(shape).reshape(len(shape), cell_count)
    keys = {
        factor.name: source.get_column(factor.name)[key_rows[indices]]
        for factor, (_, key_rows), indices in zip(factors, levels, level_indices, strict=True)
    }
    participant_count = f"{np.count_nonzero(np.bincount(participant_codes)):,}"
    return Table(
        keys | counts,
        title="Participants with a score" + (f", by {' and '.join(names)}" if names else ""),
        facts=[
            ("Participants", participant_count if participants is None else f"{participant_count} ({name})"),
            ("Swallows", f"{len(cell_codes):,}"),
        ],
        notes=[
            "A participant is counted wherever they have at least one scored swallow.",
            *([ROW_PARTICIPANTS_NOTE] if participants is None else []),
            *notes,
        ],
        display=partial(_build_display, keys, counts, shape),
    )


def _build_display(keys: dict[str, Any], counts: dict[str, np.ndarray], shape: list[int]) -> dict[str, list[str]]:
    """Return a column for each level of the first key if there are other keys, and otherwise a row for each cell."""
    display = {name: format_keys(values) for name, values in keys.items()}
    cells = {name.capitalize(): [f"{count:,}" for count in values.tolist()] for name, values in counts.items()}
    if len(shape) > 1 and shape[0] <= _MAX_DISPLAY_COLUMNS:
        row_count, headings = prod(shape[1:]), display.pop(next(iter(display)))
        display = {name: labels[:row_count] for name, labels in display.items()}
        texts = [f"{participants} ({swallows})" for participants, swallows in zip(*cells.values(), strict=True)]
        offsets = range(0, len(texts), row_count)
        cells = {f"{headings[i]}, participants (swallows)": texts[i : i + row_count] for i in offsets}
    for heading, column_cells in cells.items():
        display[make_unique_heading(heading, display)] = column_cells
    return display
