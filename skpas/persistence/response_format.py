"""The file format of the response's categories and classes."""

from typing import Any

import numpy as np

from skpas._design.response_encoder import ResponseEncoder
from skpas.persistence.fields import Field, serialize_array, serialize_labels, serialize_scheme
from skpas.scale import SCORES

MAX_CATEGORIES = 200


def serialize_response(encoder: ResponseEncoder) -> dict[str, Any]:
    has_classes = encoder.class_counts is not None
    return {
        "name": encoder.name,
        "is_pas": bool(encoder.is_pas),
        "ordered": bool(encoder.ordered),
        "scheme": serialize_scheme(encoder.scheme),
        "categories": serialize_labels(encoder.categories),
        "category_scores": encoder.groups,
        "counts": serialize_array(encoder.counts),
        "score_counts": serialize_array(encoder.score_counts),
        "classes": serialize_labels(encoder.classes.tolist()),
        "class_counts": serialize_array(encoder.class_counts),
        "score_classes": [encoder.label_of_score.get(score) for score in SCORES] if has_classes else None,
    }


def read_response(field: Field) -> ResponseEncoder:
    keys = "name is_pas ordered scheme categories category_scores counts score_counts classes class_counts"
    field.check_keys(*keys.split(), "score_classes")
    categories, classes = field["categories"].read_labels(MAX_CATEGORIES, 2), field["classes"].read_labels(min_length=1)
    groups = field["category_scores"].read_optional(Field.read_score_groups)
    field["category_scores"].check_condition(
        groups is None or len(groups) == len(categories), "one list for each category"
    )
    counts = field["counts"].read_array(len(categories), minimum=0)
    field["counts"].check_condition(np.count_nonzero(counts) > 1, "positive for at least two categories")
    class_counts = field["class_counts"].read_optional(lambda item: _read_crosstab(item, counts, len(classes)))
    score_classes = field["score_classes"].read_optional(lambda item: item.read_items(len(SCORES), len(SCORES))) or []
    encoder = ResponseEncoder(
        name=field["name"].read_text(),
        scheme=field["scheme"].read_optional(Field.read_scheme),
        categories=categories,
        groups=groups,
        ordered=field["ordered"].read_boolean(),
        counts=counts,
        classes=np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None),
        class_counts=class_counts,
        score_counts=field["score_counts"].read_optional(lambda item: _read_crosstab(item, counts, len(SCORES))),
        label_of_score={
            score: item.read_integer(0, len(classes) - 1)
            for score, item in zip(SCORES, score_classes, strict=False)
            if item.value is not None
        },
        is_pas=field["is_pas"].read_boolean(),
    )
    if class_counts is None:
        sorted_categories = [categories[index] for index in np.argsort(encoder.class_indices)]
        field["classes"].check_condition(classes == sorted_categories, "the sorted categories, if class_counts is null")
    return encoder


def _read_crosstab(field: Field, counts: np.ndarray, n_columns: int) -> np.ndarray:
    crosstab = field.read_array(len(counts), n_columns, minimum=0)
    is_consistent = (np.abs(crosstab.sum(axis=1) - counts) <= 1e-9 * counts).all()
    field.check_condition(is_consistent, "a table whose rows sum to counts")
    return crosstab
