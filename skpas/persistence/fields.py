"""Typed, bounded access to the values of a parsed model file, and the JSON forms of labels and schemes."""

import math
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from skpas.exceptions import DataError
from skpas.scale import SCORES, PartialScheme, Scheme

MAX_MAGNITUDE = 1e100
MAX_ITEMS = 100_000
MAX_TEXT_LENGTH = 10_000

_Value = TypeVar("_Value")


class Field:
    """A JSON value and its path in the file. Each reader raises `DataError` with that path if the value is invalid."""

    __slots__ = ("key", "parent", "value")

    def __init__(self, value: Any, parent: "Field | None" = None, key: str | int = "") -> None:
        self.value, self.parent, self.key = value, parent, key

    @property
    def path(self) -> str:
        suffix = f"[{self.key}]" if isinstance(self.key, int) else f".{self.key}"
        return "" if self.parent is None else (self.parent.path + suffix).lstrip(".")

    def __getitem__(self, key: str) -> "Field":
        if isinstance(self.value, dict) and key in self.value:
            return Field(self.value[key], self, key)
        raise self._make_error(f"an object with the key {key!r}")

    def _make_error(self, expected: str) -> DataError:
        """Return an error that does not quote the value, which is untrusted."""
        return make_invalid_file_error(f"{self.path or 'the top level'} must be {expected}", field=self.path)

    def check_condition(self, is_valid: Any, expected: str) -> None:
        if not is_valid:
            raise self._make_error(expected)

    def check_keys(self, *keys: str) -> None:
        """Require exactly `keys`: ignoring an unknown key could change a prediction."""
        if not (isinstance(self.value, dict) and self.value.keys() == set(keys)):
            raise self._make_error(f"an object with exactly the keys {', '.join(keys)}")

    def read_optional(self, read: Callable[["Field"], _Value]) -> _Value | None:
        return None if self.value is None else read(self)

    def read_items(self, max_length: int = MAX_ITEMS, min_length: int = 0) -> list["Field"]:
        if isinstance(self.value, list) and min_length <= len(self.value) <= max_length:
            return [Field(item, self, index) for index, item in enumerate(self.value)]
        raise self._make_error(f"a list of {min_length:,} to {max_length:,} items")

    def read_boolean(self) -> bool:
        self.check_condition(isinstance(self.value, bool), "true or false")
        return self.value

    def read_text(self) -> str:
        if isinstance(self.value, str) and len(self.value) <= MAX_TEXT_LENGTH:
            return self.value
        raise self._make_error(f"a string of at most {MAX_TEXT_LENGTH:,} characters")

    def read_texts(self) -> tuple[str, ...]:
        return tuple(item.read_text() for item in self.read_items())

    def read_choice(self, choices: Collection[str]) -> Any:
        if isinstance(self.value, str) and self.value in choices:
            return self.value
        raise self._make_error(f"one of {', '.join(choices)}")

    def read_integer(self, minimum: int = 0, maximum: int = 2**53) -> int:
        if type(self.value) is int and minimum <= self.value <= maximum:
            return self.value
        raise self._make_error(f"an integer from {minimum:,} to {maximum:,}")

    def read_number(self, minimum: float = -MAX_MAGNITUDE, maximum: float = MAX_MAGNITUDE) -> float:
        if type(self.value) in (int, float) and minimum <= self.value <= maximum:
            return float(self.value)
        raise self._make_error(f"a number from {minimum:g} to {maximum:g}")

    def read_indices(self, size: int) -> np.ndarray:
        """Return a list of distinct indices into `size` items."""
        indices = [item.read_integer(0, size - 1) for item in self.read_items(size)]
        self.check_condition(len(set(indices)) == len(indices), "a list without repeats")
        return np.array(indices, dtype=np.intp)

    def read_array(self, *shape: int | None, minimum: float = -MAX_MAGNITUDE, nullable: bool = False) -> np.ndarray:
        """Return a vector or a matrix of floats. The first size may be None, for any. If `nullable`, null is NaN."""
        length = shape[0]
        if len(shape) > 1:
            items = self.read_items(MAX_ITEMS if length is None else length, length or 0)
            rows = [item.read_array(*shape[1:], minimum=minimum, nullable=nullable) for item in items]
            return np.array(rows).reshape(len(rows), shape[1] or 0)
        is_list = isinstance(self.value, list) and length in (None, len(self.value))
        if is_list and all(
            minimum <= item <= MAX_MAGNITUDE if type(item) in (int, float) else nullable and item is None
            for item in self.value
        ):
            return np.array(self.value, dtype=float)
        size = "" if length is None else f"{length:,} "
        raise self._make_error(f"a list of {size}numbers from {minimum:g} to {MAX_MAGNITUDE:g}")

    def read_label(self) -> Any:
        """Return a level or a category: a string, a boolean, a number or an interval."""
        if isinstance(self.value, dict):
            self.check_keys("left", "right", "closed")
            left, right = (
                infinity if self[key].value is None else self[key]._read_numeric_label()
                for key, infinity in (("left", -math.inf), ("right", math.inf))
            )
            self.check_condition(left <= right, "an interval with left <= right")
            return pd.Interval(left, right, self["closed"].read_choice(("left", "right", "both", "neither")))
        if isinstance(self.value, bool):
            return self.value
        return self.read_text() if isinstance(self.value, str) else self._read_numeric_label()

    def _read_numeric_label(self) -> float:
        self.read_number()
        return self.value

    def read_labels(self, max_length: int = MAX_ITEMS, min_length: int = 0) -> list[Any]:
        labels = [item.read_label() for item in self.read_items(max_length, min_length)]
        self.check_condition(len(set(labels)) == len(labels), "a list without repeats")
        return labels

    def read_score_groups(self) -> list[tuple[int, ...]]:
        """Return a list of disjoint, non-empty groups of PAS scores."""
        return self._read_score_groups(self.read_items(len(SCORES), 1))

    def _read_score_groups(self, items: list["Field"]) -> list[tuple[int, ...]]:
        groups = [tuple(score.read_integer(1, 8) for score in item.read_items(len(SCORES), 1)) for item in items]
        scores = [score for group in groups for score in group]
        self.check_condition(len(set(scores)) == len(scores), "free of repeated scores")
        return groups

    def read_scheme(self) -> Scheme:
        items = self.read_items(len(SCORES), 1)
        for item in items:
            item.check_keys("label", "scores")
        groups = self._read_score_groups([item["scores"] for item in items])
        label_to_scores = {item["label"].read_text(): group for item, group in zip(items, groups, strict=True)}
        self.check_condition(len(label_to_scores) == len(items), "free of repeated labels")
        return (Scheme if sum(map(len, groups)) == len(SCORES) and len(groups) > 1 else PartialScheme)(label_to_scores)


def make_invalid_file_error(cause: str, **fields: Any) -> DataError:
    hint = "Get another copy, or save the model again."
    return DataError(f"The model file is damaged: {cause}.", "invalid_model_file", hint, cause=cause, **fields)


def make_unsavable_error(cause: str, hint: str, **fields: Any) -> DataError:
    return DataError(f"Cannot save this model: {cause}.", "unsavable_model", hint, **fields)


def serialize_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if isinstance(label, pd.Interval):
        left, right = (
            None if end in (-math.inf, math.inf) else serialize_label(end) for end in (label.left, label.right)
        )
        return {"left": left, "right": right, "closed": label.closed}
    if not isinstance(label, str | int | float):
        raise make_unsavable_error(f"a level or category has type {type(label).__name__}", "Convert it to text.")
    return label


def serialize_labels(labels: Any) -> list[Any]:
    return list(map(serialize_label, labels))


def serialize_array(array: Any) -> Any:
    """Return nested lists, with null for each value that is not finite; or None for None."""
    return None if array is None else np.where(np.isfinite(array), array, np.array(None)).tolist()


def serialize_scheme(scheme: Scheme | None) -> list[dict[str, Any]] | None:
    return (
        None if scheme is None else [{"label": label, "scores": scores} for label, scores in scheme.to_dict().items()]
    )
