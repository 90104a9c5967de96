"""Classification of identifier columns by name and by values, and their encoding."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.encoding import MISSING, remap_codes
from skpas._data.frames import Frame
from skpas._utils.pandas_compat import to_list
from skpas._utils.text import format_count, format_level
from skpas.exceptions import DataError
from skpas.scale import factorize_values

Labels = list[Any] | np.ndarray
"""The identifier of each code. Integers stay in an array, because a list of them is slow to build and to check."""

MIN_WEAK_IDENTIFIER_LEVELS = 10
"""The number of levels from which an ambiguous name, or codes such as ``P07``, denote participants."""

_MAX_CHECKED_CODES = 200
_MIN_RUN_ENCODED_ROWS = 5_000
_HASH_TABLE_SIZE = 1024  # The default, one slot for each row, is slow to allocate.
_SUFFIX = r"(?:id|identifier|no|nr|n|num|number|nummer|numero|code|codigo|index|key)"
_PERSON = (
    r"(?:participant|subject|subj|sub|patient|pat|pt|ppt|person|individual|volunteer|respondent|child|infant"
    r"|participante|paciente|sujeto|sujeito|sujet|paziente|soggetto|partecipante|patienten|proband|probanden"
    r"|teilnehmer|deelnemer|proefpersoon|pacjent|pacient|potilas|hasta|пациент|患者|被験者|受试者|환자)s?"
)
_PERSON_NAME = re.compile(
    rf"(?:{_SUFFIX}(?:de|del|do|du)?|study|unique|anon|new)?{_PERSON}(?:{_SUFFIX}|studyid|番号|编号|번호)?"
    r"|[psu]?id|idno|idnum|idnumber|mrn|usubjid|nhsn(?:o|umber)|medicalrecordn(?:o|umber)"
)
_COUNT_NAME = re.compile(rf"(?:n|no|nr|num|number|numero)(?:de)?{_PERSON}(?<=s)")
_AMBIGUOUS_ABBREVIATIONS = frozenset(("pat", "ppt", "pt", "pts", "sub"))  # PT is also the prothrombin time.
_RECORD_NAME = re.compile(rf"(?:case|record)s?{_SUFFIX}?|(?:study|screening|randomi[sz]ation){_SUFFIX}|identifier")
_PERSONAL_NAME = re.compile(
    rf"(?:{_PERSON}|first|last|family|given|full)?(?:name|surname|forename|initials)"
    r"|nachname|vorname|nom|prenom|nombre|apellidos?|nome|cognome|sobrenome|naam|achternaam|фамилия|氏名|姓名|이름"
)
_GENERIC_IDENTIFIER_NAME = re.compile(r".* id|id .*|code|hospital (?:no|number)")
_AMBIGUOUS_IDENTIFIER_NAME = re.compile(r"(?:trial|hospital) (?:id|no|number)(?<!trial no)(?<!trial number)")
_NON_PARTICIPANT_WORD = re.compile(
    r"(?:arm|bolus|center|centre|clinic|clinician|cohort|condition|consistency|day|diagnosis|group|hospital|icd|item"
    r"|judge|month|protocol|rater|row|scorer|session|site|swallow|task|time|timepoint|treatment|trial|video|visit|ward"
    r"|week|dx|lesion|stage|level)s?\d*"
)
# A column with one of these words in its name, or in a level, is usually constant within a person.
_ARM_NAME_WORD = re.compile(
    "allocation|arm|cent(er|re)|clinic|cohort|diagnosis|gender|group|grp|hospital|intervention|sex|site|study|treated|"
    "treatment|trt|tx"
)
_ARM_LEVEL_WORD = re.compile("controls?|healthy|placebo|sham|treated")
_PARTICIPANT_CODES = re.compile(r"(?:[^\W\d]{1,8}[-_ ]?\d+(?:[-_]\d+)?\n)++")


class NameRank(IntEnum):
    """How specifically a column name denotes participants. The lowest value is the most specific."""

    PERSON = 0  # id, subj, Patient No, Paciente
    RECORD = 1  # record, Study ID, case_no
    PERSONAL_NAME = 2  # Surname, which two participants can share
    AMBIGUOUS = 3  # Trial ID, code
    UNINFORMATIVE = 4  # Only the values can tell.
    OTHER_ENTITY = 5  # site_id, rater


def split_name_words(name: str) -> list[str]:
    """Split a name such as ``PatientID`` or ``pas_max`` into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=16384)
def rank_name(name: str) -> NameRank:
    """Return how specifically a column name denotes participants. Letter case and Latin accents are ignored."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    words = split_name_words(unicodedata.normalize("NFC", unaccented))
    if _COUNT_NAME.fullmatch("".join(words)):
        return NameRank.OTHER_ENTITY
    for rank, pattern in enumerate((_PERSON_NAME, _RECORD_NAME, _PERSONAL_NAME)):
        if pattern.fullmatch("".join(words)):
            return NameRank(rank)
    if any(map(_NON_PARTICIPANT_WORD.fullmatch, words)):
        return NameRank.AMBIGUOUS if _AMBIGUOUS_IDENTIFIER_NAME.fullmatch(" ".join(words)) else NameRank.OTHER_ENTITY
    return NameRank.AMBIGUOUS if _GENERIC_IDENTIFIER_NAME.fullmatch(" ".join(words)) else NameRank.UNINFORMATIVE


def is_participant_name(name: str) -> bool:
    """Return whether a column name denotes participants specifically, as ``id``, ``subj`` and ``record`` do."""
    return rank_name(name) <= NameRank.RECORD


def is_identifier_name(name: str) -> bool:
    """Return whether a column name denotes an identifier of any entity, such as ``Patient No`` or ``site_id``."""
    words = " ".join(split_name_words(name))
    return rank_name(name) <= NameRank.AMBIGUOUS or bool(_GENERIC_IDENTIFIER_NAME.fullmatch(words))


@lru_cache(maxsize=16384)
def is_arm_column(name: str, levels: tuple[Any, ...] = ()) -> bool:
    """Return whether a column's name, such as ``site``, or a level, such as ``control``, denotes separate people."""
    level_words = (word for level in levels for word in split_name_words(str(level)))
    has_arm_name = any(map(_ARM_NAME_WORD.fullmatch, split_name_words(name)))
    return has_arm_name or any(map(_ARM_LEVEL_WORD.fullmatch, level_words))


def are_participant_codes(values: Collection[Any]) -> bool:
    """Return whether all `values` are text such as ``P07``."""
    try:
        return bool(_PARTICIPANT_CODES.fullmatch("\n".join(values) + "\n"))
    except TypeError:
        return False


def is_participant_column(name: str, unique_values: Collection[Any]) -> bool:
    """Return whether a column identifies participants, by its name and its values.

    A name such as ``patient`` or ``case`` also fits a two-valued indicator, so it needs a third value.
    """
    rank, n_levels = rank_name(name), len(unique_values)
    if rank >= NameRank.AMBIGUOUS:
        if rank == NameRank.OTHER_ENTITY or n_levels < MIN_WEAK_IDENTIFIER_LEVELS:
            return False
        if rank == NameRank.UNINFORMATIVE:
            return are_participant_codes(list(islice(unique_values, _MAX_CHECKED_CODES)))
    if n_levels < 3 and not (n_levels == 2 and name.lower().endswith("id")):
        return False
    if not isinstance(next(iter(unique_values)), float):
        return True
    allows_fractions = rank == NameRank.PERSON and name.lower() not in _AMBIGUOUS_ABBREVIATIONS
    return allows_fractions or all(isinstance(value, str) or value % 1 == 0 for value in unique_values)


def check_identifier_case(columns: Sequence[str], labels: Labels) -> None:
    """Raise if two identifiers differ only in letter case, since they could be one participant or two."""
    if isinstance(labels, np.ndarray):
        return
    try:
        text = "\n".join(labels)
    except TypeError:
        text = "\n".join([label for label in labels if isinstance(label, str)])
    if text in (text.upper(), text.lower()):
        return
    if n_variants := len(set(text.split("\n"))) - len(set(text.lower().split("\n"))):
        name, fix = ":".join(columns), "if they are different participants, number them."
        raise DataError(
            f"Column {name!r} holds identifiers that differ only in letter case ({format_count(n_variants, 'pair')}).",
            "inconsistent_levels",
            f"Make the spelling consistent, as with .str.upper(); or, {fix}",
            f"Make the spelling consistent; or, {fix}",
            source=name,
        )


def encode_named_grouping(frame: Frame, columns: Sequence[str]) -> np.ndarray:
    """Return the codes of `encode_participants`, after `check_identifier_case`."""
    codes, labels = factorize_identifiers(frame, *columns) if len(columns) == 1 else encode_participants(frame, columns)
    check_identifier_case(columns, labels)
    return codes


def count_varying_groups(group_codes: np.ndarray, codes: np.ndarray) -> int:
    """Return the number of groups in which `codes` has several values. Rows that lack either are ignored."""
    if min(group_codes.min(initial=0), codes.min(initial=0)) < 0:
        is_present = (group_codes >= 0) & (codes >= 0)
        group_codes, codes = group_codes[is_present], codes[is_present]
    representatives = np.empty(group_codes.max(initial=0) + 1, codes.dtype)
    representatives[group_codes] = codes
    return int(np.count_nonzero(np.bincount(group_codes[representatives[group_codes] != codes])))


def is_nested(inner_codes: np.ndarray, outer_codes: np.ndarray) -> bool:
    """Return whether each inner group lies in one outer group. Rows that lack either code are ignored."""
    return not count_varying_groups(inner_codes, outer_codes)


def encode_participants(frame: Frame, columns: str | Sequence[str]) -> tuple[np.ndarray, list[Any]]:
    """Return each row's code, in order of first appearance or `MISSING`, and the label of each code.

    With several `columns`, a code is a combination of their values, and its label is ``"a:b"``.
    """
    first_name, *other_names = [columns] if isinstance(columns, str | int) else columns
    codes, labels = factorize_identifiers(frame, first_name)
    for name in other_names:
        inner_codes, inner_labels = factorize_identifiers(frame, name)
        pair_codes = np.where((codes < 0) | (inner_codes < 0), MISSING, codes * len(inner_labels) + inner_codes)
        codes, pairs = renumber_codes(pair_codes)
        outer_indices, inner_indices = (indices.tolist() for indices in np.divmod(pairs, max(len(inner_labels), 1)))
        labels = [
            f"{format_level(labels[outer])}:{format_level(inner_labels[inner])}"
            for outer, inner in zip(outer_indices, inner_indices, strict=True)
        ]
    return codes, labels if isinstance(labels, list) else labels.tolist()


def renumber_codes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes in order of first appearance, keeping `MISSING`, and the old value of each new code."""
    if codes.min(initial=0) >= 0:
        return pd.factorize(codes)
    new_codes, is_present = np.full(len(codes), MISSING), codes >= 0
    new_codes[is_present], old_codes = pd.factorize(codes[is_present])
    return new_codes, old_codes


def factorize_identifiers(frame: Frame, name: str) -> tuple[np.ndarray, Labels]:
    """Return the codes of one column, in order of first appearance or `MISSING`, and its stripped labels."""
    values = frame.get_column(name)
    if values.dtype.kind == "i" and isinstance(values, np.ndarray):
        return _encode_integers(values)
    try:
        run_starts = _find_text_runs(values)
        codes, levels = factorize_values(values if run_starts is None else values.take(run_starts))
    except TypeError as error:
        message = f"Column {name!r} holds lists or other collections. Put one identifier in each cell."
        raise DataError(message, "unsupported_dtype", column=name) from error
    if _may_have_whitespace(levels):
        stripped_levels = [level.strip() if isinstance(level, str) else level for level in levels]
        levels = [level for level in dict.fromkeys(stripped_levels) if level != ""]
        codes = remap_codes(codes, stripped_levels, levels)
    if not isinstance(values, pd.Categorical):
        codes = codes.astype(np.intp, copy=False)
        return codes if run_starts is None else _expand_runs(codes, run_starts, len(values)), levels
    codes, level_indices = renumber_codes(codes)
    return codes, [levels[index] for index in level_indices.tolist()]


def _encode_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encode integers. Only the first of each run of equal values is hashed, and none if they are sorted."""
    run_starts = _find_run_starts(values[1:] != values[:-1]) if len(values) else np.arange(0)
    unique_values = values.take(run_starts)
    if (unique_values[1:] > unique_values[:-1]).all():
        codes = np.arange(len(run_starts))
    else:
        codes, unique_values = pd.factorize(unique_values, size_hint=_HASH_TABLE_SIZE)
    return _expand_runs(codes, run_starts, len(values)), unique_values


def _find_text_runs(values: Any) -> np.ndarray | None:
    """Return the first row of each run of equal strings, or None unless a long column begins with long runs."""
    if len(values) < _MIN_RUN_ENCODED_ROWS or not (values.dtype == object or isinstance(values.dtype, pd.StringDtype)):
        return None
    try:
        if len(list(groupby(to_list(values[:100])))) > 50:
            return None
        return _find_run_starts(np.asarray(values[1:] != values[:-1], dtype=bool))
    except (TypeError, ValueError):  # pandas.NA and arrays have no truth value.
        return None


def _find_run_starts(is_changed: np.ndarray) -> np.ndarray:
    return np.concatenate(([True], is_changed)).nonzero()[0]


def _expand_runs(codes: np.ndarray, run_starts: np.ndarray, row_count: int) -> np.ndarray:
    if len(codes) == row_count:
        return codes
    return codes.repeat(np.concatenate((run_starts[1:], [row_count])) - run_starts)


def _may_have_whitespace(levels: list[Any]) -> bool:
    """Return False if no level is blank or has whitespace. Joining is much faster than a loop over the levels."""
    try:
        text = "".join(levels)
    except TypeError:
        return any(isinstance(level, str) for level in levels)
    return text.split() != [text] or not all(levels)
