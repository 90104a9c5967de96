"""The Penetration-Aspiration Scale and the schemes that group its eight scores."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from skpas._utils.pandas_compat import factorize_arrow_strings, to_list
from skpas._utils.text import format_count, format_list
from skpas.exceptions import DataError, SchemeError

SCORES = (1, 2, 3, 4, 5, 6, 7, 8)

_SCORE_RANGE = re.compile(r"\s*(\d{1,3})\s*(?:[-–]\s*(\d{1,3})\s*)?")


@dataclass(frozen=True, init=False, repr=False)
class Scheme:
    """An ordered partition of the scores 1 to 8, least severe category first.

    Parameters
    ----------
    spec : Scheme, str, list of lists or dict
        A name in `SCHEMES`; a string such as ``"1-2|3-8"``, each part being its own label; a list with the scores
        of each category; or a dict from label to scores.

    Attributes
    ----------
    labels : tuple of str
        The categories' labels.
    groups : tuple of tuple of int
        The scores in each category.

    Examples
    --------
    >>> Scheme({"safe": [1, 2], "unsafe": range(3, 9)}).labels
    ('safe', 'unsafe')
    >>> Scheme("1-2|3-8") == Scheme("unsafe")
    True
    """

    labels: tuple[str, ...]
    groups: tuple[tuple[int, ...], ...]

    def __init__(self, spec: "SchemeLike") -> None:
        categories = _parse_categories(spec)
        _check_partition(categories)
        object.__setattr__(self, "labels", tuple(label for label, _ in categories))
        object.__setattr__(self, "groups", tuple(tuple(sorted(group)) for _, group in categories))

    @cached_property
    def name(self) -> str:
        """The scheme's name in `SCHEMES`, or else its scores written as ``"1-2|3-8"``."""
        names = (
            name for name, scheme in SCHEMES.items() if (scheme.labels, scheme.groups) == (self.labels, self.groups)
        )
        return next(names, "|".join(map(format_score_ranges, self.groups)))

    def to_dict(self) -> dict[str, list[int]]:
        """Return the scores of each label."""
        return {label: list(group) for label, group in zip(self.labels, self.groups, strict=True)}

    def find_category_index(self, value: object) -> int | None:
        """Return the index of the category that holds a score or has a label; None for any other value."""
        if isinstance(value, str) and value.strip() in self.labels:
            return self.labels.index(value.strip())
        return self._score_to_index.get(parse_score(value))

    @cached_property
    def _score_to_index(self) -> dict[int | None, int]:
        return {score: index for index, group in enumerate(self.groups) for score in group}

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Scheme({self.name!r})" if Scheme(self.name) == self else f"Scheme({self.to_dict()!r})"


SchemeLike: TypeAlias = Scheme | str | Sequence[Sequence[int]] | Mapping[str, Sequence[int]]


class PartialScheme(Scheme):
    """Categories that need not cover every score: the observed scores, or the leaves of a tree of stages."""

    def __init__(self, groups: Mapping[str, Sequence[int]]) -> None:
        object.__setattr__(self, "labels", tuple(groups))
        object.__setattr__(self, "groups", tuple(map(tuple, groups.values())))

    def __repr__(self) -> str:
        return f"PartialScheme({self.to_dict()!r})"


def to_scheme(spec: SchemeLike) -> Scheme:
    """Return ``Scheme(spec)``, reusing `spec` if it is a scheme and caching the result for a string."""
    if isinstance(spec, Scheme):
        return spec
    return _parse_scheme_string(spec) if isinstance(spec, str) else Scheme(spec)


@lru_cache(maxsize=256)
def _parse_scheme_string(spec: str) -> Scheme:
    return Scheme(spec)


def parse_score(value: object) -> int | None:
    """Return the PAS score that a number or a digit string represents; None for any other value."""
    if isinstance(value, str):
        return int(value.strip()[0]) if re.fullmatch(r"\s*[1-8](\.0*)?\s*", value) else None
    is_number = type(value) is int or isinstance(value, float | Real) and not isinstance(value, bool)
    return SCORES[SCORES.index(value)] if is_number and value in SCORES else None


def parse_score_ranges(text: str) -> tuple[int, ...] | None:
    """Parse ``"1-2,4"`` as (1, 2, 4); return None for any other syntax."""
    scores: list[int] = []
    for score_range in text.split(","):
        if not (match := _SCORE_RANGE.fullmatch(score_range)):
            return None
        scores += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(scores)


def format_score_ranges(scores: Iterable[int]) -> str:
    """Format (3, 4, 5) as ``"3-5"`` and (1, 2, 4) as ``"1,2,4"``."""
    ordered = sorted(scores)
    if len(ordered) > 1 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"{ordered[0]}-{ordered[-1]}"
    return ",".join(map(str, ordered))


def _make_scheme_error(message: str) -> SchemeError:
    return SchemeError(message, "invalid_scheme", parameter="scheme")


def _parse_categories(spec: SchemeLike) -> list[tuple[str, tuple[int, ...]]]:
    """Return the label and the scores of each category."""
    if isinstance(spec, Scheme):
        return list(zip(spec.labels, spec.groups, strict=True))
    if isinstance(spec, str):
        if spec in _NAMED_SPECS:
            return _parse_categories(_NAMED_SPECS[spec])
        if "|" not in spec:
            names = ", ".join(_NAMED_SPECS)
            raise _make_scheme_error(f'Unknown scheme {spec!r}. Use one of {names}, or write it as "1-2|3-8".')
        return [(text.strip(), _parse_scores(text)) for text in spec.split("|")]
    if isinstance(spec, Mapping):
        return [(str(label).strip(), _parse_scores(scores)) for label, scores in spec.items()]
    if isinstance(spec, Sequence | np.ndarray):
        return [(format_score_ranges(group), group) for group in map(_parse_scores, spec)]
    raise _make_scheme_error(
        f'{spec!r} is not a scheme. Pass a name, a string like "1-2|3-8", a nested list or a dict.'
    )


def _parse_scores(scores: Any) -> tuple[int, ...]:
    if isinstance(scores, str):
        if (values := parse_score_ranges(scores)) is None:
            raise _make_scheme_error(f'Cannot parse {scores!r} in the scheme. Write scores as "3-5" or "1,2,4".')
    else:
        values = tuple(scores) if isinstance(scores, Iterable) else (scores,)
    if not values:
        raise _make_scheme_error(f"The scheme's category {scores!r} is empty. Remove it, or list scores low to high.")
    for value in values:
        if parse_score(value) is None:
            raise _make_scheme_error(f"The scheme holds {value!r}, which is not a PAS score. Use integers from 1 to 8.")
    return tuple(parse_score(value) or 0 for value in values)


def _check_partition(categories: list[tuple[str, tuple[int, ...]]]) -> None:
    used_scores = [score for _, group in categories for score in group]
    hint = "Put each score from 1 to 8 in exactly one category."
    if duplicates := [score for score in SCORES if used_scores.count(score) > 1]:
        raise _make_scheme_error(f"The scheme uses score {', '.join(map(str, duplicates))} more than once. {hint}")
    if omitted_scores := [score for score in SCORES if score not in used_scores]:
        raise _make_scheme_error(f"The scheme omits score {', '.join(map(str, omitted_scores))}. {hint}")
    if len(categories) < 2:
        raise _make_scheme_error("The scheme has 1 category, and a model needs at least 2. Split it.")
    if 1 not in categories[0][1]:
        raise _make_scheme_error("The scheme's first category lacks score 1. List the least severe category first.")
    if len(dict(categories)) < len(categories):
        raise _make_scheme_error("Two of the scheme's categories have the same label. Make the labels unique.")
    for label, group in categories:
        scores, label_scores = format_score_ranges(group), parse_score_ranges(re.sub(r"\.0*$", "", label))
        if not label:
            raise _make_scheme_error(f"The scheme's category of scores {scores} has an empty label. Give it a label.")
        if (label_scores is not None or label.isdigit()) and sorted(label_scores or ()) != sorted(group):
            raise _make_scheme_error(f"The label {label!r} for scores {scores} denotes other scores. Use a word.")


_NAMED_SPECS: dict[str, SchemeLike] = {
    "full": "1|2|3|4|5|6|7|8",
    "categorical": {"A": [1, 2, 4], "B": [3, 5, 6], "C": [7], "D": [8]},
    "unsafe": "1-2|3-8",
    "invasion": "1|2-8",
    "aspiration": "1-5|6-8",
    "silent": "1-7|8",
    "three-level": "1|2-5|6-8",
    "three-level-unsafe": "1-2|3-5|6-8",
    "depth": "1|2-3|4-5|6-8",
}

SCHEMES: Mapping[str, Scheme] = MappingProxyType({name: Scheme(name) for name in _NAMED_SPECS})
"""The named schemes."""


def factorize_values(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Return a code for each value (-1 where missing) and the unique values, of which some may be unused.

    A categorical keeps the order of its categories; any other order is arbitrary.
    """
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.Categorical):
        return values.codes, to_list(values.categories)
    if isinstance(values, pd.arrays.ArrowStringArray) and len(values):  # pyarrow 18 cannot combine no chunks.
        return factorize_arrow_strings(values)
    if not isinstance(values, np.ndarray):
        codes, unique_values = values.factorize()
    elif values.dtype.kind == "i" and len(values) and (low := values.min()) >= 0 and (high := values.max()) <= 8:
        return values - low, list(range(low, high + 1))
    else:
        codes, unique_values = pd.factorize(values)
    return codes, to_list(unique_values)


def format_value_counts(codes: np.ndarray, unique_values: list[Any], value_indices: Iterable[int]) -> str:
    """List the unique values at `value_indices` that occur, each with its row count, for an error message."""
    counts = np.bincount(codes[codes >= 0], minlength=len(unique_values))
    return format_list(f"{unique_values[i]!r} ({format_count(counts[i], 'row')})" for i in value_indices if counts[i])


def map_values_to_categories(codes: np.ndarray, unique_values: list[Any], scheme: Scheme, name: str) -> np.ndarray:
    """Return the category index of each unique value, then -1 for the missing code. Raise for an invalid value."""
    category_indices = [scheme.find_category_index(value) for value in unique_values]
    invalid_indices = [index for index, category in enumerate(category_indices) if category is None]
    if invalid_indices and (invalid_values := format_value_counts(codes, unique_values, invalid_indices)):
        raise DataError(
            f"{name} holds values that are neither PAS scores (whole numbers from 1 to 8) nor labels of the scheme "
            f"{scheme.name!r}: {invalid_values}.",
            "invalid_score",
            "Correct them, or set missing-value codes to NaN.",
            "Correct them, or list missing-value codes in --missing.",
            source=name,
        )
    return np.array([-1 if category is None else category for category in category_indices] + [-1], dtype=np.int8)


def recode(scores: Any, scheme: SchemeLike) -> Any:
    """Group PAS scores into a scheme's categories.

    Parameters
    ----------
    scores : array-like
        Whole numbers from 1 to 8 (as ints, floats or digit strings), or the scheme's labels. Missing stays missing.
    scheme : Scheme, str, list of lists or dict

    Returns
    -------
    pandas.Categorical or pandas.Series
        Ordered, with all the scheme's categories. A Series keeps its index and name.

    Examples
    --------
    >>> list(recode([1, 4, 3, 8], "categorical"))
    ['A', 'A', 'B', 'D']
    """
    scheme = to_scheme(scheme)
    name = getattr(scores, "name", None)
    values = scores if isinstance(scores, pd.Series | pd.Categorical) else to_vector(scores, "scores")
    result = recode_values(values, scheme, "The data" if name is None else f"Column {name!r}")
    return pd.Series(result, index=scores.index, name=name, copy=False) if isinstance(scores, pd.Series) else result


def recode_values(values: Any, scheme: Scheme, name: str) -> pd.Categorical:
    """Recode an array or a Series, which error messages call `name`."""
    codes, unique_values = factorize_values(values)
    lookup = map_values_to_categories(codes, unique_values, scheme, name)
    return pd.Categorical.from_codes(lookup.take(codes), dtype=_get_categorical_dtype(scheme.labels), validate=False)


@lru_cache(maxsize=256)
def _get_categorical_dtype(labels: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(labels), ordered=True)


def to_vector(values: Any, name: str) -> np.ndarray:
    """Return a one-dimensional array, keeping a list's mixed values as they are."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    try:
        vector = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} must be one column, but it holds lists.", "invalid_shape", source=name) from None
    if vector.ndim != 1:
        raise DataError(f"{name} must be one column, but its shape is {vector.shape}.", "invalid_shape", source=name)
    return np.asarray(values, dtype=object) if vector.dtype.kind in "US" else vector
