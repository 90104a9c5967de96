"""Scorers for ``scoring=``. They align on labels, so they stay finite when a fold lacks a rare score.

Each takes raw PAS scores as `y`, or no `y` if the model's formula names the response, and serves any classifier fitted
to raw scores. Higher is better. Rows that a skpas model cannot predict are left out, with a counted warning.

.. data:: information_gain

    The mean of log P(outcome | x) - log (the outcome's base rate), in nats per swallow. For a skpas model this is its
    ``score``. Other classifiers do not store their training proportions, so their base rates are ``class_prior_`` if
    they have one, and otherwise the proportions among the scored rows, which can only lower the gain. That ranks such
    classifiers fairly among themselves; to rank one against a skpas model, use `skpas.validate` or another scorer.

.. data:: neg_ranked_probability_score

    Minus the mean, over the thresholds k = 2 to 8, of the Brier score of P(PAS ≥ k). A scheme's categories are divided
    into scores by their training proportions, so that schemes compare. Outcomes that are not scores use one threshold
    per category boundary.

Examples
--------
>>> from sklearn.model_selection import GroupKFold, cross_validate
>>> from skpas import OrdinalPAS, datasets
>>> swallows, scoring = datasets.make_swallows(), {"gain": information_gain, "rps": neg_ranked_probability_score}
>>> model = OrdinalPAS("pas ~ consistency", scheme="depth")
>>> cross_validate(model, swallows, groups=swallows["id"], cv=GroupKFold(5), scoring=scoring)["test_gain"].shape
(5,)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from skpas._data.missing import find_usable_rows
from skpas._design.model_frame import read_weights
from skpas._diagnostics import Diagnostic
from skpas.evaluation.discrimination import make_auc_statistic
from skpas.evaluation.events import ASPIRATION, check_at_least
from skpas.evaluation.predictions import AlignedPredictions
from skpas.exceptions import DataError, PredictionWarning, warn

__all__ = ["information_gain", "neg_ranked_probability_score", "neg_risk_brier", "risk_auc"]


@dataclass(frozen=True, repr=False)
class Scorer:
    """A scikit-learn scorer: ``scorer(fitted, X, y=None, sample_weight=None)``."""

    name: str
    metric: Callable[[AlignedPredictions, np.ndarray], float]
    weight_request: bool | str | None = True

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        predictions = AlignedPredictions(estimator, X, y)
        if not (n_rows := predictions.n_rows):
            raise DataError("X has no rows to score. Check the folds and any row filter.", "empty_data", parameter="X")
        weights = read_weights(sample_weight, n_rows) * find_usable_rows(predictions.row_errors, n_rows, "the score")
        return float(self.metric(predictions, weights[predictions.row_indices] * predictions.counts))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Return a scorer that, with metadata routing on, takes no weights (False) or takes them by another name."""
        return replace(self, weight_request=sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata request for `sample_weight`."""
        request = MetadataRequest(owner=self.name)
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Declare support for `sample_weight` to a multi-metric search when metadata routing is disabled."""
        return True

    def __repr__(self) -> str:
        return self.name


def _compute_mean(values: np.ndarray, weights: np.ndarray, default: float) -> float:
    """Return the weighted mean, or `default` if all weights are zero."""
    return values @ weights / weights.sum() if weights.any() else default


def _score_information_gain(predictions: AlignedPredictions, weights: np.ndarray) -> float:
    return _compute_mean(predictions.compute_gains(predictions.y_true, weights, predictions.class_priors), weights, 0.0)


def _score_ranked_probability(predictions: AlignedPredictions, weights: np.ndarray) -> float:
    risks, events = predictions.compute_all_risks()
    return -_compute_mean(((risks - events) ** 2).mean(axis=1), weights, 1.0)


def _score_brier(at_least: int | str, predictions: AlignedPredictions, weights: np.ndarray) -> float:
    risks, events = predictions.compute_risks(at_least)
    return -_compute_mean((risks - events) ** 2, weights, 1.0)


def _score_auc(at_least: int | str, predictions: AlignedPredictions, weights: np.ndarray) -> float:
    risks, events = predictions.compute_risks(at_least)
    if weights[events].any() and weights[~events].any():
        return make_auc_statistic(risks, events)(weights[None])[0]
    message = f"Only one class is present for at_least={at_least!r}, so the AUC is undefined and scored as 0.5."
    hint = "This biases a mean over folds towards 0.5. Use fewer folds, or skpas.validate, which pools them."
    warn(Diagnostic(message, "undefined_auc", hint, category=PredictionWarning))
    return 0.5


information_gain = Scorer("information_gain", _score_information_gain)
neg_ranked_probability_score = Scorer("neg_ranked_probability_score", _score_ranked_probability)


def risk_auc(at_least: int | str = ASPIRATION) -> Scorer:
    """Return a scorer of the area under the ROC curve of P(PAS ≥ `at_least`).

    A fold with only one class has no AUC: it scores 0.5 for every candidate, with a warning.

    Parameters
    ----------
    at_least : int or str
        A score, or a category's label.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> round(risk_auc("C")(OrdinalPAS("category ~ group").fit(swallows), swallows), 3)
    0.565
    """
    check_at_least(at_least)
    return Scorer(f"risk_auc(at_least={at_least!r})", partial(_score_auc, at_least))


def neg_risk_brier(at_least: int | str = ASPIRATION) -> Scorer:
    """Return a scorer of minus the mean squared error of P(PAS ≥ `at_least`).

    Parameters
    ----------
    at_least : int or str
        A score, or a category's label.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> round(neg_risk_brier("C")(OrdinalPAS("category ~ 1").fit(swallows), swallows), 4)
    -0.1444
    """
    check_at_least(at_least)
    return Scorer(f"neg_risk_brier(at_least={at_least!r})", partial(_score_brier, at_least))
