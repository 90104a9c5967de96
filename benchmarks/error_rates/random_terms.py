"""Type I error rates and convergence with random slopes, raters and sites."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.error_rates.effect_tests import ESTIMATORS, Design, compute_coefficient_p_value
from benchmarks.error_rates.runner import TablePrinter, count_rejections
from benchmarks.error_rates.studies import Study


@dataclass(frozen=True)
class RatedStudy(Study):
    """A study in which `ratings` of the `raters` score each swallow, and participants are nested in `sites`.

    `agreement` is the probability that a further rating has the same residual as the first. Time has a log odds ratio
    of -0.7, and `group` has none. With `sites`, each site is in one group.
    """

    raters: int = 1
    rater_sd: float = 0.0
    ratings: int = 1
    agreement: float = 0.0
    sites: int = 0
    site_sd: float = 0.0

    def simulate_swallows(self, rng: np.random.Generator) -> pd.DataFrame:
        frame, participant_count = super().simulate_swallows(rng), sum(self.arms)
        frame = frame.assign(residual=rng.logistic(size=len(frame)), rater=rng.integers(self.raters, size=len(frame)))
        frame = frame.loc[frame.index.repeat(self.ratings)].reset_index(drop=True)
        rating_index, ids = frame.index.to_numpy() % self.ratings, frame["id"].to_numpy()
        raters, sites = (frame["rater"].to_numpy() + rating_index) % self.raters, ids * self.sites // participant_count
        is_shared = (rating_index == 0) | (rng.random(len(frame)) < self.agreement)
        intercepts, changes = rng.normal(size=(2, participant_count))[:, ids]
        latent = (
            self.sd * intercepts
            + (self.change_sd * changes - 0.7) * (frame["after"].to_numpy() - 0.5)
            + self.rater_sd * rng.normal(size=self.raters)[raters]
            + self.site_sd * rng.normal(size=self.sites + 1)[sites]
            + np.where(is_shared, frame["residual"], rng.logistic(size=len(frame)))
        )
        scale = np.sqrt(1 + 0.346 * (self.sd**2 + self.change_sd**2 / 4 + self.rater_sd**2 + self.site_sd**2))
        pas = 1 + np.searchsorted(scale * logit(self.score_probabilities.cumsum()[:-1]), latent)
        return frame.assign(pas=pas, rater=raters, site=sites)


def make_design(study: RatedStudy, random_terms: str, tested_term: str = "group:time") -> Design:
    return Design(study, f"group {'*' if ':' in tested_term else '+'} time + {random_terms}", tested_term)


SLOPE, CROSSED = "(1 + time | id)", "(1 | id) + (1 | rater)"
TWICE_RATED = {"raters": 2, "ratings": 2}
DESIGNS = {
    "slope, 6 + 6": make_design(RatedStudy((6, 6), change_sd=1.5), SLOPE),
    "6 raters, 6 + 6, changes differ": make_design(RatedStudy((6, 6), change_sd=1.5, raters=6, rater_sd=0.7), CROSSED),
    "rated twice, 6 + 6, 95% agree": make_design(
        RatedStudy((6, 6), rater_sd=0.1, agreement=0.95, **TWICE_RATED), CROSSED
    ),
    "slope, 20 + 20": make_design(RatedStudy((20, 20), change_sd=1.5), SLOPE),
    "6 raters, 20 + 20": make_design(RatedStudy((20, 20), raters=6, rater_sd=0.7), CROSSED),
    "rated twice, 20 + 20, 60% agree": make_design(
        RatedStudy((20, 20), rater_sd=0.5, agreement=0.6, **TWICE_RATED), CROSSED
    ),
    "slope, 10 + 10, equal changes": make_design(RatedStudy((10, 10)), SLOPE),
    "slope, rated twice, 10 + 10, 95% agree": make_design(
        RatedStudy((10, 10), change_sd=1.0, rater_sd=0.1, agreement=0.95, **TWICE_RATED), f"{SLOPE} + (1 | rater)"
    ),
    "group, rated twice, 6 + 6, 95% agree": make_design(
        RatedStudy((6, 6), rater_sd=0.1, agreement=0.95, **TWICE_RATED), CROSSED, "group"
    ),
    "group, 4 + 4 sites of 5": make_design(RatedStudy((20, 20), sites=8, site_sd=1.0), "(1 | site/id)", "group"),
}


def _run_analysis(design: Design, outcome: str, frame: pd.DataFrame) -> dict[str, float]:
    model = ESTIMATORS[outcome](f"pas ~ {design.terms}").fit(frame)
    # The runner counts values below its significance level, so 0 marks a converged fit.
    converged = 0.0 if model.result_.submodels[0].converged else 1.0
    return {"summary": compute_coefficient_p_value(model, design), "converged": converged}


def print_rejection_rates(study_count: int, n_jobs: int) -> None:
    """Print a row for each design. A fit that raises an error counts as not converged."""
    outcomes = ("ordinal", "binary")
    headers = [f"{outcome}, {column}" for outcome in outcomes for column in ("rejected", "converged")]
    printer = TablePrinter("True nulls rejected with slopes, raters and sites, %", ["design, people", *headers])
    for label, design in DESIGNS.items():
        analyses = {outcome: partial(_run_analysis, design, outcome) for outcome in outcomes}
        counts, cells = count_rejections(design.study, analyses, study_count, n_jobs), []
        for item in counts.values():
            cells += [item.format_rate("summary"), f"{100 * item.rejected['converged'] / item.study_count:.1f}"]
        printer.print_row([label, *cells])
        printer.record_failures(label, counts)
    printer.print_failures()


TABLES = {"random-terms": print_rejection_rates}
