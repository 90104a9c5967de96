"""Detection of the participant column, and the resolution of the parameters ``cluster`` and ``participant``."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._data.frames import ArrayFrame, Frame
from skpas._data.identifiers import (
    Labels,
    NameRank,
    are_participant_codes,
    check_identifier_case,
    count_varying_groups,
    encode_named_grouping,
    encode_participants,
    factorize_identifiers,
    is_identifier_name,
    is_participant_column,
    is_participant_name,
    rank_name,
    split_name_words,
)
from skpas.exceptions import DataError, FormulaError

MAX_MISSING_FRACTION = 0.2
"""The largest fraction of rows without an identifier for which a detected column is used."""

_MIN_PERSONAL_LEVELS = 5
_MAX_PARTICIPANTS_PER_LEVEL = 1.5
_MIN_STUDY_SIZE = 14


class Participants(NamedTuple):
    """The participant of each row, without the identifiers.

    Attributes
    ----------
    columns : tuple of str
        The columns whose combination identifies a participant.
    codes : ndarray of shape (n_rows,)
        Codes from 0. A row without an identifier is `MISSING` if the columns were named. If they were detected, all
        `n_missing` such rows share the last code, so that no row is lost and none is assumed to be independent.
    """

    columns: tuple[str, ...]
    codes: np.ndarray
    is_detected: bool = False
    n_missing: int = 0

    @property
    def name(self) -> str:
        return ":".join(self.columns)


class Candidate(NamedTuple):
    """A column that identifies participants by its name and values, whether or not they have several rows."""

    name: str
    codes: np.ndarray
    labels: Labels
    n_missing: int

    @property
    def n_levels(self) -> int:
        return len(self.labels)

    @property
    def is_mostly_present(self) -> bool:
        return self.n_missing <= MAX_MISSING_FRACTION * len(self.codes)

    def has_repeats(self, weights: np.ndarray | None) -> bool:
        """Return whether any participant has several rows, or a frequency weight above 1."""
        has_weights = weights is not None and bool((weights > 1).any())
        return self.n_levels < len(self.codes) - self.n_missing or has_weights


def parse_participant_columns(value: Any, parameter: str = "participant") -> tuple[str, ...] | None:
    """Return the column names in `value`: None for None (detect them), and no names for False."""
    if value is None:
        return None
    if value is False or value is np.False_:
        return ()
    names = value if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(name, str | int) and not isinstance(name, bool) for name in names):
        actual = repr(value) if value is True or not names else type(value).__name__
        message = f'{parameter} must be a column name, as in {parameter}="id", a list of names, None or False, not'
        raise FormulaError(f"{message} {actual}.", "invalid_parameter", parameter=parameter)
    return tuple(dict.fromkeys(map(str, names)))


def resolve_participants(
    frame: Frame,
    value: Any,
    parameter: str = "participant",
    exclude: Collection[Any] = (),
    weights: np.ndarray | None = None,
) -> Participants | None:
    """Return the participants that `value` names, those of `detect_participants` for None, or None for False."""
    columns = parse_participant_columns(value, parameter)
    if columns is None:
        return detect_participants(frame, exclude, weights, parameter)
    if not columns:
        return None
    codes = encode_named_grouping(frame, columns)
    return Participants(columns, codes, False, int(np.count_nonzero(codes < 0)))


def detect_participants(
    frame: Frame, exclude: Collection[Any] = (), weights: np.ndarray | None = None, parameter: str = "participant"
) -> Participants | None:
    """Return the most specific participant column that has repeats; None if each row is another participant's.

    Parameters
    ----------
    frame : Frame
    exclude : collection of str
        The columns in use. They are never returned, and no less specific column replaces one of them.
    weights : ndarray of shape (n_rows,), optional
        The number of swallows in each row.
    parameter : str
        The parameter that an error names.

    Raises
    ------
    DataError
        ``ambiguous_participants``, if equally specific columns group the rows differently, or if the only candidates
        are missing in more than `MAX_MISSING_FRACTION` of the rows.
    """
    incomplete: list[Candidate] = []
    is_row_identified = False
    for candidates in iterate_candidates(frame, exclude):
        unused = [candidate for candidate in candidates if candidate.name not in exclude]
        incomplete += [candidate for candidate in unused if not candidate.is_mostly_present]
        present = [candidate for candidate in unused if candidate.is_mostly_present]
        repeated = [candidate for candidate in present if candidate.has_repeats(None)]
        if repeated := repeated or [candidate for candidate in present if candidate.has_repeats(weights)]:
            return _select_candidate(repeated, parameter)
        # A unique `id` or `record` can be a row number, but a unique `patient` rules out repeats.
        if len(unused) < len(candidates) or any(_is_explicit_person_name(candidate.name) for candidate in present):
            return None
        is_row_identified |= bool(present)
    if incomplete and not is_row_identified:
        name, codes, _, n_missing = incomplete[0]
        message = f"Column {name!r} identifies participants, but is missing in {n_missing:,} of {len(codes):,} rows."
        hint = "Fill it in every row; or, if each row is another participant's, pass"
        hints = f"{hint} {parameter}=False.", f"{hint} --cluster none."
        raise DataError(message, "ambiguous_participants", *hints, columns=[name])
    return None


def iterate_candidates(frame: Frame, exclude: Collection[Any] = ()) -> Iterator[list[Candidate]]:
    """Yield the candidates of each `NameRank`, most specific first. Columns in `exclude` count only by name."""
    if isinstance(frame, ArrayFrame) or not len(frame):
        return
    is_row_identified = False
    for rank, names in _group_names_by_rank((*frame.names, *filter(is_participant_name, frame.index_names))):
        if rank >= NameRank.AMBIGUOUS:
            names = [name for name in names if name not in exclude]
        if rank == NameRank.UNINFORMATIVE:
            names = _find_code_columns(frame, names)
        candidates = list(filter(None, (_read_candidate(frame, name) for name in names)))
        if rank >= NameRank.AMBIGUOUS and is_row_identified:
            candidates = [candidate for candidate in candidates if _has_participant_structure(frame, candidate)]
        if candidates:
            yield candidates
        is_row_identified |= rank <= NameRank.RECORD and any(c.n_levels == len(frame) for c in candidates)


def _has_participant_structure(frame: Frame, candidate: Candidate) -> bool:
    """Return whether the rows of each level are adjacent, or another column, such as age, is constant within levels.

    Beside a unique ``id``, this separates participants with numbered swallows from codes such as diagnoses.
    """
    if np.count_nonzero(np.diff(candidate.codes[candidate.codes >= 0])) < candidate.n_levels:
        return True
    for name in frame.names:
        with suppress(DataError):  # The name is duplicated, or the cells are collections.
            codes, labels = encode_participants(frame, name)
            if name != candidate.name and len(labels) > 1 and not count_varying_groups(candidate.codes, codes):
                return True
    return False


def find_participant_columns(frame: Frame) -> list[str]:
    """Return the columns that are never implicit predictors: the best candidates, and all with specific names."""
    names: list[str] = []
    for candidates in iterate_candidates(frame):
        names += [c.name for c in candidates if not names or rank_name(c.name) < NameRank.AMBIGUOUS]
    return [name for name in names if name in frame]


def find_identifier_columns(frame: Frame, names: Iterable[str]) -> list[str]:
    """Return those of `names` whose values could identify participants, so that no output may show them.

    Apart from participant columns, these are text columns in which a level belongs to about one participant. If no
    column identifies the participants, they are text columns with as many levels as a small study has participants.
    """
    candidates = next(iterate_candidates(frame), [])
    participants = max(candidates, key=lambda candidate: candidate.has_repeats(None), default=None)
    return [name for name in names if name in frame and _is_identifier(frame, name, participants)]


def _is_identifier(frame: Frame, name: str, participants: Candidate | None) -> bool:
    codes, labels = encode_participants(frame, name)
    is_text = any(isinstance(label, str) for label in labels)
    if len(labels) > 2 and is_participant_column(name, labels):
        return True
    if len(labels) < _MIN_PERSONAL_LEVELS or not (is_text or is_identifier_name(name)):
        return False
    if participants is None and len(labels) >= _MIN_STUDY_SIZE and rank_name(name) != NameRank.OTHER_ENTITY:
        return True
    unit_codes = np.arange(len(codes)) if participants is None else participants.codes + 1
    n_pairs = len(pd.unique((unit_codes * len(labels) + codes)[codes >= 0]))
    return n_pairs <= _MAX_PARTICIPANTS_PER_LEVEL * len(labels)


@lru_cache(maxsize=64)
def _group_names_by_rank(names: tuple[str, ...]) -> list[tuple[NameRank, list[str]]]:
    groups = groupby(sorted(names, key=rank_name), rank_name)
    return [(rank, list(group)) for rank, group in groups if rank != NameRank.OTHER_ENTITY]


def _find_code_columns(frame: Frame, names: list[str]) -> list[str]:
    """Return the columns whose first text, in three sampled rows, is a code such as ``P07``."""
    text_columns, matches = frame.find_non_numeric_columns(), []
    for name in filter(text_columns.__contains__, names):
        cells = (frame.get_cell(row_index, name) for row_index in (0, len(frame) // 2, len(frame) - 1))
        if are_participant_codes([next((cell for cell in cells if isinstance(cell, str) and cell.strip()), None)]):
            matches.append(name)
    return matches


def _read_candidate(frame: Frame, name: str) -> Candidate | None:
    try:
        codes, labels = factorize_identifiers(frame, name)
    except DataError:  # The name is duplicated, or the cells are collections.
        return None
    if not is_participant_column(name, labels):
        return None
    return Candidate(name, codes, labels, int(np.count_nonzero(codes < 0)))


def _is_explicit_person_name(name: str) -> bool:
    return rank_name(name) == NameRank.PERSON and "".join(split_name_words(name)) not in ("id", "uid", "sid")


def _select_candidate(candidates: list[Candidate], parameter: str) -> Participants:
    """Return the most complete candidate, if all of them group the rows alike."""
    best, *others = sorted(candidates, key=lambda candidate: candidate.n_missing)
    for other in others:
        is_shared = (best.codes >= 0) & (other.codes >= 0)
        if not np.array_equal(*(pd.factorize(candidate.codes[is_shared])[0] for candidate in (best, other))):
            message = (
                f"Columns {best.name!r} and {other.name!r} both look like participants, but group rows differently."
            )
            hint = (
                f"Name the right one, as in {parameter}={best.name!r}, or pass {parameter}=False for independent rows."
            )
            cli_hint = (
                f"Name the right one, as in --cluster {best.name!r}, or pass --cluster none for independent rows."
            )
            raise DataError(message, "ambiguous_participants", hint, cli_hint, columns=[best.name, other.name])
    check_identifier_case([best.name], best.labels)
    codes = np.where(best.codes < 0, best.n_levels, best.codes) if best.n_missing else best.codes
    return Participants((best.name,), codes, True, best.n_missing)
