"""Refits of a model to bootstrap resamples of its participants, for the correction of optimism."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from skpas._data.frames import Frame
from skpas._data.identifiers import encode_participants, is_nested, is_participant_name
from skpas._diagnostics import Diagnostic, to_diagnostic
from skpas.evaluation import bootstrap
from skpas.evaluation.arguments import spawn_generator
from skpas.evaluation.cross_validation import FoldPredictions, fit_on_rows, predict_rows
from skpas.evaluation.discrimination import make_auc_statistic
from skpas.evaluation.introspection import find_participant_columns
from skpas.evaluation.risk_sample import Refits, RiskSample
from skpas.evaluation.validation_data import CrossValidationData
from skpas.evaluation.weighted_refit import refit_with_weights
from skpas.exceptions import DataError, FitError

DEFAULT_REFITS = 200
MAX_REFIT_PREDICTIONS = 20_000_000
MAX_FAILED_FRACTION = 0.5
MAX_OUT_OF_BAG_GAP = 0.1
"""The largest excess of the corrected AUC over the out-of-bag AUC that is accepted."""


def draw_counts(cluster_codes: np.ndarray, n_refits: int, seed: int) -> np.ndarray:
    """Return the number of times that each cluster is drawn for each refit, ``(n_refits, n_clusters)``."""
    if (n_predictions := n_refits * len(cluster_codes)) > MAX_REFIT_PREDICTIONS:
        message = (
            f'cv="bootstrap" would keep {n_predictions:,} predictions, and the limit is {MAX_REFIT_PREDICTIONS:,}.'
        )
        raise DataError(message, "size_limit", "Lower resamples, or use cv=5.", parameter="resamples")
    n_clusters, rng = cluster_codes.max() + 1, spawn_generator(seed, 2)
    samples = (rng.integers(n_clusters, size=n_clusters) for _ in range(n_refits))
    return np.array([np.bincount(sample, minlength=n_clusters) for sample in samples], dtype=np.int16)


class BootstrapRefitter:
    """Fits a model to a resample, and predicts the original rows.

    Attributes
    ----------
    apparent : FoldPredictions
        Those of the fit to the original rows.
    """

    def __init__(self, model: BaseEstimator, data: CrossValidationData, seed: int, at_least: int | str) -> None:
        self.model, self.data, self.seed, self.at_least = model, data, seed, at_least
        self.all_rows = np.arange(len(data.X))
        self.fitted = fit_on_rows(model, data, self.all_rows, seed)
        self.apparent = predict_rows(self.fitted, data, self.all_rows, self.all_rows, at_least)
        self.identifier = _find_identifier(model, data)

    def refit_together(self, counts: np.ndarray) -> dict[int, FoldPredictions]:
        """Return the predictions for those rows of the result of `draw_counts` that need no call of ``fit``."""
        return refit_with_weights(self.fitted, self.data, self.apparent, self.at_least, counts)

    def refit_resample(self, cluster_counts: np.ndarray) -> FoldPredictions | Diagnostic:
        """Return the predictions, or the diagnostic of the error if the resample cannot be fitted."""
        rows = self.all_rows.repeat(cluster_counts[self.data.cluster_codes])
        try:
            fitted = fit_on_rows(self.model, self.data, rows, self.seed, self._build_features(rows))
            return predict_rows(fitted, self.data, rows, self.all_rows, self.at_least)
        except ValueError as error:  # The base class of SkpasError, and scikit-learn's error for unusable data.
            return to_diagnostic(error)

    def _build_features(self, rows: np.ndarray) -> pd.DataFrame:
        """Return the sorted `rows` of X, with a separate identifier for each copy of a participant."""
        X = self.data.X.take(rows)
        if self.identifier is None:
            return X
        codes, labels = encode_participants(Frame(X), self.identifier)
        copy_indices = np.arange(len(rows)) - np.searchsorted(rows, rows)
        identifiers = codes + len(labels) * copy_indices
        return X.assign(
            **{self.identifier: np.where(codes < 0, np.nan, identifiers) if codes.min() < 0 else identifiers}
        )


def _find_identifier(model: BaseEstimator, data: CrossValidationData) -> str | None:
    """Return the column in which the model reads participants; None if its groups span several resampled clusters."""
    frame, columns = Frame(data.X), find_participant_columns(model)
    if not columns or not all(name in frame for name in columns):
        return None
    if not is_nested(encode_participants(frame, columns)[0], data.cluster_codes):
        return None
    return max(columns[::-1], key=is_participant_name)


def collect_refits(
    results: Sequence[Sequence[FoldPredictions | Diagnostic]], counts: np.ndarray, cluster_codes: np.ndarray
) -> tuple[list[Refits], list[str]]:
    """Return each model's refits, for the resamples that all models could fit, and a note on the other resamples.

    `results` has a row for each resample, and an item for each model.
    """
    failures = {index: item for index, row in enumerate(results) for item in row if isinstance(item, Diagnostic)}
    notes: list[str] = []
    if failures:
        code = Counter(failure.code for failure in failures.values()).most_common(1)[0][0]
        example = next(failure for failure in failures.values() if failure.code == code)
        message = f"{len(failures)} of {len(results)} resamples cannot be fitted"
        if len(failures) > MAX_FAILED_FRACTION * len(results):
            message = f"{message}, for example: {example.message}"
            raise FitError(example.with_changes(message=message, code="failed_resamples", n_failed=len(failures)))
        message = f"{message} and are left out, for example: {example.message}"
        notes.append(Diagnostic(message, "failed_resamples", severity="warning", n_failed=len(failures)))
    indices = [index for index in range(len(results)) if index not in failures]
    row_counts, refits = counts[indices][:, cluster_codes], []
    for predictions in zip(*(results[index] for index in indices), strict=True):
        is_predicted = np.ones(row_counts.shape, dtype=bool)
        for index, prediction in enumerate(predictions):
            for error in prediction.row_errors:
                is_predicted[index, error.row_mask] = False
        risks, gains = (np.array([getattr(item, name) for item in predictions]) for name in ("risks", "gains"))
        refits.append(Refits(risks, gains, row_counts, is_predicted))
    return refits, notes


@np.errstate(all="ignore")
def check_out_of_bag_auc(sample: RiskSample) -> float:
    """Return the mean AUC of the refits in the rows that they lack, and raise if the corrected AUC is far above it.

    About 63% of the original rows are in each resample, so the optimism of a model that memorizes rows is too small.
    """
    assert sample.refits is not None
    risks, _, counts, is_predicted = sample.refits
    blocks = []
    for batch in bootstrap.generate_batches(*risks.shape):
        compute_auc, mask = make_auc_statistic(risks[batch], sample.events), is_predicted[batch].astype(float)
        blocks.append([compute_auc(counts[batch] * mask) - compute_auc(mask), compute_auc((counts[batch] == 0) * mask)])
    values = np.concatenate(blocks, axis=1)
    optimism, out_of_bag = np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)
    corrected = make_auc_statistic(sample.risks, sample.events)(np.ones((1, len(sample.events))))[0] - optimism
    if corrected - out_of_bag > MAX_OUT_OF_BAG_GAP:
        message = (
            f"The model fits its training rows too closely for the bootstrap: the corrected AUC would be "
            f"{corrected:.2f}, but it is {out_of_bag:.2f} in the rows that each resample lacks."
        )
        raise FitError(message, "overfitted_bootstrap", "Cross-validate it, with cv=5.", parameter="cv")
    return float(out_of_bag)
