"""The p-value methods and the result table that all rank tests use."""

from dataclasses import dataclass
from functools import partial
from math import isnan, nan, sqrt
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skpas._utils.column_names import ESTIMATE_COLUMNS
from skpas._utils.validation import check_choice, check_confidence_level, check_integer
from skpas.descriptive.effect_intervals import Effect
from skpas.descriptive.permutation import EnumerationLimitError, NullDistribution, OperationCounter
from skpas.descriptive.rank_samples import RankSamples
from skpas.exceptions import SkpasError
from skpas.table import Table, format_interval, format_number, format_p

_MAX_OPERATIONS = {"auto": 3_000_000, "exact": 40_000_000}


class Statistic(NamedTuple):
    heading: str
    value: float
    df: float = nan


class PValue(NamedTuple):
    value: float
    method: str
    note: str


@dataclass(frozen=True)
class RankTestOptions:
    """The validated parameters of a rank test that determine how its p-value and interval are computed."""

    method: str
    n_resamples: int
    random_state: Any
    level: float

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "exact", "permutation", "asymptotic"))
        check_integer("n_resamples", self.n_resamples, 99, 10**7)
        check_confidence_level(self.level)

    def compute_p_value(
        self,
        null: NullDistribution,
        sums: Any,
        is_small: bool,
        asymptotic: tuple[float, str],
        sizes: Any = 1.0,
        unit: str = "permutations",
        batch_size: int = 10_000,
    ) -> PValue:
        """Return the probability under `null` that Σ sums² / sizes is at least its observed value.

        `asymptotic` is the large-sample p-value and its approximation's name; "auto" selects it unless `is_small`.
        `unit` names the arrangements of `null` in the note, of which `batch_size` are sampled at a time.
        """
        if self.method == "asymptotic" or (self.method == "auto" and not is_small):
            caveat = " These data are too few or too heavily tied for it to be accurate." if is_small else ""
            return PValue(float(asymptotic[0]), "asymptotic", f"The p-value is from {asymptotic[1]}.{caveat}")
        # The absolute tolerance is for observed sums that are 0 but for rounding error.
        threshold = max(sqrt(np.sum(np.square(sums) / sizes)) * (1 - 1e-12) - 1e-10, 0) ** 2
        event = "rank sums at least as far from their expected values as those observed"

        def is_extreme(states: np.ndarray) -> np.ndarray:
            return (np.square(states) / sizes).sum(axis=1) >= threshold

        if self.method in _MAX_OPERATIONS:
            try:
                states, probabilities = null.enumerate_sums(OperationCounter(_MAX_OPERATIONS[self.method]))
            except EnumerationLimitError:
                if self.method == "exact":
                    message = 'These data have too many arrangements for method="exact". Use "permutation" or "auto".'
                    raise SkpasError(message, "enumeration_limit", parameter="method") from None
            else:
                p_value = min(float(probabilities[is_extreme(states)].sum() / probabilities.sum()), 1.0)
                note = f"The p-value is exact, given the ties: the share of all {unit} with {event}."
                return PValue(p_value, "exact", note)
        rng, count = np.random.default_rng(self.random_state), self.n_resamples
        batch_sizes = (min(batch_size, count - offset) for offset in range(0, count, batch_size))
        p_value = (1 + sum(int(is_extreme(null.sample_sums(rng, size)).sum()) for size in batch_sizes)) / (1 + count)
        seed = f"seed {self.random_state}; " if isinstance(self.random_state, Integral) else ""
        note = (
            f"The p-value is the share of {count:,} random {unit}, and the data themselves, with {event} "
            f"({seed}Monte Carlo standard error {sqrt(p_value * (1 - p_value) / count):.4f})."
        )
        return PValue(p_value, "permutation", note)


def build_rank_table(
    test: str, subject: str, samples: RankSamples, effect: Effect, statistic: Statistic, p_value: PValue, note: str
) -> Table:
    """Return a one-row table. `note` defines the effect size and the statistic."""
    # With repeated swallows, the statistic does not have its usual degrees of freedom.
    df = statistic.df if samples.clustered is None else nan
    numbers = (effect.estimate, effect.std_error, statistic.value, df, p_value.value, effect.lower, effect.upper)
    estimates = dict(zip(ESTIMATE_COLUMNS, map(float, numbers), strict=True))
    row = {"test": test, **estimates, "method": p_value.method, "n": samples.size}
    return Table(
        {name: [value] for name, value in row.items()},
        title=f"{test} test of {subject}",
        facts=samples.facts,
        notes=[note, p_value.note, *samples.notes],
        display=partial(_build_display, effect, statistic, df, p_value.value),
        metadata={"level": effect.level},
    )


def _build_display(effect: Effect, statistic: Statistic, df: float, p_value: float) -> dict[str, list[str]]:
    interval = format_interval(effect.estimate, effect.lower, effect.upper)
    cells = {f"{effect.heading} ({100 * effect.level:g}% CI)": interval}
    if not isnan(statistic.value):
        # U and V are multiples of 0.5 and have no degrees of freedom.
        cells[statistic.heading] = format_number(statistic.value, 1 if isnan(statistic.df) else 2)
    if not isnan(df):
        cells["df"] = format_number(df, 0)
    return {heading: [cell] for heading, cell in (cells | {"p": format_p(p_value)}).items()}
