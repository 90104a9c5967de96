"""Coverage of the intervals of compute_reliability() and agreement()."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

import skpas
from benchmarks.error_rates.descriptive_tests import flag_covered_values, simulate_population
from benchmarks.error_rates.runner import TablePrinter, count_rejections
from benchmarks.error_rates.studies import SCORE_PROBABILITIES, Study


@dataclass(frozen=True)
class RatingStudy(Study):
    """Raters add their own bias and a normal error to each swallow's latent severity.

    The error's SD is `error_sd` times a log-normal factor of the participant. A rating is absent with probability
    `gap_rate`, and is an independent draw from the scores' distribution with probability `outlier_rate`.
    """

    rater_count: int = 2
    error_sd: float = 0.4
    gap_rate: float = 0.0
    outlier_rate: float = 0.02
    scheme: str = "full"

    def simulate_swallows(self, rng):
        participant_count, item_count = sum(self.arms), sum(self.arms) * self.swallows
        item_index, rater_index = np.divmod(np.arange(item_count * self.rater_count), self.rater_count)
        participant_index, row_count = item_index // self.swallows, len(item_index)
        severity = rng.normal(size=participant_count)[participant_index] + rng.normal(size=item_count)[item_index]
        error_sds = self.error_sd * rng.lognormal(0, 0.4, participant_count)[participant_index]
        biases = self.error_sd * np.linspace(-0.25, 0.25, self.rater_count)[rater_index]
        latent = (severity / np.sqrt(2) + biases + error_sds * rng.normal(size=row_count)) / np.hypot(1, self.error_sd)
        latent = np.where(rng.random(row_count) < self.outlier_rate, rng.normal(size=row_count), latent)
        pas = 1 + np.searchsorted(ndtri(SCORE_PROBABILITIES.cumsum()[:-1]), latent)
        frame = pd.DataFrame({"id": participant_index, "video": item_index, "rater": rater_index, "pas": pas})
        return frame[rng.random(row_count) >= self.gap_rate]


STUDIES = [
    RatingStudy((40,), 1),
    RatingStudy((40,), 1, error_sd=0.1),
    RatingStudy((40,), 1, error_sd=1.0),
    RatingStudy((40,), 1, scheme="unsafe"),
    RatingStudy((40,), 1, rater_count=5, gap_rate=0.3),
    RatingStudy((10,), 4),
    RatingStudy((10,), 4, rater_count=4, error_sd=1.0, scheme="categorical"),
    RatingStudy((300,), 1),
]
MEASURES = ["agreement", "Fleiss kappa", "Krippendorff alpha", "Gwet AC2", "ICC(2,1)"]
KAPPAS = ["kappa", "linear kappa", "quadratic kappa"]


def _compute_measures(study: RatingStudy, frame: pd.DataFrame, **options) -> pd.DataFrame:
    table = skpas.compute_reliability(frame, item="video", rater="rater", scheme=study.scheme, **options).to_frame()
    if study.rater_count == 2:
        first, second = frame["pas"].to_numpy().reshape(-1, 2).T
        identifiers = frame["id"].to_numpy()[::2]
        kappas = skpas.agreement(first, second, study.scheme, participant=identifiers, **options).to_frame()
        table = pd.concat([table, kappas[1:]])
    return table.set_index("measure")


def _check_intervals(study: RatingStudy, true_values: pd.Series, frame: pd.DataFrame) -> dict[str, float]:
    return flag_covered_values(_compute_measures(study, frame), true_values)


def print_reliability_coverage(study_count: int, n_jobs: int) -> None:
    headers = ["people × swallows", "raters", "error SD", "scheme", *MEASURES, *KAPPAS]
    printer = TablePrinter("Coverage of the reliability intervals, %", headers)
    for study in STUDIES:
        population = simulate_population(study, 100_000)
        analysis = partial(_check_intervals, study, _compute_measures(study, population, n_resamples=99)["estimate"])
        counts = count_rejections(study, {"reliability": analysis}, study_count, n_jobs)
        raters = f"{study.rater_count}" + (f", {study.gap_rate:.0%} gaps" if study.gap_rate else "")
        labels = [f"{sum(study.arms)} × {study.swallows}", raters, str(study.error_sd), study.scheme]
        printer.record_failures(", ".join(labels), counts)
        rates = counts["reliability"]
        printer.print_row([*labels, *(rates.format_rate(m) if m in rates.tested else "" for m in MEASURES + KAPPAS)])
    printer.print_failures()


TABLES = {"reliability": print_reliability_coverage}
