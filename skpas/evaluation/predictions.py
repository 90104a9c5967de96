"""The predicted probabilities of any fitted classifier, aligned by label with the observed outcomes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skpas._data.encoding import EncodedColumn, encode_labels
from skpas._data.frames import Frame, is_frame
from skpas._data.outcomes import assign_categories
from skpas._design.formula import parse_formula
from skpas._design.model_frame import expand_counts, read_outcomes, read_y
from skpas._design.prediction_data import encode_prediction_data
from skpas._design.response_encoder import ResponseEncoder, fit_response_encoder
from skpas._model.prediction import (
    compute_category_probabilities,
    compute_information_gains,
    find_missing_responses,
    read_test_response,
)
from skpas.estimators.base import PASModel
from skpas.estimators.pipeline import get_table_model, unwrap_and_transform, unwrap_pipeline
from skpas.evaluation.events import (
    ASPIRATION,
    binarize_at_threshold,
    encode_binary_outcome,
    get_severity_order,
    is_binary,
)
from skpas.exceptions import DataError, SkpasError
from skpas.scale import SCORES, parse_score


class AlignedPredictions:
    """Predictions and outcomes, with one observation per row of `X` or, with count columns, per cell.

    Attributes
    ----------
    response_encoder : ResponseEncoder
        The categories and classes of the fitted classifier.
    probabilities : ndarray of shape (n_observations, n_categories)
    y_true : EncodedColumn
        The outcomes at the finest available resolution, which is raw scores if they are present.
    row_indices, counts : ndarray of shape (n_observations,)
        The row of `X` and the frequency of each observation.
    row_errors : list of RowError
        The rows that cannot be scored. Their probabilities are placeholders.
    class_priors : ndarray or None
        The ``class_prior_`` of a third-party classifier, in category order.
    """

    def __init__(self, fitted: BaseEstimator, X: Any, y: Any = None) -> None:
        final_estimator = unwrap_pipeline(fitted)[1]
        model = get_table_model(final_estimator)
        self.is_pas_estimator, self.class_priors, counts = isinstance(model, PASModel), None, None
        if self.is_pas_estimator:
            transformed = unwrap_and_transform(fitted, X, allow_pooled=True)[1]
            frame, result = model._read_frame(transformed), model._result
            data, formula = encode_prediction_data(result.encoder, frame), parse_formula(result.formula)
            self.response_encoder, self.row_errors = result.response_encoder, list(data.row_errors)
            probabilities = compute_category_probabilities(result, data)
            self._labels, self._is_y, counts = read_test_response(result, frame, y)
            self.y_true = self._labels if y is None else read_y(y, frame)
            is_transformed_frame = transformed is not X and is_frame(X)
            if y is None and is_transformed_frame and all(factor.text in Frame(X) for factor in formula.response):
                self.y_true = read_outcomes(Frame(X), None, formula)[1]  # The raw scores, before any PASRecoder.
        else:
            if y is None or not hasattr(fitted, "predict_proba"):
                message = (
                    f"{type(fitted).__name__} is not a skpas model, so it needs predict_proba and PAS scores as y."
                )
                raise SkpasError(message, "unsupported_estimator")
            probabilities, self.row_errors, self._is_y = fitted.predict_proba(X), [], True
            self.y_true = self._labels = read_y(y, Frame(X) if is_frame(X) else len(probabilities))
            self.response_encoder, class_to_category = _encode_third_party_classes(fitted.classes_, self.y_true)
            probabilities = probabilities @ class_to_category
            if (class_priors := getattr(final_estimator, "class_prior_", None)) is not None:
                self.class_priors = np.asarray(class_priors) @ class_to_category
        self.n_rows = len(probabilities)
        self.row_indices, self.counts = expand_counts(counts, np.ones(self.n_rows))
        self.probabilities = probabilities if counts is None else probabilities[self.row_indices]
        name = self.response_encoder.name
        self.row_errors += find_missing_responses(name, self.y_true.codes, self.row_indices, self.n_rows)

    def compute_gains(self, reference: EncodedColumn, weights: np.ndarray, priors: Any = None) -> np.ndarray:
        """Return the information gain of each observation.

        A skpas estimator stores its base rates. For a third-party classifier they are `priors`, if given, and otherwise
        the class proportions of the outcomes `reference` with `weights`, where unknown labels form one extra class.
        """
        encoder = self.response_encoder
        class_codes = encoder.encode_classes(self._labels, self._is_y)
        if self.is_pas_estimator:
            return compute_information_gains(encoder, self.probabilities, class_codes)
        if priors is None:
            reference_codes, n_classes = encoder.encode_classes(reference, True), len(encoder.classes)
            priors = np.bincount(np.where(reference_codes < 0, n_classes, reference_codes), weights, n_classes + 1)
        base_rates = priors / max(priors.sum(), 1e-300)
        return compute_information_gains(encoder, self.probabilities, class_codes, base_rates, np.finfo(float).eps)

    @property
    def has_binary_outcome(self) -> bool:
        """Whether the classes and the outcomes are both boolean. Raw scores that are all 1 do not qualify."""
        classes = self.response_encoder.classes.tolist()
        uses_class_labels = self._is_y or self.response_encoder.class_counts is None
        return len(classes) == 2 and is_binary(classes) and is_binary(self.y_true.unique_values) and uses_class_labels

    def compute_risks(self, at_least: int | str, is_binarized: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return P(outcome ≥ `at_least`) and the event mask, both of shape ``(n_observations,)``.

        `is_binarized` states that a binary y is the outcome cut at `at_least`.
        """
        encoder, y_true = self.response_encoder, self.y_true
        if self.has_binary_outcome:
            self._check_binary_threshold(at_least, is_binarized)
            return self._compute_positive_probabilities(), encode_binary_outcome(y_true)
        if y_true.unique_values and is_binary(y_true.unique_values) and y_true.scores is None:
            raise DataError("y is binary, but the fitted classes are not. Pass PAS scores as y.", "response_mismatch")
        if is_binary(encoder.categories) and encoder.groups is None:
            raise DataError("The fitted classes are binary, but y is not. Pass y as for fit.", "response_mismatch")
        events = binarize_at_threshold(y_true, at_least, encoder.scheme, encoder.categories)
        if parse_score(at_least) is None and encoder.find_category_index(at_least) is None:  # Unseen in training.
            categories = y_true._replace(codes=np.arange(len(encoder.categories)), unique_values=encoder.categories)
            category_weights = binarize_at_threshold(categories, at_least, None, y_true.unique_values)
        else:
            category_weights = encoder.compute_risk_weights(at_least, split=True)
        return (self.probabilities @ category_weights).clip(0, 1), events

    def compute_all_risks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `compute_risks` with one column per threshold. For raw scores the thresholds are 2 to 8."""
        encoder, y_true = self.response_encoder, self.y_true
        if self.has_binary_outcome:
            return self._compute_positive_probabilities()[:, None], encode_binary_outcome(y_true)[:, None]
        if y_true.scores is not None and encoder.score_counts is not None:
            tail_counts = encoder.score_counts[:, ::-1].cumsum(axis=1)[:, -2::-1]
            risks = self.probabilities @ (tail_counts / np.maximum(encoder.counts, 1e-300)[:, None])
            return risks, np.column_stack([binarize_at_threshold(y_true, score) for score in SCORES[1:]])
        levels: Any = SCORES
        if y_true.scores is None or encoder.groups is None:
            levels = encoder.scheme.labels if encoder.scheme else get_severity_order(y_true, encoder.categories)
        risk_columns, event_columns = zip(*map(self.compute_risks, levels[1:]), strict=True)
        return np.column_stack(risk_columns), np.column_stack(event_columns)

    def _compute_positive_probabilities(self) -> np.ndarray:
        is_positive = encode_binary_outcome(encode_labels("y", self.response_encoder.classes))
        return (self.response_encoder.to_class_probabilities(self.probabilities) @ is_positive).clip(0, 1)

    def _check_binary_threshold(self, at_least: int | str, is_binarized: bool) -> None:
        """Raise unless `at_least` agrees with the fitted score-to-label mapping or, without one, is the default."""
        score_to_label, threshold = self.response_encoder.label_of_score, parse_score(at_least)
        is_consistent = is_binarized or threshold == ASPIRATION
        if score_to_label and threshold is not None:
            is_consistent = all((score >= threshold) == label for score, label in score_to_label.items())
        if not is_consistent:
            message = f"The outcome is already binary, so at_least={at_least!r} cannot be applied. Pass raw PAS scores."
            raise DataError(message, "binary_response_threshold", parameter="at_least")


def _encode_third_party_classes(classes: np.ndarray, y_true: EncodedColumn) -> tuple[ResponseEncoder, np.ndarray]:
    """Return an encoder for ``classes_``, and the indicator matrix ``(n_classes, n_categories)`` in severity order."""
    labels = encode_labels("The classifier's y", classes)
    if y_true.declared_levels is not None and set(labels.unique_values) <= set(y_true.declared_levels):
        labels = labels._replace(declared_levels=y_true.declared_levels, ordered=y_true.ordered)
    categories = assign_categories(labels, None, is_y=False)
    encoder = fit_response_encoder("y", labels, categories, None, np.ones(len(classes)), None, False)
    return encoder, np.eye(len(categories.labels))[np.take(categories.category_indices, labels.codes)]
