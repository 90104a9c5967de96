"""Discrimination metrics as functions of row weights, so that many bootstrap resamples are evaluated at once."""

import numpy as np

from skpas.evaluation.bootstrap import Statistic


def make_auc_statistic(risks: np.ndarray, events: np.ndarray) -> Statistic:
    """Return the AUC, P(event's risk > non-event's risk) + ½ P(tie). Risks equal up to rounding error are tied.

    `risks` has shape ``(n_rows,)`` or that of the weights.
    """
    risks = np.atleast_2d(risks)
    order = risks.argsort(axis=1)
    sorted_risks, is_event = _gather_columns(risks, order), events[order]
    is_tie_start = np.diff(sorted_risks, prepend=-1) > 1e-13 * np.minimum(sorted_risks, 1 - sorted_risks)
    positions, n_rows = np.arange(len(events)), len(events)
    # Each row's tie group spans the sorted positions from `starts` up to `stops`.
    starts = np.maximum.accumulate(np.where(is_tie_start, positions, 0), axis=1)
    next_starts = np.where(np.roll(is_tie_start, -1, axis=1), positions + 1, n_rows)
    stops = np.minimum.accumulate(next_starts[:, ::-1], axis=1)[:, ::-1]

    def compute_auc(weights: np.ndarray) -> np.ndarray:
        weights = _gather_columns(weights, order)
        positives, negative_totals = weights * is_event, np.zeros((len(weights), n_rows + 1))
        np.cumsum(weights - positives, axis=1, out=negative_totals[:, 1:])
        doubled_ranks = _gather_columns(negative_totals, starts) + _gather_columns(negative_totals, stops)
        return np.vecdot(positives, doubled_ranks) / (2 * positives.sum(axis=1) * negative_totals[:, -1])

    return compute_auc


def _gather_columns(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Index each row of `values` by the same row of `indices`, or by its only row."""
    offsets = values.shape[1] * np.arange(len(values))[:, None]
    return values.take(indices[0], axis=1) if len(indices) == 1 else values.take(indices + offsets)
