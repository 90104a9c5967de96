"""Table 1 of a paper: the participants' characteristics, with each person counted once."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from math import floor, log10, nan
from operator import itemgetter
from typing import Any

import numpy as np

from skpas._data.encoding import EncodedColumn
from skpas._data.frames import Frame
from skpas._data.missing import find_complete_rows
from skpas._data.participants import resolve_participants
from skpas.descriptive.characteristics import Characteristic, ParticipantRows
from skpas.descriptive.participants import ROW_PARTICIPANTS_NOTE, ParticipantLike, encode_named_participants
from skpas.descriptive.tabulation import check_result_names, factorize_sorted, format_levels, parse_column_names
from skpas.exceptions import DataError
from skpas.table import Table, format_interval, format_number, format_percent
from skpas.table.display import make_unique_heading
from skpas.table.formatting import MISSING_PLACEHOLDER

MAX_GROUPS = 50
_SUMMARY_COLUMNS = ("mean", "sd", "median", "q1", "q3")
_STATISTIC_COLUMNS = ("count", "percent", *_SUMMARY_COLUMNS, "missing")

Row = dict[str, Any]


def describe_participants(
    frame: Any, by: str | None = None, columns: str | Sequence[str] | None = None, participant: ParticipantLike = None
) -> Table:
    """Describe the participants, counting each once: Table 1 of a paper.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
        One or more rows for each participant. A characteristic may be filled in on only some of a participant's rows.
    by : str, optional
        The groups, such as the arms of a trial. Each participant must belong to one.
    columns : str or list of str, optional
        The characteristics. By default they are all the columns, apart from those that vary within a participant or
        could identify one, which a note names. To request such a column is an error.
    participant : str, list of str or False, optional
        The column, or combination of columns, that identifies participants. By default it is detected. With False, or
        if none is found, each row is one participant.

    Returns
    -------
    Table
        ``variable``, ``level``, the `by` column, ``count``, ``percent``, ``mean``, ``sd``, ``median``, ``q1``, ``q3``
        and ``missing``. An amount has one row for each group, with an empty ``level`` and the ``count`` of values.
        Text, categoricals, PAS scores and up to six one-digit codes have a row for each level and group, whose
        ``percent`` is among the participants with a value.

    Examples
    --------
    >>> import pandas as pd
    >>> swallows = pd.DataFrame({"id": [1, 1, 1, 2, 3], "age": [60, 60, 60, 70, 80], "sex": list("FFFMF")})
    >>> describe_participants(swallows).to_frame()[["variable", "level", "count", "mean"]]
      variable level  count  mean
    0      age            3  70.0
    1      sex     F      2   NaN
    2      sex     M      1   NaN
    """
    source, by_names = Frame(frame), parse_column_names(by, "")
    if len(by_names) > 1:
        message = f"by={by!r} names {len(by_names)} columns. Pass the name of one column."
        raise DataError(message, "invalid_parameter", parameter="by")
    check_result_names(by_names, ("variable", "level", *_STATISTIC_COLUMNS))
    participants = resolve_participants(source, participant)
    codes = np.arange(len(source)) if participants is None else encode_named_participants(source, participants)
    is_identified, notes = find_complete_rows({participants.name if participants else "row": codes})
    rows = ParticipantRows(source, np.flatnonzero(is_identified), factorize_sorted(codes[is_identified])[0])
    groups = (
        rows.reduce_column(*by_names) if by_names else EncodedColumn("", np.zeros(rows.codes.max() + 1, int), ["All"])
    )
    if len(groups.unique_values) > MAX_GROUPS:
        message = f"Column {by!r} has {len(groups.unique_values):,} levels, and the limit for `by` is {MAX_GROUPS}."
        raise DataError(message, "invalid_group_count", "Check that this is the grouping column.", column=by)
    notes += find_complete_rows({groups.name: groups.codes}, "participant")[1]
    used_names = [*by_names, *(participants.columns if participants else ())]
    names = [name for name in source.names if name not in used_names] if columns is None else columns
    characteristics, exclusion_notes = rows.read_characteristics(parse_column_names(names, ""), columns is None)
    members = [np.flatnonzero(groups.codes == code) for code in range(len(groups.unique_values))]
    records = [row for characteristic in characteristics for row in _summarize_characteristic(characteristic, members)]
    data = {name: [row[name] for row in records] for name in ("variable", "level")}
    data |= {name: groups.unique_values * (len(records) // len(members)) for name in by_names}
    data |= {name: [row[name] for row in records] for name in _STATISTIC_COLUMNS}
    headings = [
        f"{label} (n = {len(indices):,})" for label, indices in zip(format_levels(groups), members, strict=True)
    ]
    participant_count = f"{sum(map(len, members)):,}" + (f" ({participants.name})" if participants else "")
    method_note = "Each participant is counted once. Percentages are of those with a value. IQR: interquartile range."
    return Table(
        data,
        title="Characteristics of the participants" + (f", by {by_names[0]}" if by_names else ""),
        facts=[("Participants", participant_count)],
        notes=[method_note, *([] if participants else [ROW_PARTICIPANTS_NOTE]), *exclusion_notes, *notes],
        display=partial(_build_display, records, headings),
    )


def _summarize_characteristic(characteristic: Characteristic, members: list[np.ndarray]) -> Iterator[Row]:
    """Yield a row for each level, and within it for each group. `members` has each group's participant codes."""
    column, numbers = characteristic
    present = [indices[column.codes[indices] >= 0] for indices in members]
    templates = [
        dict.fromkeys(_STATISTIC_COLUMNS, nan) | {"variable": column.name, "missing": len(group) - len(indices)}
        for group, indices in zip(members, present, strict=True)
    ]
    if numbers is not None:
        for template, indices in zip(templates, present, strict=True):
            yield template | {"level": "", "count": len(indices)} | _summarize_numbers(numbers[indices])
        return
    counts = [np.bincount(column.codes[indices], minlength=len(column.unique_values)).tolist() for indices in present]
    for label, level_counts in zip(format_levels(column), zip(*counts, strict=True), strict=True):
        for template, indices, count in zip(templates, present, level_counts, strict=True):
            yield template | {"level": label, "count": count, "percent": 100 * count / (len(indices) or nan)}


def _summarize_numbers(values: np.ndarray) -> Row:
    """Return the mean, the sample SD and the linearly interpolated quartiles (R's default, type 7)."""
    if not len(values):
        return {}
    values = np.sort(values)
    quartiles = np.interp(np.array([0.5, 0.25, 0.75]) * (len(values) - 1), np.arange(len(values)), values)
    summary = values.mean(), values.std(ddof=1) if len(values) > 1 else nan, *quartiles
    return dict(zip(_SUMMARY_COLUMNS, map(float, summary), strict=True))


def _build_display(records: list[Row], headings: list[str]) -> dict[str, list[str]]:
    """Return a column for each group, and for each variable a block of lines that starts with its name."""
    lines = []
    for variable, variable_rows in groupby(records, itemgetter("variable")):
        rows = list(variable_rows)
        levels = [rows[offset : offset + len(headings)] for offset in range(0, len(rows), len(headings))]
        block = list(map(_format_level_line, levels)) if rows[0]["level"] else _format_amount_lines(rows)
        if any(row["missing"] for row in rows):
            block.append(["Missing, n", *(f"{row['missing']:,}" for row in levels[0])])
        lines += [["" if index else variable, *line] for index, line in enumerate(block)]
    display: dict[str, list[str]] = {}
    for index, heading in enumerate(["Characteristic", "Measure", *headings]):
        display[make_unique_heading(heading, display)] = [line[index] for line in lines]
    return display


def _format_level_line(rows: list[Row]) -> list[str]:
    cells = [f"{row['count']:,} ({format_percent(row['percent'] / 100)})" for row in rows]
    return [f"{rows[0]['level']}, n (%)", *cells]


def _format_amount_lines(rows: list[Row]) -> list[list[str]]:
    """Use one decimal, or enough for two significant digits of the largest SD."""
    scale = max((row["sd"] for row in rows if row["sd"] > 1e-9), default=1.0)
    digits = max(1, 1 - floor(log10(scale)))

    def format_value(value: float) -> str:
        return format_number(value, digits)

    means = [
        f"{format_value(row['mean'])} ({format_value(row['sd'])})" if row["count"] else MISSING_PLACEHOLDER
        for row in rows
    ]
    medians = [format_interval(row["median"], row["q1"], row["q3"], format_value) for row in rows]
    return [["Mean (SD)", *means], ["Median (IQR)", *medians]]
