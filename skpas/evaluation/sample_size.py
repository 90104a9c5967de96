"""The search for the number of participants at which a trial reaches a target power."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

from skpas._utils.validation import check_integer, check_parameter, check_proportion
from skpas.evaluation.arguments import parse_schemes, resolve_seed
from skpas.evaluation.parallel import TaskResult
from skpas.evaluation.power_simulation import (
    MAX_TRIAL_ROWS,
    Scenario,
    SimulationPlan,
    build_power_table,
    count_rejections,
    get_baseline_scheme,
    parse_analyses,
    parse_odds_ratios,
)
from skpas.evaluation.simulation import build_trial_design, check_trial_size
from skpas.evaluation.trial_analysis import MIXED
from skpas.exceptions import SkpasError
from skpas.table import Table

MIN_PARTICIPANTS, MAX_PARTICIPANTS = 4, 5000
MAX_TRIALS = 100_000
_INITIAL_PARTICIPANTS = 40
_PILOT_TRIALS = 100
_MAX_PILOT_ROUNDS = 6
_MAX_SIZE_RATIO = 4
_SIZE_TOLERANCE = 0.03  # The Monte Carlo error of 1,000 trials at 80% power, as a proportion of the sample size.


def find_sample_size(
    baseline: Any,
    odds_ratio: float | Sequence[float],
    target: float = 0.8,
    swallows: int = 6,
    sd: float = 1.5,
    schemes: Any = "full",
    *,
    design: str = "parallel",
    allocation: float = 1,
    dropout: float = 0,
    change_sd: float = 0,
    analyses: str | Sequence[str] = MIXED,
    alpha: float = 0.05,
    trials: int = 1000,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Table:
    """Find how many participants to enrol so that the simulated power reaches `target`.

    The answer is an even number up to 5,000, and is within about 3% of the smallest that reaches `target`, apart from
    Monte Carlo error. With the same `random_state`, `power` gives the same power for it.

    Parameters
    ----------
    target : float
        The required power, above `alpha`.
    baseline, odds_ratio, swallows, sd, schemes, design, allocation, dropout, change_sd, analyses, alpha, trials
        As for `power`. Each odds ratio, scheme and analysis has its own search and row.
    n_jobs : int, optional
        As in joblib. The result does not depend on it.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    Table
        The columns of `power`: `participants` is the total to enrol, and `estimate` is the power there.

    Examples
    --------
    >>> table = find_sample_size({1: 50, 3: 30, 8: 20}, 0.4, swallows=1, sd=0, trials=100, random_state=0)
    >>> table.to_frame()["estimate"].item() >= 0.8
    True
    """
    schemes = parse_schemes(schemes)
    baseline_scheme = get_baseline_scheme(schemes)
    trial_design = build_trial_design(baseline, swallows, sd, baseline_scheme, design, allocation, dropout, change_sd)
    check_trial_size(_INITIAL_PARTICIPANTS, trial_design.swallows * trial_design.n_visits, MAX_TRIAL_ROWS)
    alpha, trials = check_proportion("alpha", alpha, 0.05), check_integer("trials", trials, 1, MAX_TRIALS)
    check_parameter("target", target, check_proportion("target", target, 0.8) > alpha, f"above alpha={alpha:g}")
    odds_ratios = parse_odds_ratios(odds_ratio)
    check_parameter("odds_ratio", odds_ratio, 1 not in odds_ratios, "different from 1, which no sample size detects")

    plan = SimulationPlan(trial_design, schemes, resolve_seed(random_state), n_jobs)
    results = dict(
        _search_sample_size(plan, Scenario(_INITIAL_PARTICIPANTS, scheme, analysis, ratio), target, alpha, trials)
        for ratio, scheme, analysis in product(odds_ratios, schemes, parse_analyses(analyses))
    )
    return build_power_table(plan, results, alpha, f"Sample size for {100 * target:g}% power")


def _search_sample_size(
    plan: SimulationPlan, scenario: Scenario, target: float, alpha: float, n_trials: int
) -> tuple[Scenario, list[TaskResult]]:
    """Locate the sample size with short pilot runs, and then bracket it with runs of `n_trials`."""
    max_size = min(MAX_PARTICIPANTS, MAX_TRIAL_ROWS // (plan.design.swallows * plan.design.n_visits)) // 2 * 2

    def simulate_size(size: int, trial_count: int) -> tuple[list[TaskResult], bool, int]:
        """Return the results, whether they reach `target`, and the size that they predict."""
        (results,) = plan.run_scenarios([scenario._replace(participants=size)], trial_count).values()
        rate = count_rejections(results, alpha) / trial_count
        if rate < target and size == max_size:
            message = (
                f"With odds_ratio={scenario.odds_ratio:g}, {max_size:,} participants give a power of {rate:.0%}, "
                f"which is below target={target:g}, and the search stops at that size."
            )
            hint = "Use more swallows or a finer scheme, or call power for a larger trial."
            raise SkpasError(message, "size_limit", hint, parameter="target")
        return results, rate >= target, min(_extrapolate_size(size, results, target, alpha), max_size)

    size = scenario.participants
    for _ in range(_MAX_PILOT_ROUNDS):
        previous_size, size = size, simulate_size(size, min(_PILOT_TRIALS, n_trials))[2]
        if abs(math.log(size / previous_size)) < 0.25:
            break
    insufficient_size, sufficient_size, sufficient_results = MIN_PARTICIPANTS - 2, max_size + 2, []
    while True:
        results, is_sufficient, predicted_size = simulate_size(size, n_trials)
        if is_sufficient:
            sufficient_size, sufficient_results = size, results
        else:
            insufficient_size = size
        step = 2 * math.ceil(_SIZE_TOLERANCE * size / 2)
        if sufficient_results and sufficient_size - max(insufficient_size, predicted_size - 2) <= step:
            return scenario._replace(participants=sufficient_size), sufficient_results
        size = min(max(predicted_size, insufficient_size + step), sufficient_size - 2)


def _extrapolate_size(size: int, results: list[TaskResult], target: float, alpha: float) -> int:
    """Return the even sample size that is predicted to reach `target`.

    The test statistic z is about N(δ√n, 1), and a trial reaches `target` when the ``1 - target`` quantile of z, which
    is δ√n - Φ⁻¹(target), equals the critical value. A failed analysis counts as z = 0.
    """
    p_values = np.nan_to_num([result.value.p_value for result in results], nan=1.0).clip(1e-300)
    noncentrality = np.quantile(-ndtri(p_values / 2), 1 - target) + ndtri(target)
    ratio = ((ndtri(1 - alpha / 2) + ndtri(target)) / max(noncentrality, 0.1)) ** 2
    return max(2 * math.ceil(size * np.clip(ratio, 1 / _MAX_SIZE_RATIO, _MAX_SIZE_RATIO) / 2), MIN_PARTICIPANTS)
