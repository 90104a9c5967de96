"""Conversion of a frame's rows to the samples that a rank test compares."""

from typing import Any, NamedTuple

import numpy as np

from skpas._data.encoding import EncodedColumn
from skpas._data.frames import Frame
from skpas._data.missing import find_complete_rows
from skpas._data.participants import Participants, resolve_participants
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count, format_list
from skpas.descriptive.participants import (
    ParticipantLike,
    build_participant_facts,
    describe_shared_identifiers,
    encode_named_participants,
    get_code_columns,
    get_participant_count,
    select_participant_rows,
)
from skpas.descriptive.permutation import compute_centered_ranks
from skpas.descriptive.tabulation import (
    count_code_pairs,
    describe_categories,
    encode_factor_column,
    encode_ordered_column,
    encode_outcome_column,
    factorize_sorted,
    format_keys,
    format_levels,
    is_pas_outcome,
    parse_column_names,
)
from skpas.exceptions import DataError, DroppedRowsWarning, warn
from skpas.scale import SchemeLike

MAX_GROUPS = 200
_INDEPENDENT_SWALLOWS_NOTE = "The test assumes independent swallows, one from each participant."
_REPEATED_SWALLOWS_NOTE = "The p-value and the interval allow for each participant's repeated swallows."
_INDEPENDENT_PARTICIPANTS_NOTE = "The test assumes independent participants, each with one score in each condition."


class ClusteredRanks(NamedTuple):
    """Each swallow's participant code, score code, centered rank and predictor.

    The predictor is a group code or, if `is_ranked`, a centered rank.
    """

    participant_codes: np.ndarray
    score_codes: np.ndarray
    ranks: np.ndarray
    predictor: np.ndarray
    is_ranked: bool

    def compute_scores(self) -> np.ndarray:
        """Return each participant's sum of rank × centered predictor, with a column for each group, or one column."""
        if self.is_ranked:
            return np.bincount(self.participant_codes, self.ranks * self.predictor)[:, None]
        proportions = np.bincount(self.predictor) / len(self.predictor)
        cell_count = (self.participant_codes.max() + 1) * len(proportions)
        cell_codes = self.participant_codes * len(proportions) + self.predictor
        sums = np.bincount(cell_codes, self.ranks, cell_count).reshape(-1, len(proportions))
        return sums - sums.sum(axis=1, keepdims=True) * proportions


class RankSamples(NamedTuple):
    """A test's input values, its sample size, the labels of its groups or conditions, and their facts and notes."""

    values: np.ndarray
    size: int
    labels: list[str]
    facts: list[tuple[str, str]]
    notes: list[str]
    is_pas: bool
    clustered: ClusteredRanks | None = None

    @property
    def direction(self) -> str:
        """The words for a higher score, which is worse on the PAS but better on some other scales."""
        return "higher (worse)" if self.is_pas else "higher"


def build_independent_samples(
    data: Any, column: str, by: str, participant: ParticipantLike, scheme: SchemeLike | None, multigroup_test: str = ""
) -> RankSamples:
    """Return counts, ``(groups, observed categories)``. Only a two-group test passes a `multigroup_test`."""
    frame, (by,) = Frame(data), _parse_column_arguments(column, by=by)
    outcome, factor = encode_outcome_column(frame, column, scheme), encode_factor_column(frame, by)
    participants = resolve_participants(frame, participant, exclude=[column, by])
    is_complete, notes = find_complete_rows({column: outcome.codes, by: factor.codes} | get_code_columns(participants))
    groups = _check_group_count(factor.select_rows(is_complete), multigroup_test)
    scores = _check_nonconstant(outcome.select_rows(is_complete), column)
    counts = count_code_pairs(groups.codes, scores.codes, (len(groups.unique_values), len(scores.unique_values)))
    labels = format_levels(groups)
    sizes = "; ".join(f"{label}, n = {size:,}" for label, size in zip(labels, counts.sum(axis=1), strict=True))
    facts = [("Categories", describe_categories(outcome)), ("Swallows", sizes)]
    samples = RankSamples(counts, len(scores.codes), labels, facts, list(notes), is_pas_outcome(outcome))
    participants = select_participant_rows(participants, is_complete)
    samples = _add_participants(samples, participants, scores.codes, groups.codes)
    if participants and (message := describe_shared_identifiers(participants.columns, participants.codes, groups)):
        samples.facts.append(("Shared identifiers", message))
    return samples


def build_matched_samples(
    data: Any, column: str, by: str, participant: ParticipantLike, scheme: SchemeLike | None, multigroup_test: str = ""
) -> RankSamples:
    """Return category indices on the whole scale, ``(complete participants, conditions)``."""
    frame, (by,) = Frame(data), _parse_column_arguments(column, by=by)
    outcome, factor = encode_outcome_column(frame, column, scheme), encode_factor_column(frame, by)
    if (participants := resolve_participants(frame, participant, exclude=[column, by])) is None:
        message = f"The test pairs each participant's scores, but participant={participant} selects no column."
        hint = "Pass the name of the participant column. For separate groups, use mann_whitney or kruskal_wallis."
        raise DataError(message, "no_participants", hint, parameter="participant")
    parse_column_names([by, *participants.columns], column)
    name, participant_codes = participants.name, encode_named_participants(frame, participants)
    is_complete, notes = find_complete_rows({column: outcome.codes, by: factor.codes, name: participant_codes})
    conditions = _check_group_count(factor.select_rows(is_complete), multigroup_test)
    participant_codes, identifiers = factorize_sorted(participant_codes[is_complete])
    labels = format_levels(conditions)
    row_counts = count_code_pairs(conditions.codes, participant_codes, (len(labels), len(identifiers)))
    if row_counts.max() > 1:
        message = (
            f"The test takes one row for each {name!r} and {by!r}, but "
            f"{format_count(int((row_counts > 1).sum()), 'combination')} had more (up to {row_counts.max()}). Reduce "
            f"them first with skpas.aggregate(frame, {column!r}, by={[*participants.columns, by]!r}), or keep every "
            "swallow with mann_whitney or kruskal_wallis, which allow for participants."
        )
        raise DataError(message, "duplicate_measurements", column=name)
    scores = np.zeros(row_counts.shape, dtype=np.intp)
    scores[conditions.codes, participant_codes] = outcome.codes[is_complete]
    scores = scores.compress(row_counts.all(axis=0), axis=1).T  # Fortran order, for operations on whole conditions.
    if not len(scores):
        message = f"No {name!r} has a score at every level of {by!r}."
        hint = "Select the levels that participants share or, for separate groups, use mann_whitney or kruskal_wallis."
        raise DataError(message, "no_complete_participants", hint, column=by)
    if (scores == scores[:, :1]).all():
        message = f"Each {name!r} has the same {column!r} at every level of {by!r}: there is no change to rank."
        raise DataError(
            message, "constant_column", "Report that no score changed, or use a finer scheme.", column=column
        )
    if n_dropped := len(identifiers) - len(scores):
        total = format_count(len(identifiers), "participant")
        message = f"Left out {n_dropped:,} of {total} for lacking a score at some level of {by!r}."
        notes.append(note := Diagnostic(message, "dropped_participants", column=by, n_dropped=n_dropped))
        warn(note.with_changes(hint="A model with a random intercept can use their other scores."), DroppedRowsWarning)
    facts = [("Categories", describe_categories(outcome)), ("Conditions", ", ".join(labels))]
    facts.append(("Participants", f"{len(scores):,} ({name})"))
    return RankSamples(
        scores, len(scores), labels, facts, [_INDEPENDENT_PARTICIPANTS_NOTE, *notes], is_pas_outcome(outcome)
    )


def build_bivariate_samples(
    data: Any, column: str, other: str, participant: ParticipantLike, scheme: SchemeLike | None
) -> RankSamples:
    """Return the zero-based dense ranks of `column` and of `other`, ``(2, complete rows)``."""
    frame, (other,) = Frame(data), _parse_column_arguments(column, other=other)
    outcome = encode_outcome_column(frame, column, scheme)
    columns = {column: outcome.codes, other: encode_ordered_column(frame, other)}
    participants = resolve_participants(frame, participant, exclude=columns)
    is_complete, notes = find_complete_rows(columns | get_code_columns(participants))
    score_codes = _check_nonconstant(outcome.select_rows(is_complete), column).codes
    codes = np.array([score_codes, factorize_sorted(columns[other][is_complete])[0]])
    if not codes[1].any():
        raise _make_constant_column_error(other, format_keys(frame.get_column(other)[is_complete][:1])[0])
    if (size := codes.shape[1]) < 3:
        message = f"Only {size} rows have both {column!r} and {other!r}. A test of correlation needs at least 3."
        raise DataError(message, "too_few_rows", column=other)
    facts = [("Categories", describe_categories(outcome)), ("Swallows", f"{size:,}")]
    samples = RankSamples(codes, size, [], facts, list(notes), is_pas_outcome(outcome))
    return _add_participants(samples, select_participant_rows(participants, is_complete), codes[0], codes[1], True)


def _add_participants(
    samples: RankSamples,
    participants: Participants | None,
    score_codes: np.ndarray,
    predictor: np.ndarray,
    is_ranked: bool = False,
) -> RankSamples:
    """Add the participants' header line and note and, if any participant has several rows, the rows' ranks."""
    facts = [*samples.facts, *build_participant_facts(participants)]
    if participants is None or get_participant_count(participants) == samples.size:
        return samples._replace(facts=facts, notes=[_INDEPENDENT_SWALLOWS_NOTE, *samples.notes])
    if get_participant_count(participants) == 1:
        message = f"Every usable row has the same {participants.name!r}, and the test needs at least two participants."
        hint = "To compare this participant's swallows as independent trials, pass participant=False."
        raise DataError(message, "too_few_participants", hint, column=participants.name)
    ranks = compute_centered_ranks(np.bincount(score_codes))[score_codes]
    predictor = compute_centered_ranks(np.bincount(predictor))[predictor] if is_ranked else predictor
    clustered = ClusteredRanks(participants.codes, score_codes, ranks, predictor, is_ranked)
    return samples._replace(facts=facts, notes=[_REPEATED_SWALLOWS_NOTE, *samples.notes], clustered=clustered)


def _parse_column_arguments(column: str, **arguments: Any) -> list[str]:
    """Return the single column that each argument names. All must differ."""
    names = []
    for parameter, value in arguments.items():
        if len(columns := parse_column_names(value, column)) != 1:
            message = f"{parameter}={value!r} names {len(columns)} columns. Pass the name of one column."
            raise DataError(message, "invalid_parameter", parameter=parameter)
        names += columns
    return parse_column_names(names, column)


def _check_nonconstant(values: EncodedColumn, column: str) -> EncodedColumn:
    if len(values.unique_values) < 2:
        raise _make_constant_column_error(column, format_levels(values)[0])
    return values


def _make_constant_column_error(column: str, label: str) -> DataError:
    message = f"Column {column!r} is {label} in every usable row, so there is nothing to rank."
    hint = "Report that it is constant or, if a scheme merged its values, use a finer one."
    return DataError(message, "constant_column", hint, column=column)


def _check_group_count(groups: EncodedColumn, multigroup_test: str) -> EncodedColumn:
    if 2 <= (group_count := len(groups.unique_values)) <= (2 if multigroup_test else MAX_GROUPS):
        return groups
    hint = f"The test takes at most {MAX_GROUPS}. Check that this is the grouping column; for numbers, use spearman."
    if group_count < 2:
        hint = "The test needs at least two. Check the column, and any filter on the rows."
    elif multigroup_test:
        hint = f"This test compares two. Select their rows, or use {multigroup_test}."
    levels = f"{format_count(group_count, 'level')} with scores ({format_list(format_levels(groups))})"
    raise DataError(f"Column {groups.name!r} has {levels}.", "invalid_group_count", hint, column=groups.name)
