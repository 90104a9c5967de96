"""Binarization of an outcome at the threshold `at_least`. A missing outcome is never an event."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skpas._data.encoding import EncodedColumn, encode_labels, parse_number
from skpas._data.outcomes import assign_categories
from skpas._utils.validation import check_parameter
from skpas.exceptions import DataError
from skpas.scale import Scheme, map_values_to_categories, parse_score

ASPIRATION = 6


def check_at_least(at_least: object) -> None:
    is_valid = parse_score(at_least) != 1 and (isinstance(at_least, str) or parse_score(at_least) is not None)
    check_parameter("at_least", at_least, is_valid, "a PAS score from 2 to 8, or the label of a category")


def is_binary(values: Sequence[Any]) -> bool:
    """Return whether every value is True or False, or 1 or 0."""
    return {parse_number(value) for value in values} <= {0, 1}


def _expand_to_rows(outcome: EncodedColumn, is_event: list[bool]) -> np.ndarray:
    """Map one flag per unique value to the rows. The missing-value code, -1, selects the appended False."""
    return np.array([*is_event, False]).take(outcome.codes)


def encode_binary_outcome(outcome: EncodedColumn) -> np.ndarray:
    """Return the mask of the rows whose outcome is True or 1."""
    return _expand_to_rows(outcome, [parse_number(value) == 1 for value in outcome.unique_values])


def get_severity_order(outcome: EncodedColumn, extra_labels: Sequence[Any] = ()) -> list[Any]:
    """Return the labels of `outcome` and `extra_labels`, least severe first."""
    if outcome.ordered and outcome.declared_levels is not None:
        return outcome.declared_levels
    labels = encode_labels(outcome.name, [*outcome.unique_values, *extra_labels])
    categories = assign_categories(labels, None, is_y=False)
    if not categories.ordered:
        message = f"{outcome.name} contains the unordered labels {', '.join(map(repr, categories.labels))}."
        hint = "A risk needs PAS scores, booleans or an ordered pandas categorical."
        raise DataError(message, "unordered_categories", hint)
    return categories.labels


def binarize_at_threshold(
    outcome: EncodedColumn, at_least: int | str, scheme: Scheme | None = None, extra_labels: Sequence[Any] = ()
) -> np.ndarray:
    """Return the mask of the rows whose outcome is at or above the score or label `at_least`."""
    score = parse_score(at_least)
    if scheme is not None and score is None and at_least in scheme.labels:
        category_indices = map_values_to_categories(outcome.codes, outcome.unique_values, scheme, outcome.name)
        return (category_indices >= scheme.labels.index(at_least)).take(outcome.codes)
    if score is not None and outcome.scores is not None:
        return _expand_to_rows(outcome, [value >= score for value in outcome.scores])
    categories = assign_categories(outcome, scheme, is_y=False)
    if score is not None and categories.groups is not None:
        groups = [categories.groups[index] for index in categories.category_indices]
        if labels := outcome.format_values(
            index for index, group in enumerate(groups) if group[0] < score <= group[-1]
        ):
            message = f"{outcome.name} contains {labels}, with scores on both sides of at_least={score}."
            hint = "Pass raw scores, or a category label as at_least."
            raise DataError(message, "invalid_cut", hint, parameter="at_least")
        return _expand_to_rows(outcome, [group[0] >= score for group in groups])
    order = list(map(str, get_severity_order(outcome, extra_labels)))
    check_parameter(
        "at_least", at_least, str(at_least) in order, f"one of the categories {', '.join(map(repr, order))}"
    )
    threshold_rank = order.index(str(at_least))
    return _expand_to_rows(outcome, [order.index(str(value)) >= threshold_rank for value in outcome.unique_values])
