"""Run Monte Carlo replications of a study, count rejections, and print the rates."""

import math
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.error_rates.studies import Study
from skpas.exceptions import SkpasError, SkpasWarning

SEED, SIGNIFICANCE_LEVEL = 2017, 0.05

Analysis = Callable[[pd.DataFrame], Mapping[str, float]]
"""Returns p-values keyed by test name."""

DEPENDENCE_METHODS = {
    "independent": ("", False),
    "detected": ("", None),
    "mixed": (" + (1 | id)", None),
    "cluster": ("", "id"),
    "both": (" + (1 | id)", "id"),
}
"""The formula suffix and `cluster` argument of each method for within-participant dependence."""


def fit_model(estimator: Callable, terms: str, dependence_method: str, frame: pd.DataFrame, **options):
    random_term, cluster = DEPENDENCE_METHODS[dependence_method]
    return estimator(f"pas ~ {terms}{random_term}", cluster=cluster, **options).fit(frame)


@dataclass
class RejectionCounts:
    """Counts for one analysis over all replications.

    `study_count` omits the replications whose scores are all in one category, which `single_category_count` counts.
    `errors` counts the codes of the other SkpasErrors. `unexpected_warnings` counts warnings other than SkpasWarning,
    such as ConvergenceWarning. `tested` and `rejected` are keyed by test name.
    """

    study_count: int = 0
    single_category_count: int = 0
    errors: Counter = field(default_factory=Counter)
    unexpected_warnings: Counter = field(default_factory=Counter)
    tested: Counter = field(default_factory=Counter)
    rejected: Counter = field(default_factory=Counter)

    def compute_rate(self, test: str) -> float:
        """Return the rejection rate among replications with a p-value."""
        return self.rejected[test] / self.tested[test] if self.tested[test] else math.nan

    def format_rate(self, test: str) -> str:
        """Return the rejection percentage and, in brackets, the number of replications without a p-value."""
        missing_count = self.study_count - self.tested[test]
        percentage = f"{100 * self.compute_rate(test):.1f}".replace("nan", "-")
        return percentage + (f" [{missing_count}]" if missing_count else "")


def _run_replication(study: Study, analyses: Mapping[str, Analysis], study_index: int) -> dict:
    frame = study.simulate_swallows(np.random.default_rng([SEED, zlib.crc32(study.seed_key.encode()), study_index]))
    results = {}
    for name, analysis in analyses.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", SkpasWarning)
            try:
                p_values, error_code = analysis(frame), None
            except SkpasError as error:
                p_values, error_code = {}, error.code
        results[name] = (
            p_values,
            error_code,
            {f"{warning.category.__name__} in study {study_index}" for warning in caught},
        )
    return results


def count_rejections(
    study: Study, analyses: Mapping[str, Analysis], study_count: int, n_jobs: int
) -> dict[str, RejectionCounts]:
    """Run every analysis on the same replications. Each is seeded separately, so results do not depend on `n_jobs`."""
    counts_by_analysis = {name: RejectionCounts(study_count) for name in analyses}
    for results in Parallel(n_jobs)(delayed(_run_replication)(study, analyses, index) for index in range(study_count)):
        for name, (p_values, error_code, unexpected_warnings) in results.items():
            counts = counts_by_analysis[name]
            if error_code == "single_category":
                counts.study_count -= 1
                counts.single_category_count += 1
            elif error_code is not None:
                counts.errors[error_code] += 1
            counts.unexpected_warnings.update(unexpected_warnings)
            counts.tested.update(test for test, p in p_values.items() if not math.isnan(p))
            counts.rejected.update(test for test, p in p_values.items() if p < SIGNIFICANCE_LEVEL)
    return counts_by_analysis


class TablePrinter:
    """Print a Markdown table row by row, followed by the errors and warnings of its fits."""

    def __init__(self, title: str, headers: Iterable[str]) -> None:
        headers, self.failure_lines = list(headers), []
        print(f"\n## {title}\n")
        self.print_row(headers)
        print("|" + "---|" * len(headers))

    def print_row(self, cells: Iterable[str]) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def record_failures(self, label: str, counts_by_analysis: Mapping[str, RejectionCounts]) -> None:
        for name, counts in counts_by_analysis.items():
            errors = [f"{count} raised {code}" for code, count in counts.errors.items()]
            errors += [f"{counts.single_category_count} had one category"] if counts.single_category_count else []
            if failures := [*errors, *counts.unexpected_warnings]:
                self.failure_lines.append(f"- {label}, {name}: {', '.join(failures)}")

    def print_failures(self) -> None:
        print("", *self.failure_lines or ["No fit raised SkpasError or a numerical warning."], sep="\n")
