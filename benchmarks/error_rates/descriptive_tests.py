"""Type I error rates and power of the rank tests, and coverage of their intervals and of frequency intervals."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

import skpas
from benchmarks.error_rates.runner import TablePrinter, count_rejections
from benchmarks.error_rates.studies import Study


@dataclass(frozen=True)
class UnbalancedStudy(Study):
    """Each participant keeps a random 25% to 100% of their swallows. Scores up to `floor` become 1.

    The first arm keeps only `first_arm_share` as many.
    """

    floor: int = 1
    first_arm_share: float = 1.0

    def simulate_swallows(self, rng):
        frame = super().simulate_swallows(rng)
        retention_probabilities = rng.uniform(0.25, 1, sum(self.arms))[frame["id"]] * np.where(
            frame["arm"], 1, self.first_arm_share
        )
        frame["pas"] = np.where(frame["pas"] <= self.floor, 1, frame["pas"])
        # Half of the participants have one condition, and the others have both.
        frame["mixed"] = np.where(frame["male"], frame["after"], frame["id"] % 2)
        return frame[(rng.random(len(frame)) < retention_probabilities) | (self.swallows <= 2)]


def format_design(study: UnbalancedStudy) -> list[str]:
    swallows = f"up to {study.swallows}" if study.swallows > 2 else str(study.swallows)
    swallows += ", fewer in arm 1" * (study.first_arm_share < 1)
    return [" + ".join(map(str, study.arms)), swallows, "80%" if study.floor > 1 else "45%"]


DESIGN_HEADERS = ["people", "swallows", "1s"]
NULL_STUDIES = [
    UnbalancedStudy((6, 6), change_sd=1.5),
    UnbalancedStudy((6, 6), change_sd=1.5, floor=3),
    UnbalancedStudy((4, 12), change_sd=1.5, floor=3),
    UnbalancedStudy((12, 4), 12, change_sd=1.5, first_arm_share=0.4),
    UnbalancedStudy((20, 20), change_sd=1.5, floor=3),
    UnbalancedStudy((4, 4, 4), change_sd=1.5),
    UnbalancedStudy((5, 10, 25), change_sd=1.5, floor=3),
    UnbalancedStudy((150, 150), change_sd=1.5),
]
EFFECTS = (("arm", -1.5), ("after", -1.0), ("texture", -0.3), ("age", 0.7), ("volume", 0.5))
EFFECT_STUDIES = [
    UnbalancedStudy((10, 10), 1, effects=EFFECTS),
    UnbalancedStudy((20, 20), 1, effects=EFFECTS, floor=3),
    UnbalancedStudy((6, 6), change_sd=1.5, effects=EFFECTS),
    UnbalancedStudy((4, 12), change_sd=1.5, effects=EFFECTS),
    UnbalancedStudy((20, 20), change_sd=1.5, effects=EFFECTS, floor=3),
]
RANK_TESTS = {
    "U between": (skpas.mann_whitney, "group"),
    "U within": (skpas.mann_whitney, "time"),
    "U both": (skpas.mann_whitney, "mixed"),
    "H between": (skpas.kruskal_wallis, "group"),
    "H within": (skpas.kruskal_wallis, "bolus"),
    "ρ between": (skpas.spearman, "age"),
    "ρ within": (skpas.spearman, "volume"),
}
MATCHED_TESTS = {"signed-rank r": (skpas.wilcoxon, "time"), "W": (skpas.friedman, "bolus")}
MATCHED_STUDIES = [Study((size,), change_sd=1.5, effects=EFFECTS) for size in (12, 40)]


def simulate_population(study: Study, swallow_count: int = 400_000) -> pd.DataFrame:
    """Return a study so large that its estimates serve as the true values."""
    factor = swallow_count // (sum(study.arms) * study.swallows)
    return replace(study, arms=tuple(factor * size for size in study.arms)).simulate_swallows(np.random.default_rng(0))


def flag_covered_values(table: pd.DataFrame, true_values: pd.Series) -> dict[str, float]:
    """Return 0 for each interval that holds its true value, which `count_rejections` counts; NaN for no interval."""
    lower, upper, values = table["conf_low"].to_numpy(), table["conf_high"].to_numpy(), true_values.to_numpy()
    flags = np.where(np.isnan(lower), np.nan, (values < lower) | (values > upper))
    return dict(zip(true_values.index, flags, strict=True))


def _run_rank_test(name: str, frame: pd.DataFrame, **options) -> pd.DataFrame:
    test, by = (RANK_TESTS | MATCHED_TESTS)[name]
    if name in MATCHED_TESTS:
        frame = skpas.aggregate(frame, "pas", by=by)
    return test(frame, "pas", by, **options).to_frame()


def _compute_p_value(name: str, frame: pd.DataFrame, **options) -> dict[str, float]:
    return {"p": _run_rank_test(name, frame, **options)["p_value"].item()}


def _check_effect_interval(name: str, true_value: float, frame: pd.DataFrame) -> dict[str, float]:
    return flag_covered_values(_run_rank_test(name, frame, method="asymptotic"), pd.Series({"p": true_value}))


def _print_rows(title: str, studies: list, names: list[str], build_analysis, study_count: int, n_jobs: int) -> None:
    printer = TablePrinter(title, [*DESIGN_HEADERS, *names])
    for study in studies:
        labels = format_design(study) if isinstance(study, UnbalancedStudy) else [str(sum(study.arms)), "8", "45%"]
        analyses = {name: build_analysis(study, name) for name in names if _is_applicable(study, name)}
        counts = count_rejections(study, analyses, study_count, n_jobs)
        printer.record_failures(", ".join(labels), counts)
        printer.print_row([*labels, *(counts[name].format_rate("p") if name in counts else "" for name in names)])
    printer.print_failures()


def _is_applicable(study: Study, name: str) -> bool:
    if len(study.arms) > 2:
        return name in ("H between", "H within", "ρ between")
    if study.swallows == 1:
        return name.endswith("between")
    return name != "H between" or bool(study.effects)


def _build_test(study: Study, name: str):
    return partial(_compute_p_value, name)


def _build_interval_check(study: Study, name: str):
    true_value = _run_rank_test(name, simulate_population(study), method="asymptotic")["estimate"].item()
    return partial(_check_effect_interval, name, true_value)


def _check_frequency_intervals(true_percentages: pd.Series, frame: pd.DataFrame) -> dict[str, float]:
    table = skpas.frequency_table(frame, "pas", by="group").to_frame()
    return flag_covered_values(table.head(len(true_percentages)), true_percentages)


def print_frequency_coverage(study_count: int, n_jobs: int) -> None:
    scores = list("12345678")
    printer = TablePrinter("Coverage of each score's interval in frequency_table(), %", [*DESIGN_HEADERS, *scores])
    for study in (UnbalancedStudy((size,), swallows) for size, swallows in ((6, 8), (12, 8), (12, 24), (40, 8))):
        population = skpas.frequency_table(simulate_population(study), "pas").to_frame().set_index("category")
        analysis = partial(_check_frequency_intervals, population["percent"])
        counts = count_rejections(study, {"frequency": analysis}, study_count, n_jobs)
        printer.record_failures(", ".join(format_design(study)), counts)
        printer.print_row([*format_design(study), *map(counts["frequency"].format_rate, scores)])
    printer.print_failures()


TABLES = {
    "ranks": partial(_print_rows, "True nulls rejected by the rank tests, %", NULL_STUDIES, [*RANK_TESTS], _build_test),
    "rank-intervals": partial(
        _print_rows, "Coverage of the effect sizes' intervals, %", EFFECT_STUDIES, [*RANK_TESTS], _build_interval_check
    ),
    "matched-intervals": partial(
        _print_rows, "Coverage in matched tests, %", MATCHED_STUDIES, [*MATCHED_TESTS], _build_interval_check
    ),
    "frequency-intervals": print_frequency_coverage,
}
