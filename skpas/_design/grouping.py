"""The groups of a model's rows: those of its random terms, and its participants, whether named or detected."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from skpas._data.frames import Frame, quote_name
from skpas._data.identifiers import NameRank, count_varying_groups, encode_named_grouping, rank_name
from skpas._data.participants import (
    Participants,
    detect_participants,
    find_participant_columns,
    parse_participant_columns,
)
from skpas._design.formula import ParsedFormula
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count, format_list
from skpas.exceptions import DataError, FormulaError

Columns = tuple[str, ...]


class Groupings(NamedTuple):
    """The codes of each combination of columns that a random term or ``cluster`` names, and the participants' one."""

    codes: dict[Columns, np.ndarray]
    participant_columns: Columns


def read_groupings(frame: Frame, formula: ParsedFormula, cluster: Any) -> Groupings:
    """Encode the named groupings.

    Among those of several random terms, the participants' has the most specific name, then the fewest columns, then
    the most groups, unless `cluster` names one.
    """
    cluster_columns = parse_participant_columns(cluster, "cluster") or ()
    groupings = list(dict.fromkeys(term.grouping_columns for term in formula.random_terms))
    if not groupings:
        codes = {cluster_columns: encode_named_grouping(frame, cluster_columns)} if cluster_columns else {}
        return Groupings(codes, cluster_columns)
    candidates = [columns for columns in groupings if not cluster_columns or set(columns) == set(cluster_columns)]
    if not candidates:
        terms = " + ".join(term.text for term in formula.random_terms)
        message = f"The formula has {terms}, but cluster is {cluster!r}. Name the same column in both."
        raise FormulaError(message, "invalid_parameter", parameter="cluster")
    codes = {columns: encode_named_grouping(frame, columns) for columns in groupings}
    return Groupings(codes, min(candidates, key=lambda c: (min(map(rank_name, c)), len(c), -codes[c].max(initial=0))))


def detect_unnamed_participants(
    frame: Frame, groupings: Groupings, used_columns: Collection[str], row_totals: np.ndarray
) -> tuple[Participants | None, Diagnostic | None]:
    """Return the detected participants of a model without random terms, or the error that its tables must raise.

    With random terms, that error is for participants who are nested in none of their groupings.
    """
    if any(rank_name(name) <= NameRank.RECORD for name in groupings.participant_columns):
        return None, None
    excluded_columns = {*used_columns, *(name for columns in groupings.codes for name in columns)}
    try:
        participants = detect_participants(frame, excluded_columns, row_totals, "cluster")
    except DataError as error:
        return None, error.diagnostic
    if participants is None or not groupings.codes:
        return participants, None
    if any(not count_varying_groups(participants.codes, codes) for codes in groupings.codes.values()):
        return None, None
    message = f"Column {participants.name!r} has participants with several swallows, which no random term groups."
    hint = f"Add + (1 | {quote_name(participants.name)}) to the formula; or, if they are not participants, pass"
    hints = f"{hint} cluster=False.", f"{hint} --cluster none."
    return None, Diagnostic(message, "unmodeled_participants", *hints, severity="error", columns=[participants.name])


def describe_missing_identifiers(detected: Participants | None, weights: np.ndarray) -> list[Diagnostic]:
    """Return a note if some rows of a detected column are empty. Those rows have the last code."""
    if not (detected and detected.n_missing):
        return []
    swallows = format_count(round(weights[detected.codes == detected.codes.max()].sum()), "swallow")
    message = f"Column {detected.name!r} is empty for {swallows}, which the model treats as one more participant."
    return [Diagnostic(message, "missing_participants", "Fill in those cells.", severity="warning")]


def find_dot_columns(frame: Frame, groupings: Groupings, reserved: Collection[str]) -> tuple[Columns, list[Diagnostic]]:
    """Return the columns that ``.`` denotes, and a note if it omits identifiers that the caller did not name.

    Of a composite grouping only the identifier is omitted, so that ``group`` is a predictor with ``(1 | group:id)``.
    """
    reserved = {*reserved, *(min(reversed(columns), key=rank_name) for columns in groupings.codes)}
    identifiers = [name for name in find_participant_columns(frame) if name not in reserved]
    columns = tuple(name for name in frame.names if name not in reserved and name not in identifiers)
    if not identifiers:
        return columns, []
    message = f"Identifiers are not predictors, so the model omits {format_list(map(repr, identifiers))}."
    return columns, [Diagnostic(message, "omitted_identifiers", columns=identifiers)]
