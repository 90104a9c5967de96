"""What the name and the labels of a response say about its scale."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from skpas._data.encoding import parse_number
from skpas._data.identifiers import split_name_words
from skpas._data.subsets import get_superset_summary
from skpas.exceptions import DataError
from skpas.scale import SCORES, Scheme, parse_score

_MIN_WIDE_ROWS = 12
_COUNT_WORDS = frozenset(("n", "num", "count", "counts", "freq"))
_SCORE_NAME = re.compile(
    r"(?:.* )?(?:(?:max|worst|raw)?pas(?:\d+|max|worst|scores?)?|rosenbek|pen(?:etration)? ?asp(?:iration)?)(?: .*)?"
)
_CATEGORY_WORD = re.compile(
    r"cat|categor(?:y|ies|ical|i[sz]ed)|class|group(?:ed)?|grp|level|band|recoded?|collapsed|code|abcd|bin|binary"
    r"|dich|dichotomi[sz]ed|flag|yn"
)
_EVENT_WORD = re.compile(
    r"(?:ge|gte|gt|over|above|atleast)\d?|\d?plus|unsafe|safe|abnormal|impaired|event|any|aspirat(?:ed|or|es)|asp"
)
_NEGATION = re.compile(r"(?:no|not|non|without|never|sin|sans|sem|senza|kein|keine|geen|ohne) (.+)|non(.{4,})")
_NEGATIVE_ANSWERS = {"no", "n", "false", "f", "absent", "none", "negative", "neg", "non", "nein", "nee", "não", "nej"}
_POSITIVE_ANSWERS = {"yes", "y", "true", "t", "present", "positive", "pos", "oui", "ja", "sí", "si", "sì", "sim"}
_ADVERSE_NEGATIONS = {"safe", "normal", "efficient", "healthy", "intact", "functional"}


@lru_cache(maxsize=1024)
def is_score_name(name: str) -> bool:
    """Return whether a column name mentions the PAS, as ``pas_max`` and ``pas_category`` do."""
    return bool(_SCORE_NAME.fullmatch(" ".join(split_name_words(name))))


@lru_cache(maxsize=1024)
def is_raw_score_name(name: str) -> bool:
    """Return whether a column name denotes ungrouped PAS scores, as ``pas_max`` does and ``pas_category`` does not."""
    return is_score_name(name) and not any(map(_CATEGORY_WORD.fullmatch, split_name_words(name)))


def is_event_name(name: str) -> bool:
    """Return whether a column name denotes an indicator, as ``pas_ge6``, ``PAS>=3`` and ``pas_unsafe`` do."""
    return bool(re.search(r"[<>≤≥]|\d\+", name)) or any(map(_EVENT_WORD.fullmatch, split_name_words(name)))


def find_event_index(labels: list[Any]) -> int | None:
    """Return the index of the event in a yes/no pair or a negated pair of words; None for any other labels.

    The event is the affirmative label, unless that is a healthy state: it is ``unsafe`` beside ``safe``.
    """
    if len(labels) != 2 or not all(isinstance(label, str) for label in labels):
        return None
    texts = [" ".join(re.findall(r"[^\W_]+", label.lower())) for label in labels]
    for index, (text, other_text) in enumerate((texts, texts[::-1])):
        if text in _POSITIVE_ANSWERS and other_text in _NEGATIVE_ANSWERS:
            return index
        if text in _ADVERSE_NEGATIONS and re.fullmatch(rf"(?:un|ab|in|dys|not |non ?){text}", other_text):
            return 1 - index
        if other_text in ("no", "none") and text not in _NEGATIVE_ANSWERS:
            return index
        match = _NEGATION.fullmatch(other_text)
        if match and (match[1] or match[2]) == text:
            return index
    return None


def check_not_category_codes(name: str, unique_values: list[Any], scheme: Scheme) -> None:
    """Raise if values that are exactly 1 to K could number the K categories of `scheme`, and `name` is not raw PAS."""
    n_categories = len(scheme)
    if not 3 <= n_categories == len(unique_values) or is_raw_score_name(name):
        return
    scores = sorted(parse_score(value) or 0 for value in unique_values)
    if scores != list(range(1, n_categories + 1)) or [*map(scheme.find_category_index, scores)] == [
        *range(len(scores))
    ]:
        return
    if set(scores) < get_superset_summary().scores:
        return
    labels = ", ".join(scheme.labels)
    raise DataError(
        f"{name} holds exactly 1 to {n_categories}, which could be PAS scores or the numbers of the scheme's "
        f"categories {labels}.",
        "ambiguous_category_codes",
        "If they are categories, replace them with those labels, or remove the scheme. If they are scores, name the "
        "column pas, or convert it with skpas.recode.",
        "If they are categories, omit --scheme. If they are scores, name the column pas.",
        source=name,
    )


def check_not_zero_coded_scores(name: str, unique_values: list[Any]) -> None:
    """Raise if a column that is named as raw PAS holds only 0 and 1, since 0 could be a missing-value code."""
    has_zero = any(not isinstance(value, bool | np.bool_) and parse_number(value) == 0 for value in unique_values)
    if has_zero and is_raw_score_name(name) and not is_event_name(name):
        raise DataError(
            f"{name} is named as PAS scores but holds only 0 and 1, so 0 could be a code for missing values or the "
            "absence of an event.",
            "invalid_score",
            "If it is a code, set it to NaN. If the column is an indicator, convert it to bool or rename it.",
            "If it is a code, pass --missing 0. If the column is an indicator, rename it, as in unsafe.",
            source=name,
        )


def _are_score_range_names(names: list[str]) -> bool:
    """Return whether names such as ``pas_1_2`` and ``pas_3_8`` give ranges that partition the scores."""
    limits = [list(map(int, re.findall(r"[1-8]", name))) or [0] for name in names]
    scores = sorted(score for numbers in limits for score in range(numbers[0], numbers[-1] + 1))
    return len(names) < len(SCORES) and scores == list(SCORES)


def are_score_columns(names: list[str], values: np.ndarray) -> bool:
    """Return whether columns of shape (n_rows, n_columns) hold one PAS score in each cell, rather than counts.

    Counts have zeros, equal row totals, or names such as ``n_safe`` or ``pas_3_8``. Without a name that says PAS,
    scores also need 12 rows and a mode of 1, or names that differ only in their digits.
    """
    if _are_score_range_names(names):
        return False
    cells, totals = values[~np.isnan(values)], np.nansum(values, axis=1)
    if len(totals) > 1 and not np.ptp(totals) or any(_COUNT_WORDS.intersection(split_name_words(n)) for n in names):
        return False
    score_counts = np.array([np.count_nonzero(cells == score) for score in SCORES])
    has_score_names = all(map(is_score_name, names))
    if not len(cells) or score_counts.sum() < (0.9 if has_score_names else 1) * len(cells):
        return False
    if has_score_names and score_counts.sum() == len(cells):
        return True
    has_common_stem = not has_score_names and len({re.sub(r"\d+", "", name) for name in names}) == 1
    return len(values) >= _MIN_WIDE_ROWS and bool(has_common_stem or score_counts.argmax() == 0)
