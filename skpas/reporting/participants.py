"""A report's account of its participants: their number, their characteristics, and who lacks a visit."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from skpas._data.identifiers import encode_participants, is_participant_name, split_name_words
from skpas._data.missing_codes import NO_MISSING_CODES_KEY
from skpas._diagnostics import Diagnostic, collect_diagnostics, select_diagnostics
from skpas._utils.text import format_count, format_list
from skpas.descriptive.participant_counts import count_participants
from skpas.descriptive.participant_summary import describe_participants
from skpas.exceptions import DataError
from skpas.reporting.blocks import DraftBlock
from skpas.reporting.diagnostics import split_reader_notes
from skpas.reporting.report_data import ReportData
from skpas.reporting.report_tables import ReportTables, try_build_table
from skpas.summaries.columns import format_grid_value
from skpas.table import Table

# A file's other columns can identify people in ways that no check detects, so only these are described unasked.
_CHARACTERISTIC_NAME = re.compile(
    "(baseline |patient |primary )?(age|sex|gender|diagnosis|a?etiology|bmi)( at baseline| in years| years| yrs| y)?"
)
_VISIT_WORD = re.compile("day|month|occasion|period|phase|session|time|timepoint|visit|wave|week")
_MAX_ARMS, _MAX_LEVELS = 6, 12


class Characteristics(NamedTuple):
    """The valid columns of Table 1, and a note on each default column that is invalid."""

    names: list[str]
    notes: list[str]


def select_characteristics(data: ReportData, requested: str | Sequence[str] | None) -> Characteristics:
    """Return the participant-level predictors, and the `requested` columns or those with a `_CHARACTERISTIC_NAME`.

    Raises
    ------
    DataError
        If a requested column is absent, varies within a participant, or could identify one.
    """
    frame = data.input_frame
    requested_names = [requested] if isinstance(requested, str) else list(requested or ())
    if requested_names:
        _describe_columns(data, requested_names)
    if not (_find_participant_columns(data) or requested_names):
        return Characteristics([], [])
    default_names = [name for name in frame.names if _CHARACTERISTIC_NAME.fullmatch(" ".join(split_name_words(name)))]
    predictors = [name for name in data.result.encoder.variables if name in frame]
    characteristics = Characteristics([], [])
    for name in dict.fromkeys([*predictors, *(default_names if requested is None else requested_names)]):
        try:
            row_count = len(_describe_columns(data, [name]).to_frame())
        except DataError as error:  # Its message can quote cells.
            if name not in predictors:
                cause = error.code.removesuffix("_column").replace("_", " ")
                hints = f"For the cause, pass characteristics={name!r}.", f"For the cause, add --describe {name!r}."
                message = f"Column {name!r} could not be described ({cause})."
                characteristics.notes.append(Diagnostic(message, "undescribed_column", *hints, column=name))
        else:
            if row_count <= _MAX_LEVELS or name in requested_names:
                characteristics.names.append(name)
    return characteristics


def build_participant_section(tables: ReportTables, characteristics: Characteristics) -> Iterator[DraftBlock]:
    """Yield the numbers analysed, Table 1 for all participants in the data, and the counts by arm and visit."""
    data, (arm, visit) = tables.data, _find_arm_and_visit(tables)
    yield " ".join(describe_sample(tables))
    yield from select_diagnostics(split_reader_notes(data.input_frame.data)[1], "unscored_rows")
    if not (data.is_grouped_by_participant or characteristics.names):
        yield "The model has no column of participants, so they are not counted or described."
    arm_name = arm if arm in characteristics.names else None
    if names := [name for name in characteristics.names if name != arm_name]:
        table = try_build_table("table of characteristics", lambda: _describe_columns(data, names, arm_name))
        if isinstance(table, Table):
            table.title = "Characteristics of the participants" + (f", by {arm_name}" if arm_name else "")
            table.facts = []
        yield table
    yield from characteristics.notes
    if by := [name for name in (arm, visit) if name and visit]:
        table = try_build_table(
            "count of participants",
            lambda: count_participants(
                data.identified_swallows, by, data.participant_columns, column=data.response_name
            ),
        )
        if isinstance(table, Table):
            table.title, table.facts = f"Participants analysed, by {format_list(by)}", []
        yield table


def describe_sample(tables: ReportTables) -> Iterator[str]:
    """Yield sentences on the swallows and participants that were analysed, and on those that were not."""
    data, (arm, visit) = tables.data, _find_arm_and_visit(tables)
    swallows, columns = data.identified_swallows, data.participant_columns
    sentence = f"The analysis included {format_count(len(swallows), 'swallow')}"
    participant_rows = swallows.drop_duplicates(columns) if columns else swallows
    if data.is_grouped_by_participant:
        counts = participant_rows.groupby(arm, observed=True).size().items() if arm else ()
        by_arm = format_list(f"{count:,} {format_grid_value(level)}" for level, count in counts)
        sentence += f" from {format_count(len(participant_rows), 'participant')}"
        sentence += f" ({arm}: {by_arm})" if arm else ""
    elif columns:
        sentence += f" from {len(participant_rows):,} levels of {':'.join(columns)}"
    if unidentified_count := len(data.swallows) - len(swallows):
        sentence += f", and {unidentified_count:,} with no identifier, which formed one further cluster"
    yield f"{sentence}."
    yield from (f"In all, {note.message}" for note in select_diagnostics(tables.result.diagnostics, "dropped_rows"))
    if data.is_grouped_by_participant and _find_participant_columns(data):
        total_count = int(encode_participants(data.input_frame, columns)[0].max()) + 1
        if (excluded_count := total_count - len(participant_rows)) > 0:
            yield f"Of the {total_count:,} participants in the data, {excluded_count:,} had no usable swallow."
    if visit:
        counts_by_visit = swallows.drop_duplicates([*columns, visit]).groupby(visit, observed=True).size()
        clauses = [
            f"{len(participant_rows) - count:,} had no swallow at {visit} = {format_grid_value(level)}"
            for level, count in counts_by_visit.items()
            if count < len(participant_rows)
        ]
        complete = f"Every participant analysed had a swallow at each level of {visit}."
        yield f"Of the participants analysed, {format_list(clauses, max_items=_MAX_LEVELS)}." if clauses else complete


def _find_participant_columns(data: ReportData) -> list[str]:
    """Return the model's participant columns, or else an identifier with one row per person, if the input has them."""
    frame = data.input_frame
    if data.is_grouped_by_participant:
        return data.participant_columns if {*data.participant_columns} <= {*frame.names, *frame.index_names} else []
    names = [] if data.is_weighted else filter(is_participant_name, frame.names)
    return [name for name in names if encode_participants(frame, name)[0].max() + 1 == len(frame)][:1]


def _find_arm_and_visit(tables: ReportTables) -> tuple[str | None, str | None]:
    """Return the first discrete predictor that is constant within participants, and one that varies within them."""
    data, between_names, within_names = tables.data, [], []
    is_grouped, swallows = data.is_grouped_by_participant, data.identified_swallows
    for name in dict.fromkeys([*tables.primary_names, *data.result.encoder.variables]):
        level_count = swallows[name].nunique()
        if is_grouped and swallows.groupby(data.participant_columns, observed=True)[name].nunique().max() > 1:
            within_names += [name] * (level_count <= _MAX_LEVELS and (name in data.factors or _is_visit_name(name)))
        elif name in tables.primary_names and level_count <= (_MAX_ARMS if name in data.factors else 2):
            between_names.append(name)
    visit_names = [*filter(_is_visit_name, within_names), *within_names]
    return next(iter(between_names), None), next(iter(visit_names), None)


def _is_visit_name(name: str) -> bool:
    return any(map(_VISIT_WORD.fullmatch, split_name_words(name)))


def _describe_columns(data: ReportData, names: list[str], by: str | None = None) -> Table:
    """Call `describe_participants` on a copy of the input that has only these columns and the participants."""
    participant_columns = _find_participant_columns(data)
    used_names = dict.fromkeys([*participant_columns, *names, *([by] if by else [])])
    frame = pd.DataFrame({name: data.input_frame.get_column(name) for name in used_names})
    frame.attrs[NO_MISSING_CODES_KEY] = list(data.result.encoder.variables)  # The fit has accepted their values.
    with collect_diagnostics():
        return describe_participants(frame, by, names, participant_columns or False)
