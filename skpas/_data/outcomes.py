"""Parsing of outcome columns: validation of scores, and the order of categories from least to most severe."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._data.encoding import (
    EncodedColumn,
    argsort_levels,
    check_level_spellings,
    factorize_nonblank_values,
    parse_number,
    remap_codes,
)
from skpas._data.frames import quote_name
from skpas._data.scales import check_not_category_codes, check_not_zero_coded_scores, find_event_index
from skpas.exceptions import DataError
from skpas.scale import (
    SCHEMES,
    SCORES,
    Scheme,
    SchemeLike,
    format_value_counts,
    map_values_to_categories,
    parse_score,
    parse_score_ranges,
    to_scheme,
)

MAX_CATEGORIES = 30


class Categories(NamedTuple):
    """The categories of a response, least severe first.

    `category_indices` has the category of each unique value of the column. `groups` has the PAS scores in each
    category, or is None for another scale.
    """

    labels: list[Any]
    category_indices: list[int]
    groups: list[tuple[int, ...]] | None
    ordered: bool = True


def assign_categories(column: EncodedColumn, scheme: Scheme | None, is_y: bool) -> Categories:
    """Return the categories of a model: those of `scheme`, or else the values that occur in `column`.

    `is_y` means that the column is scikit-learn's ``y``, which meta-estimators renumber and sort.
    """
    if scheme is None:
        categories = _infer_categories(column, is_y)
        if len(categories.labels) > MAX_CATEGORIES:
            message = f"{column.name} has {len(categories.labels)} categories, and the limit is {MAX_CATEGORIES}."
            hint = "Check that it is the response, or merge categories."
            raise DataError(message, "too_many_categories", hint, source=column.name)
        return categories
    if is_y and 0 in column.unique_values:
        raise DataError(
            f"y holds {column.format_values([column.unique_values.index(0)])}, but the scheme needs PAS scores from 1 "
            "to 8. cross_val_predict, VotingClassifier and StackingClassifier renumber y from 0: with them, name the "
            'response in the formula, as in "pas ~ group". If y is recoded, remove the scheme.',
            "invalid_score",
            parameter="y",
        )
    category_indices = map_values_to_categories(column.codes, column.unique_values, scheme, column.name)
    return Categories(list(scheme.labels), category_indices[:-1].tolist(), list(scheme.groups))


def encode_outcome(name: str, values: Any, scheme: SchemeLike | None, require_order: bool = True) -> EncodedColumn:
    """Encode an array or Series on its complete scale, least severe first, including categories that do not occur.

    Without `scheme`, numbers must be PAS scores, or 0 and 1. Any other scale is an ordered categorical, booleans, the
    labels of a named scheme, ranges of scores or single letters; or any words, unless `require_order`.
    """
    codes, levels = factorize_nonblank_values(values)
    used_levels = [levels[index] for index in np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])]
    if scheme is None:
        is_categorical = isinstance(values, pd.Categorical)
        scale = _get_declared_scale(levels) if is_categorical and values.ordered else _infer_scale(used_levels)
        if scale is None and used_levels and all(parse_number(level) is None for level in used_levels):
            check_level_spellings(name, codes, levels)
            if require_order:
                raise DataError(
                    f"{name} holds words with no order: {format_value_counts(codes, levels, range(len(levels)))}.",
                    "unordered_categories",
                    "List them least severe first in pandas.Categorical(..., categories=[...], ordered=True), or pass "
                    "the scheme whose labels they are.",
                    "List them least severe first with --levels, or give the scheme whose labels they are in --scheme.",
                    source=name,
                )
            scale = levels if is_categorical else sorted(used_levels, key=str)
        if scale is not None:
            if scale == [0, 1] and not is_categorical:
                check_not_zero_coded_scores(name, used_levels)
            levels = list(map(_normalize_number, levels)) if scale == [0, 1] else levels
            return EncodedColumn(name, remap_codes(codes, levels, scale), scale)
    scheme = to_scheme("full" if scheme is None else scheme)
    check_not_category_codes(name, used_levels, scheme)
    category_indices = map_values_to_categories(codes, levels, scheme, name).astype(np.intp)
    return EncodedColumn(name, category_indices.take(codes), list(scheme.labels), scheme=scheme)


def check_scores(column: EncodedColumn, is_y: bool) -> None:
    """Raise for numbers that are not PAS scores, so that a missing-value code never becomes a category."""
    numbers = [parse_number(value) for value in column.unique_values]
    if set(numbers) <= {0, 1} and not is_y:
        check_not_zero_coded_scores(column.name, column.unique_values)
    if set(numbers) <= {0, 1} or is_y and len(numbers) <= 2 and None not in numbers:
        return
    valid_numbers = (0, *SCORES) if is_y else SCORES
    if invalid_values := column.format_values(i for i, number in enumerate(numbers) if number not in valid_numbers):
        # scikit-learn's estimator checks require this prefix for a regression target.
        prefix = "Unknown label type: continuous. " if is_y and any(number and number % 1 for number in numbers) else ""
        alternative = "If this is another scale and every value is a category,"
        coded_term = f"write C({quote_name(column.column_name or 'rating')}) on the left of the formula."
        raise DataError(
            f"{prefix}{column.name} holds values that are not PAS scores (whole numbers from 1 to 8): "
            f"{invalid_values}.",
            "invalid_score",
            f"Correct them, or set missing-value codes to NaN. {alternative} make it a categorical or {coded_term}",
            f"List missing-value codes in --missing. {alternative} {coded_term}",
            source=column.name,
        )


def _infer_categories(column: EncodedColumn, is_y: bool) -> Categories:
    """Return the values that occur as categories, in their declared, inferred or sorted order."""
    values, numbers = column.unique_values, [parse_number(value) for value in column.unique_values]
    if math.inf in numbers or -math.inf in numbers:
        hints = "Correct it, or set it to NaN.", "Correct or empty those cells."
        raise DataError(f"{column.name} holds infinity.", "infinite_value", *hints, source=column.name)
    if column.declared_levels is None and set(numbers) - {None} and _parse_score_groups(values) is None:
        check_scores(column, is_y)
    if None in numbers:
        check_level_spellings(column.name, column.codes, values)
    if None not in numbers and not (column.ordered and values and isinstance(values[0], str)):
        values = list(map(_normalize_number, values))
    levels = list(dict.fromkeys(values))
    order = _infer_level_order(levels)
    labels = [levels[index] for index in order or argsort_levels(levels)]
    if column.ordered and column.declared_levels is not None:
        value_to_label = dict(zip(column.unique_values, values, strict=True))
        declared_labels = [value_to_label[level] for level in column.declared_levels if level in value_to_label]
        if is_y and declared_labels != labels:
            raise DataError(
                f"y is ordered {' < '.join(map(str, declared_labels))}, which is not the sorted order that "
                'scikit-learn uses. Name it as a column in the formula, as in "severity ~ group", or relabel it.',
                "unsorted_labels",
                parameter="y",
            )
        labels = list(column.declared_levels) if _are_scheme_labels(column.declared_levels) else declared_labels
    category_indices = [labels.index(value) for value in values]
    return Categories(labels, category_indices, _parse_score_groups(labels), column.ordered or bool(order))


def _get_declared_scale(levels: list[Any]) -> list[Any] | None:
    """Return the levels of an ordered categorical, or None if they must be validated as PAS scores."""
    scores = [parse_score(level) or 0 for level in levels]
    if all(scores):
        return None if scores == sorted(scores) else levels
    numbers = [number for number in map(parse_number, levels) if number is not None]
    # Consecutive numbers are another rating scale. Other numbers are scores and a missing-value code.
    return levels if len(numbers) < len(levels) or (np.abs(np.diff(numbers)) == 1).all() else None


def _infer_scale(levels: list[Any]) -> list[Any] | None:
    """Return the complete scale that `levels` belong to; None for PAS scores and for values without an order."""
    numbers = set(map(parse_number, levels))
    if levels and all(isinstance(level, bool | np.bool_) for level in levels):
        return [False, True]
    if None not in numbers:
        return [0, 1] if numbers == {0, 1} else None
    for scheme in SCHEMES.values():
        if set(levels) <= set(scheme.labels):
            return list(scheme.labels)
    order = _infer_level_order(levels)
    return None if order is None else [levels[index] for index in order]


def _infer_level_order(levels: list[Any]) -> list[int] | None:
    """Return the indices that sort numbers, ranges of scores, single letters or a negated pair; else None."""
    if (event_index := find_event_index(levels)) is not None:
        return [1 - event_index, event_index]
    keys: Any = [parse_number(level) for level in levels]
    if None in keys:
        are_letters = all(isinstance(level, str) and len(level) == 1 and level.isalpha() for level in levels)
        keys = [level.lower() for level in levels] if are_letters else _parse_score_groups(levels)
    return None if keys is None else argsort_levels(keys)


def _normalize_number(value: Any) -> Any:
    """Convert 3.0 and ``"3"`` to 3. Booleans and non-numeric values are unchanged."""
    number = parse_number(value)
    return value if number is None or isinstance(value, bool) else int(number) if number % 1 == 0 else number


def _parse_score_groups(labels: list[Any]) -> list[tuple[int, ...]] | None:
    """Return the scores in labels such as 3 or ``"6-8"``, or None unless they are disjoint sets of PAS scores."""
    groups = [parse_score_ranges(str(parse_score(label) or label)) or () for label in labels]
    scores = [score for group in groups for score in group]
    return groups if all(groups) and len(set(scores)) == len(scores) and set(scores) <= set(SCORES) else None


def _are_scheme_labels(labels: list[Any]) -> bool:
    groups = _parse_score_groups(labels) if all(isinstance(label, str) for label in labels) else None
    return sum(map(len, groups or ())) == len(SCORES) or tuple(labels) == SCHEMES["categorical"].labels
