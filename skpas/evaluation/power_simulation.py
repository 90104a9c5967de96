"""The simulated trials behind `power` and `find_sample_size`, and the table of their rejection rates."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._diagnostics import Diagnostic
from skpas._utils.validation import check_parameter
from skpas.evaluation.arguments import spawn_generator
from skpas.evaluation.parallel import TaskResult, reemit_warnings, run_tasks
from skpas.evaluation.simulation import PREDICTORS, TrialDesign, to_log_odds_ratio
from skpas.evaluation.trial_analysis import ANALYSES, CLUSTERED, TrialResult, analyze_trial
from skpas.exceptions import warn
from skpas.scale import Scheme
from skpas.table import Table, format_interval, format_percent

MAX_TRIAL_ROWS = 1_000_000
MAX_FITS = 1_000_000

_TESTED_EFFECTS = {
    "parallel": "treated against control",
    "pre-post": "the difference between the groups' changes (group × time)",
    "crossover": "treated against control, adjusted for the period",
}


class Scenario(NamedTuple):
    """One row of a table of power."""

    participants: int
    scheme: str
    analysis: str
    odds_ratio: float


class SimulationPlan(NamedTuple):
    """What all the scenarios of one call share."""

    design: TrialDesign
    schemes: dict[str, Scheme]
    seed: int
    n_jobs: int | None

    def run_trial(self, task: tuple[Scenario, int]) -> TrialResult:
        """Simulate and analyze one trial. Its random numbers depend only on the seed, its size and its index."""
        scenario, trial_index = task
        rng = spawn_generator(self.seed, scenario.participants, trial_index)
        trial = self.design.sample_trial(to_log_odds_ratio(scenario.odds_ratio), scenario.participants, rng)
        return analyze_trial(trial, PREDICTORS[self.design.name], self.schemes[scenario.scheme], scenario.analysis)

    def run_scenarios(self, scenarios: list[Scenario], n_trials: int) -> dict[Scenario, list[TaskResult]]:
        """Return the results of `n_trials` trials of each scenario."""
        tasks = [(scenario, trial_index) for scenario in scenarios for trial_index in range(n_trials)]
        results = run_tasks(self.run_trial, tasks, self.n_jobs, "fit", batch_size=50)
        return {scenario: results[k * n_trials : (k + 1) * n_trials] for k, scenario in enumerate(scenarios)}


def to_value_list(name: str, values: Any) -> list[Any]:
    """Return one value, or a collection of values, as a non-empty list."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    check_parameter(name, values, bool(items), "one value, or a list of at least one")
    return items


def get_baseline_scheme(schemes: dict[str, Scheme]) -> Scheme | None:
    """Return the scheme whose categories `baseline` may count: the only one, or None if there are several."""
    return next(iter(schemes.values())) if len(schemes) == 1 else None


def parse_odds_ratios(odds_ratio: Any) -> list[float]:
    odds_ratios = to_value_list("odds_ratio", odds_ratio)
    for value in odds_ratios:
        to_log_odds_ratio(value)
    return list(dict.fromkeys(map(float, odds_ratios)))


def parse_analyses(analyses: Any) -> list[str]:
    names = to_value_list("analyses", analyses)
    is_valid = all(isinstance(name, str) and name in ANALYSES for name in names)
    check_parameter("analyses", analyses, is_valid, f"one or more of {', '.join(map(repr, ANALYSES))}")
    return list(dict.fromkeys(names))


def count_rejections(results: list[TaskResult], alpha: float) -> int:
    return sum(result.value.p_value < alpha for result in results)


def build_power_table(
    plan: SimulationPlan, results: dict[Scenario, list[TaskResult]], alpha: float, title: str
) -> Table:
    """Tabulate each scenario's rejection rate, and emit the warnings of its fits once for each kind."""
    all_results = [result for scenario_results in results.values() for result in scenario_results]
    reemit_warnings(all_results, "simulated analyses")
    data, design = _tabulate_power(results, alpha), plan.design
    facts = {
        "Design": design.name,
        "Odds ratio": ", ".join(f"{value:g}" for value in data["odds_ratio"].unique()),
        "Swallows each" if design.n_visits == 1 else "Swallows at each visit": str(design.swallows),
        "Participant SD": f"{design.population.sd:g}",
    }
    if design.n_visits > 1:
        facts["SD of change"] = f"{design.change_sd:g}"
    if design.allocation != 1:
        facts["Allocation"] = f"{design.allocation:g} to 1"
    if design.dropout:
        facts["Dropout"] = f"{100 * design.dropout:g}%"
    facts |= {"Simulated trials": f"{data['n_trials'].iloc[0]} for each row", "Seed": str(plan.seed)}
    notes = _build_notes(design, list(data["analysis"].unique()), alpha) + _report_failures(all_results)
    return Table(data, title=title, facts=facts.items(), notes=notes, display=_build_display(data))


def _tabulate_power(results: dict[Scenario, list[TaskResult]], alpha: float) -> pd.DataFrame:
    """Return the rejection rate of each scenario, with its 95% Wilson interval."""
    from statsmodels.stats.proportion import proportion_confint

    n_rejections = np.array([count_rejections(row, alpha) for row in results.values()])
    n_trials = np.array([len(row) for row in results.values()])
    rate, (lower, upper) = n_rejections / n_trials, proportion_confint(n_rejections, n_trials, method="wilson")
    return pd.DataFrame(list(results)).assign(
        estimate=rate,
        std_error=np.sqrt(rate * (1 - rate) / n_trials),
        conf_low=np.clip(lower, 0, rate),
        conf_high=np.clip(upper, rate, 1),
        n_trials=n_trials,
        n_failed=[sum(result.value.failure is not None for result in row) for row in results.values()],
        n_firth=[sum(result.value.firth for result in row) for row in results.values()],
    )


def _build_display(data: pd.DataFrame) -> dict[str, list[str]]:
    intervals = data[["estimate", "conf_low", "conf_high"]].to_numpy().tolist()
    odds_ratios = [f"{value:g}" for value in data["odds_ratio"]]
    return {
        **({"Odds ratio": odds_ratios} if len(set(odds_ratios)) > 1 else {}),
        **{name.title(): list(map(str, data[name])) for name in ("participants", "scheme", "analysis")},
        "Power (95% CI)": [format_interval(rate, lower, upper, format_percent) for rate, lower, upper in intervals],
        "Failed": list(map(str, data["n_failed"])),
        "Firth": list(map(str, data["n_firth"])),
    }


def _build_notes(design: TrialDesign, analyses: list[str], alpha: float) -> list[str]:
    has_repeats = design.swallows * design.n_visits > 1
    methods = "; ".join(f'"{name}" uses {ANALYSES[name]}' for name in analyses if has_repeats or name == CLUSTERED)
    dropout = " Participants miss the last visit at random, whatever their scores." if design.dropout else ""
    return [
        f"Power is the proportion of simulated trials with a two-sided p < {alpha:g} for "
        f"{_TESTED_EFFECTS[design.name]}. Participants are all those enrolled. The interval (Wilson's) shows Monte "
        "Carlo error alone, not the uncertainty of the assumptions.",
        "Scores were simulated with proportional odds and a normal random intercept, on which the odds ratio is "
        f"conditional.{dropout}",
        f"Each trial was analysed by ordinal logistic regression{': ' * bool(methods)}{methods}. Firth counts the "
        "separated trials, which were tested by the penalised likelihood ratio.",
    ]


def _report_failures(results: list[TaskResult]) -> list[str]:
    """Emit one warning that counts the failed analyses by code, and return it as a note."""
    failures = [result.value.failure for result in results if result.value.failure is not None]
    if not failures:
        return []
    counts, examples = Counter(failure.code for failure in failures), {failure.code: failure for failure in failures}
    causes = " ".join(f"{examples[code].message} ({count})" for code, count in counts.most_common(3))
    message = f"{len(failures)} of {len(results)} analyses gave no test, and count as not significant."
    hint = "Add participants, or use a finer scheme."
    note = Diagnostic(f"{message} The commonest causes: {causes}", "failed_analyses", hint, severity="warning")
    warn(note)
    return [note]
