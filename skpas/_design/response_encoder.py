"""The fitted encoding of the response: the modelled categories, the predicted classes, and their relation."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from skpas._data.encoding import MISSING, UNSEEN, EncodedColumn, argsort_levels, parse_number
from skpas._data.outcomes import Categories, check_scores
from skpas._data.scales import is_score_name
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_list
from skpas.exceptions import DataError, PredictionWarning, warn
from skpas.scale import SCORES, Scheme, map_values_to_categories, parse_score

_SCHEME_NAME_BY_CUT = {2: "invasion", 3: "unsafe", 6: "aspiration", 8: "silent"}


@dataclass(frozen=True)
class ResponseEncoder:
    """The categories and classes of a fitted model, with their training weights.

    Attributes
    ----------
    groups : list of tuple of int, or None
        The PAS scores in each category, if they are known.
    counts : ndarray of shape (n_categories,)
        The weight of each category, which is 0 if it is unobserved.
    classes : ndarray of shape (n_classes,)
        The sorted labels of `y` if it defines the classes, and otherwise the sorted categories.
    class_counts : ndarray of shape (n_categories, n_classes), or None
        The weights by class if `y` defines the classes. Otherwise the classes are the categories.
    score_counts : ndarray of shape (n_categories, 8), or None
        The weights by score, if the raw scores were available.
    label_of_score : dict
        The class index of each raw score, if `y` is a function of the scores.
    is_pas : bool
        Whether a scheme, the stages, the name or the labels say that the categories are PAS scores.
    """

    name: str
    scheme: Scheme | None
    categories: list[Any]
    groups: list[tuple[int, ...]] | None
    ordered: bool
    counts: np.ndarray
    classes: np.ndarray
    class_counts: np.ndarray | None
    score_counts: np.ndarray | None
    label_of_score: dict[int, int]
    is_pas: bool = False

    @property
    def class_indices(self) -> np.ndarray:
        """The index of each category among the sorted categories, which are the classes unless `y` defines them."""
        return np.array(argsort_levels(argsort_levels(self.categories)))

    @property
    def observed_indices(self) -> np.ndarray:
        return self.counts.nonzero()[0]

    @property
    def observed_categories(self) -> list[Any]:
        return list(compress(self.categories, self.counts.tolist()))

    @property
    def base_rates(self) -> np.ndarray:
        """The proportion of the training weight in each class."""
        if self.class_counts is None:
            return np.bincount(self.class_indices, self.counts) / self.counts.sum()
        return self.class_counts.sum(axis=0) / self.counts.sum()

    def to_class_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Convert shape (n_rows, n_categories) to (n_rows, n_classes) by the training P(class | category)."""
        if self.class_counts is None:
            order = argsort_levels(self.categories)
            return probabilities if order == sorted(order) else probabilities[:, order]
        return probabilities @ (self.class_counts / np.where(self.counts, self.counts, 1)[:, None])

    def find_category_index(self, label: Any) -> int | None:
        """Return the index of the category that equals `label` or has the same text; None if there is none."""
        texts = [str(category) for category in self.categories]
        if str(label) in texts:
            return texts.index(str(label))
        return self.categories.index(label) if label in self.categories else None

    def compute_risk_weights(self, at_least: Any, exact: bool = False, split: bool = False) -> np.ndarray:
        """Return P(outcome ≥ `at_least` | category) for each category. `at_least` is a score or a label.

        A category with observed scores on both sides of the cut raises. If `split`, it is divided by its training
        proportions instead, with a warning. If `exact`, a cut with no observed category on one side raises too.
        """
        score = None if isinstance(at_least, str) and at_least in self.categories else parse_score(at_least)
        if score is None or self.groups is None and self.score_counts is None:
            weights = self._compute_label_weights(at_least)
        else:
            weights = self._compute_score_weights(score, split and not exact)
        if exact and np.ptp(weights[self.observed_indices]) == 0:
            raise _make_cut_error(
                f"Every fitted swallow is on one side of the cut at {at_least!r}, so that risk is not estimable. "
                "Choose a cut between observed scores."
            )
        return weights

    def _compute_score_weights(self, score: int, split: bool) -> np.ndarray:
        weights = np.zeros(len(self.categories))
        for index in self.observed_indices.tolist():
            if self.groups is not None and not self.groups[index][0] < score <= self.groups[index][-1]:
                weights[index] = self.groups[index][0] >= score
            elif self.score_counts is None:
                raise _make_cut_error(
                    f"Category {self.categories[index]} holds scores on both sides of {score}, and the model has "
                    "no raw scores to split it by. Set the scheme on the model, not a PASRecoder, or pass scores as y."
                )
            else:
                above, below = self.score_counts[index, score - 1 :].sum(), self.score_counts[index, : score - 1].sum()
                weights[index] = above / (above + below)
        if split_labels := [str(self.categories[index]) for index in np.flatnonzero((weights > 0) & (weights < 1))]:
            cause = f"Category {' and '.join(split_labels)} holds observed scores on both sides of {score}"
            scheme = _SCHEME_NAME_BY_CUT.get(score, f"1-{score - 1}|{score}-8")
            hint = "Fit a scheme with a cut there, such as "
            hints = f"{hint}scheme={scheme!r}.", f'{hint}--scheme "{scheme}".'
            if not split:
                if cuts := self._find_exact_cuts():
                    hints = f"{hints[0][:-1]}, or pass at_least={format_list(cuts, 'or')}.", hints[1]
                message = f"{cause}, and the model cannot tell how its predictors divide that category."
                raise DataError(message, "cut_splits_category", *hints, parameter="at_least")
            message = f"{cause}, so it is split by its training proportions, which are the same for every row."
            warn(Diagnostic(message, "cut_splits_category", *hints, parameter="at_least"), PredictionWarning)
        return weights

    def _find_exact_cuts(self) -> list[int]:
        """Return the lowest score of each category at which no category is divided."""
        groups = self.groups or []
        return [low for low, *_ in groups[1:] if not any(group[0] < low <= group[-1] for group in groups)]

    def _compute_label_weights(self, at_least: Any) -> np.ndarray:
        labels = ", ".join(map(repr, self.categories))
        if not self.ordered:
            hint = "Use predict_proba, or make the response an ordered categorical."
            message = f"The categories {labels} have no order, so no risk is defined."
            raise DataError(message, "unordered_categories", hint, "List them least severe first with --levels.")
        if (index := self.find_category_index(at_least)) is not None:
            return (np.arange(len(self.categories)) >= index).astype(float)
        if self.groups is None and parse_score(at_least):
            raise _make_cut_error(
                f"P(PAS ≥ {at_least}) is unknown, because the model's categories are not mapped to scores. "
                f"Pass one of {labels} as the cut, or fit the model to raw scores with a scheme."
            )
        expected = "a PAS score from 1 to 8 or one" if self.groups else "one"
        raise _make_cut_error(f"The cut {at_least!r} must be {expected} of the categories {labels}.")

    def encode_categories(self, column: EncodedColumn) -> np.ndarray:
        """Return the category index of each new outcome: `MISSING`, or `UNSEEN` for a valid value in no category."""
        values = column.unique_values
        indices = list(map(self._encode_value, values))
        has_invalid_values = any(i == UNSEEN and parse_score(v) is None for i, v in zip(indices, values, strict=True))
        if has_invalid_values and self.scheme is not None:
            map_values_to_categories(column.codes, values, self.scheme, column.name)
        elif has_invalid_values and self.groups is not None and column.declared_levels is None:
            check_scores(column, is_y=False)
        elif set(indices) == {UNSEEN} and (parse_number(values[0]) is None) != (
            parse_number(self.categories[0]) is None
        ):
            message = f"{column.name} holds {column.format_values(range(len(values)))}."
            hint = f"Encode it as in fit, with the categories {', '.join(map(repr, self.categories))}."
            raise DataError(message, "label_mismatch", hint, source=column.name)
        return np.array([*indices, MISSING]).take(column.codes)

    def _encode_value(self, value: Any) -> int:
        if self.groups is not None and (score := parse_score(value)):
            return next((index for index, group in enumerate(self.groups) if score in group), UNSEEN)
        if self.groups is not None and isinstance(value, bool):
            return UNSEEN
        index = self.find_category_index(value.strip() if self.scheme and isinstance(value, str) else value)
        return UNSEEN if index is None else index

    def encode_classes(self, column: EncodedColumn, is_y: bool) -> np.ndarray:
        """Return the class index of each new outcome, from `y` or from the response column."""
        if self.class_counts is None:
            return np.concatenate([self.class_indices, [UNSEEN, MISSING]]).take(self.encode_categories(column))
        if is_y:
            class_to_index = {label: index for index, label in enumerate(self.classes.tolist())}
            indices = [class_to_index.get(value, UNSEEN) for value in column.unique_values]
            if UNSEEN in indices and column.declared_levels is None and set(class_to_index) <= {0, *SCORES}:
                if set(class_to_index) == {0, 1} and column.scores:
                    return self.encode_classes(column, is_y=False)
                # The extra values disable the exemption that check_scores makes for a binary y.
                check_scores(column._replace(unique_values=[*column.unique_values, 1, 2, 3]), is_y=True)
        elif self.label_of_score and (column.scores is not None or column.declared_levels is None):
            check_scores(column, is_y=False)
            indices = [self.label_of_score.get(score, UNSEEN) for score in column.scores or ()]
        else:
            raise DataError("This model is scored on the labels of y. Pass y as in fit.", "missing_response")
        return np.array([*indices, MISSING]).take(column.codes)


def fit_response_encoder(
    name: str,
    response: EncodedColumn,
    categories: Categories,
    scheme: Scheme | None,
    weights: np.ndarray,
    y: EncodedColumn | None,
    binary: bool,
    is_computed: bool = False,
) -> ResponseEncoder:
    """Tabulate the training rows. `y` may be `response`, and may have labels that occur only in dropped rows.

    `is_computed` means that `name` is an expression, such as ``I(9 - pas)``, and not a column.
    """
    n_values, scores = len(response.unique_values), response.scores if categories.groups is not None else None
    totals = np.bincount(response.codes, weights, n_values)
    counts = np.bincount(categories.category_indices, totals, len(categories.labels))
    score_counts = None if scores is None else _tabulate_scores(categories, range(n_values), scores, totals)
    classes = [categories.labels[index] for index in argsort_levels(categories.labels)]
    class_counts, label_of_score = None, {}
    if y is not None:
        n_labels = len(y.unique_values)
        crosstab = np.bincount(response.codes * n_labels + y.codes, weights, n_values * n_labels).reshape(n_values, -1)
        pairs = list(zip(*(axis.tolist() for axis in crosstab.nonzero()), strict=True))
        is_labelled = response.declared_levels is not None and isinstance(response.unique_values[0], str)
        raw_scores = None if is_labelled else scores
        if raw_scores and len(pairs) > n_values:
            message = f"y is not a regrouping of the scores in {name!r}: one score has several labels."
            hint = (
                f"Pass y in the same row order, as the scores or a function of them such as `{name} >= 6`, or omit y."
            )
            raise DataError(message, "label_mismatch", hint, parameter="y")
        y_scores = y.scores if _matches_raw_scores(y.scores, categories, pairs) else None
        if score_counts is None and y_scores is not None:
            value_indices, pair_scores = [i for i, _ in pairs], [y_scores[j] for _, j in pairs]
            score_counts = _tabulate_scores(categories, value_indices, pair_scores, crosstab[crosstab != 0])
        if not binary or n_labels <= 2:
            order = argsort_levels(y.unique_values)
            membership = np.eye(len(counts))[:, categories.category_indices]
            classes, class_counts = [y.unique_values[index] for index in order], (membership @ crosstab)[:, order]
            label_of_score = {raw_scores[i]: order.index(j) for i, j in pairs} if raw_scores else {}
        elif y.name != response.name and (
            not y_scores or raw_scores and any(raw_scores[i] != y_scores[j] for i, j in pairs)
        ):
            message = f"BinaryPAS has two classes, so a y with more values must equal the scores in {name!r}."
            hint = f"cross_val_predict and ensembles renumber y: pass them a two-valued y, such as `{name} >= 6`."
            raise DataError(message, "label_mismatch", hint, parameter="y")
    class_array = np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None)
    labels, _, groups, ordered = categories
    has_range_labels = groups is not None and len(groups) < sum(map(len, groups)) == len(SCORES)
    is_pas = groups is not None and (scheme is not None or has_range_labels or is_score_name(name) and not is_computed)
    return ResponseEncoder(
        name, scheme, labels, groups, ordered, counts, class_array, class_counts, score_counts, label_of_score, is_pas
    )


def _tabulate_scores(
    categories: Categories, value_indices: Iterable[int], scores: list[int], weights: np.ndarray
) -> np.ndarray:
    """Sum `weights` into shape (n_categories, 8). Each belongs to a unique value of the response, and to a score."""
    score_counts = np.zeros((len(categories.labels), len(SCORES)))
    for value_index, score, weight in zip(value_indices, scores, weights.tolist(), strict=True):
        score_counts[categories.category_indices[value_index], score - 1] += weight
    return score_counts


def _make_cut_error(message: str) -> DataError:
    hints = "The parameter at_least sets the cut.", "The option --at-least sets the cut."
    return DataError(message, "invalid_cut", *hints, parameter="at_least")


def _matches_raw_scores(scores: list[int] | None, categories: Categories, pairs: list[tuple[int, int]]) -> bool:
    """Return whether y's `scores` lie in the categories. `pairs` has the co-occurring codes of the response and y."""
    if scores is None or categories.groups is None:
        return scores is not None and len(scores) > 2
    return all(scores[j] in categories.groups[categories.category_indices[i]] for i, j in pairs)
