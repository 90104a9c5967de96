"""The risks that a validation evaluates, and the bootstrap estimates of their statistics."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from skpas.evaluation import bootstrap, calibration
from skpas.evaluation.arguments import spawn_generator
from skpas.evaluation.bootstrap import Statistic, make_mean_statistic
from skpas.evaluation.discrimination import make_auc_statistic

StatisticFactory = Callable[[np.ndarray, np.ndarray, np.ndarray], Statistic]
"""Builds a statistic with a column for each value from risks, events and information gains."""

METRICS = ["AUC", "Brier", "calibration intercept", "calibration slope", "information gain", "observed/expected"]
THRESHOLD_METRICS = ["sensitivity", "specificity", "PPV", "NPV", "net benefit"]


class Refits(NamedTuple):
    """Predictions for all rows from the fits to bootstrap resamples. Each array has shape ``(n_refits, n_rows)``.

    `counts` is the number of times that a row is in the resample. `is_predicted` is False where a refit lacks a level.
    """

    risks: np.ndarray
    gains: np.ndarray
    counts: np.ndarray
    is_predicted: np.ndarray

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(values.take(rows, axis=1) for values in self))


class Replicates(NamedTuple):
    """`values`, ``(1 + n_resamples, n_values)``, has the estimates and then their replicates, each less `optimism`."""

    values: np.ndarray
    apparent: np.ndarray
    optimism: np.ndarray
    n_undefined_refits: np.ndarray


class RiskSample(NamedTuple):
    """One model's predictions, ``(n_rows,)``. If there are `refits`, they are the apparent ones of its full fit."""

    risks: np.ndarray
    events: np.ndarray
    gains: np.ndarray
    clusters: np.ndarray
    refits: Refits | None = None

    def select_rows(self, rows: np.ndarray) -> Self:
        refits = None if self.refits is None else self.refits.select_rows(rows)
        return type(self)(self.risks[rows], self.events[rows], self.gains[rows], self.clusters[rows], refits)

    @np.errstate(all="ignore")
    def draw_replicates(self, factory: StatisticFactory, n_resamples: int, seed: int) -> Replicates:
        """Resample the clusters with the risks held fixed. The resamples depend on `seed` and the clusters only."""
        statistic, rng = factory(self.risks, self.events, self.gains), spawn_generator(seed, 1)
        apparent = bootstrap.draw_replicates(statistic, self.clusters, n_resamples, rng)
        optimism, n_undefined = (
            np.broadcast_to(values, apparent[0].shape) for values in self._compute_optimism(factory)
        )
        return Replicates(apparent - optimism, apparent[0], optimism, n_undefined)

    def _compute_optimism(self, factory: StatisticFactory) -> tuple[np.ndarray, np.ndarray]:
        """Return the optimism of each value, and the number of refits in which it is not finite.

        Optimism is the mean over refits of the value in the refit's own resample minus its value in the original rows.
        Without refits it is 0.
        """
        if self.refits is None:
            return np.zeros(1), np.zeros(1, dtype=int)
        risks, gains, counts, is_predicted = self.refits
        blocks = []
        for batch in bootstrap.generate_batches(*risks.shape):
            statistic, mask = factory(risks[batch], self.events, gains[batch]), is_predicted[batch].astype(float)
            blocks.append(statistic(counts[batch] * mask) - statistic(mask))
        is_finite = np.isfinite(differences := np.concatenate(blocks))
        return differences.sum(axis=0, where=is_finite) / is_finite.sum(axis=0), (~is_finite).sum(axis=0)


def make_metrics_statistic(
    threshold: float | None, risks: np.ndarray, events: np.ndarray, gains: np.ndarray
) -> Statistic:
    """Return `METRICS` and, with a `threshold`, `THRESHOLD_METRICS`."""
    statistics: list[Statistic] = [
        make_auc_statistic(risks, events),
        make_mean_statistic((risks - events) ** 2),
        partial(calibration.compute_calibration_intercept, risks, events),
        partial(calibration.compute_calibration_slope, risks, events),
        make_mean_statistic(gains),
        lambda weights: (weights @ events) / np.vecdot(weights, risks),
    ]
    if threshold is not None:
        is_positive = risks >= threshold
        statistics += [
            make_mean_statistic(is_positive, events),
            make_mean_statistic(~is_positive, ~events),
            make_mean_statistic(events, is_positive),
            make_mean_statistic(~events, ~is_positive),
            make_net_benefit_statistic(np.array([threshold]), risks, events, gains),
        ]
    return bootstrap.stack_statistics(statistics)


def make_net_benefit_statistic(
    thresholds: np.ndarray, risks: np.ndarray, events: np.ndarray, gains: np.ndarray | None = None
) -> Statistic:
    """Return (true positives - false positives · t / (1 - t)) / n for each threshold t. A risk ≥ t is positive."""
    order, n_bins = thresholds.argsort(), len(thresholds) + 1
    cells = 2 * np.searchsorted(thresholds[order], risks, side="right") + events
    odds = thresholds / np.where(thresholds < 1, 1 - thresholds, np.nan)

    def compute_net_benefit(weights: np.ndarray) -> np.ndarray:
        indices = cells + 2 * n_bins * np.arange(len(weights))[:, None]
        totals = np.bincount(indices.ravel(), weights.ravel(), 2 * n_bins * len(weights)).reshape(-1, n_bins, 2)
        positives = totals[:, ::-1].cumsum(axis=1)[:, -2::-1][:, order.argsort()]
        return (positives[..., 1] - positives[..., 0] * odds) / weights.sum(axis=1, keepdims=True)

    return compute_net_benefit
