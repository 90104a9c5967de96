"""Standard errors and bootstrap intervals for measures of agreement, which are functions of sums over the items."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from skpas._data.participants import Participants
from skpas._utils.column_names import ESTIMATE_COLUMNS
from skpas._utils.validation import check_confidence_level, check_integer
from skpas.table import format_interval, format_percent

_BATCH_ELEMENTS = 2_000_000
_RELATIVE_STEP = 1e-6
_PRIOR_WEIGHT = 1.5  # With a weight of 1, the coverage of a low ICC falls below 92% at 40 items.

MeasureFunction = Callable[[np.ndarray], np.ndarray]
"""Maps sums of statistics, ``(samples, statistics)``, to measures, ``(samples, measures)``."""


class UnitStatistics(NamedTuple):
    """The statistics of the independent units, which are participants or else items.

    Attributes
    ----------
    values : ndarray of shape (n_patterns, n_statistics)
        The distinct rows of statistics, in an order that does not depend on that of the data.
    counts : ndarray of shape (n_patterns,)
        The number of units with each row.
    discordant_item, concordant_item : ndarray of shape (n_statistics,)
        The expected statistics of an item whose ratings are uniform on the scale, and are different or identical.
    """

    values: np.ndarray
    counts: np.ndarray
    discordant_item: np.ndarray
    concordant_item: np.ndarray


@dataclass(frozen=True)
class BootstrapOptions:
    """The validated parameters of the intervals."""

    level: float
    n_resamples: int
    random_state: Any

    def __post_init__(self) -> None:
        check_confidence_level(self.level)
        check_integer("n_resamples", self.n_resamples, 99, 10**6)

    def describe_method(self, participants: Participants | None) -> str:
        units = "items, which are assumed to be independent" if participants is None else "participants"
        return f"Bayesian bootstrap intervals, from {self.n_resamples:,} resamples of {units}"


def estimate_measures(
    compute_measures: MeasureFunction, units: UnitStatistics, options: BootstrapOptions
) -> dict[str, np.ndarray]:
    """Return the standard columns of a table: estimates, delta-method standard errors and confidence limits.

    Each resample gives the units flat Dirichlet weights. It includes `discordant_item` for the lower limit and
    `concordant_item` for the upper, which allows for disagreements that the sample lacks. With a prior weight of 1,
    that would give the Clopper-Pearson interval of a proportion. For G units, the quantiles are at
    Φ(± t √(G / (G − 1))), where t is the critical value on G − 1 degrees of freedom.
    """
    total = units.counts @ units.values
    with np.errstate(divide="ignore", invalid="ignore"):
        estimates = compute_measures(total[None])[0]
        std_errors = _compute_standard_errors(compute_measures, units, total)
        lower, upper = _compute_limits(compute_measures, units, options)
    return {name: np.full(len(estimates), np.nan) for name in ESTIMATE_COLUMNS} | {
        "estimate": estimates,
        "std_error": std_errors,
        "conf_low": np.minimum(lower, estimates),
        "conf_high": np.maximum(upper, estimates),
    }


def build_measure_display(labels: list[str], columns: dict[str, np.ndarray], level: float) -> dict[str, list[str]]:
    """Return the display of measures, the first of which is a proportion."""
    first, *others = zip(*(columns[name].tolist() for name in ("estimate", "conf_low", "conf_high")), strict=True)
    cells = [format_interval(first[0], first[1], first[2], format_percent), *(format_interval(*row) for row in others)]
    return {"Measure": labels, f"Estimate ({100 * level:g}% CI)": cells}


def _compute_standard_errors(compute_measures: MeasureFunction, units: UnitStatistics, total: np.ndarray) -> np.ndarray:
    """Return the root sum of squares of the units' influences, by central differences; NaN where they are all 0."""
    unit_count = units.counts.sum()
    step = _RELATIVE_STEP * unit_count
    batches = np.array_split(units.values - total / unit_count, 1 + units.values.size // _BATCH_ELEMENTS)
    changes = [compute_measures(total + step * batch) - compute_measures(total - step * batch) for batch in batches]
    std_errors = np.sqrt(units.counts @ np.concatenate(changes) ** 2) / (2 * step)
    return np.where(std_errors > 1e-8, std_errors, np.nan)


def _compute_limits(compute_measures: MeasureFunction, units: UnitStatistics, options: BootstrapOptions) -> np.ndarray:
    rng, unit_count = np.random.default_rng(options.random_state), units.counts.sum()
    if unit_count < 2:
        return np.full(2, np.nan)
    batch_size, lower_draws, upper_draws = max(_BATCH_ELEMENTS // max(units.values.shape), 1), [], []
    for offset in range(0, options.n_resamples, batch_size):
        size = min(batch_size, options.n_resamples - offset)
        weights = rng.standard_gamma(np.append(units.counts, _PRIOR_WEIGHT), (size, len(units.counts) + 1))
        weights *= unit_count / weights.sum(axis=1, keepdims=True)
        sums = weights[:, :-1] @ units.values
        lower_draws.append(compute_measures(sums + weights[:, -1:] * units.discordant_item))
        upper_draws.append(compute_measures(sums + weights[:, -1:] * units.concordant_item))
    tail = ndtr(np.sqrt(unit_count / (unit_count - 1)) * stdtrit(unit_count - 1, (1 - options.level) / 2))
    lower = np.quantile(np.concatenate(lower_draws), tail, axis=0)
    return np.array([lower, np.quantile(np.concatenate(upper_draws), 1 - tail, axis=0)])
