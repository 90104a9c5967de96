"""Monte Carlo estimation of the power of a trial."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from skpas._utils.validation import check_integer, check_parameter, check_proportion
from skpas.evaluation.arguments import parse_schemes, resolve_seed
from skpas.evaluation.power_simulation import (
    MAX_FITS,
    MAX_TRIAL_ROWS,
    Scenario,
    SimulationPlan,
    build_power_table,
    get_baseline_scheme,
    parse_analyses,
    parse_odds_ratios,
    to_value_list,
)
from skpas.evaluation.simulation import build_trial_design, check_trial_size
from skpas.evaluation.trial_analysis import MIXED, WORST_SCORE
from skpas.exceptions import SkpasError
from skpas.table import Table

MAX_ROWS_FITTED = 10**9


def power(
    baseline: Any,
    odds_ratio: float | Sequence[float],
    participants: int | Sequence[int],
    swallows: int = 6,
    sd: float = 1.5,
    schemes: Any = "full",
    *,
    design: str = "parallel",
    allocation: float = 1,
    dropout: float = 0,
    change_sd: float = 0,
    analyses: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    trials: int = 1000,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Table:
    """Estimate the power of a trial like `simulate_trial`'s, for each odds ratio, sample size, scheme and analysis.

    Every scheme and analysis sees the same simulated trials. Each is tested as `OrdinalPAS` does by default, which
    for two categories is logistic regression.

    Parameters
    ----------
    baseline, swallows, sd, design, allocation, dropout, change_sd
        As for `simulate_trial`. A trial can have up to a million rows.
    odds_ratio : float or list of float
        The conditional odds ratio of a worse score, treated against control.
    participants : int or list of int
        The total enrolled in both arms.
    schemes : scheme or list of schemes
    analyses : str or list of str, optional
        "every swallow" fits ``(1 | id)``; "every swallow, clustered" uses ``cluster="id"``; "worst score" keeps one
        row for each visit. The default is the first and the last, or with one swallow a visit just the first.
    alpha : float
        The two-sided level of the test.
    trials : int
        The number of trials for each row. A call can make up to 1,000,000 fits.
    n_jobs : int, optional
        As in joblib. The result does not depend on it.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    Table
        `participants`, `scheme`, `analysis`, `odds_ratio`; the power as `estimate`, with its Monte Carlo `std_error`,
        `conf_low` and `conf_high`; `n_trials`; `n_failed`, which gave no test and count as not significant; and
        `n_firth`.

    Examples
    --------
    >>> table = power({1: 50, 3: 30, 8: 20}, 0.3, [20, 40], trials=10, analyses="every swallow", random_state=0)
    >>> table.to_frame()[["participants", "n_trials"]].to_numpy().tolist()
    [[20, 10], [40, 10]]
    """
    schemes = parse_schemes(schemes)
    baseline_scheme = get_baseline_scheme(schemes)
    trial_design = build_trial_design(baseline, swallows, sd, baseline_scheme, design, allocation, dropout, change_sd)
    rows_per_participant = trial_design.swallows * trial_design.n_visits
    sizes = _parse_sample_sizes(participants, rows_per_participant)
    alpha, trials = check_proportion("alpha", alpha, 0.05), check_integer("trials", trials, 1, MAX_FITS)
    default_analyses = [MIXED, WORST_SCORE] if swallows > 1 else [MIXED]
    analyses = default_analyses if analyses is None else parse_analyses(analyses)
    odds_ratios = parse_odds_ratios(odds_ratio)
    fits_per_size = trials * len(odds_ratios) * len(schemes) * len(analyses)
    n_fits, n_rows = len(sizes) * fits_per_size, sum(sizes) * rows_per_participant * fits_per_size
    if n_fits > MAX_FITS or n_rows > MAX_ROWS_FITTED:
        message = (
            f"This needs {n_fits:,} fits to {n_rows:,} rows, and the limits are {MAX_FITS:,} and {MAX_ROWS_FITTED:,}."
        )
        raise SkpasError(message, "size_limit", "Reduce trials, participants, odds_ratio or schemes.")

    plan = SimulationPlan(trial_design, schemes, resolve_seed(random_state), n_jobs)
    grid = product(odds_ratios, sizes, schemes, analyses)
    scenarios = [Scenario(size, scheme, analysis, ratio) for ratio, size, scheme, analysis in grid]
    return build_power_table(plan, plan.run_scenarios(scenarios, trials), alpha, "Power by simulation")


def _parse_sample_sizes(participants: Any, rows_per_participant: int) -> list[int]:
    items = to_value_list("participants", participants)
    sizes = list(dict.fromkeys(check_trial_size(size, rows_per_participant, MAX_TRIAL_ROWS)[0] for size in items))
    check_parameter("participants", participants, min(sizes) >= 4, "4 or more, or a list of such integers")
    return sizes
