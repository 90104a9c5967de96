"""Coverage of the intervals for predicted risks and risk ratios, and the size of non-inferiority tests."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import skpas
from benchmarks.error_rates.runner import SIGNIFICANCE_LEVEL, TablePrinter, count_rejections, fit_model
from benchmarks.error_rates.studies import Study

ARM_EFFECT, THICKNESS_EFFECT = 0.6, -0.8
EFFECTS = (("arm", ARM_EFFECT), ("thickness", THICKNESS_EFFECT))
DESIGNS = [
    (Study((30, 30), 2, 0.0, effects=EFFECTS), ["independent"]),
    (Study((100, 100), 2, 0.0, effects=EFFECTS), ["independent"]),
    (Study((10, 10), effects=EFFECTS), ["detected", "mixed"]),
    (Study((30, 30), effects=EFFECTS), ["detected", "mixed"]),
]
ROWS = pd.DataFrame({"group": ["control", "treated"], "consistency": ["thick", "thin"]})
MEASURES = ["lowest risk", "highest risk", "risk ratio", "non-inferiority, difference", "non-inferiority, ratio"]


def compute_true_risks(study: Study) -> np.ndarray:
    """Return the population's P(PAS ≥ 6) by arm and thickness, for a study with two equal arms."""
    linear_predictors = np.add.outer([-ARM_EFFECT / 2, ARM_EFFECT / 2], [-THICKNESS_EFFECT / 2, THICKNESS_EFFECT / 2])
    scale = np.sqrt(1 + 0.346 * (study.sd**2 + linear_predictors.var()))
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    logits = linear_predictors - scale * logit(study.score_probabilities[:5].sum())
    return expit(logits[..., None] + study.sd * points) @ weights / weights.sum()


def _check_intervals(true_risks: np.ndarray, dependence_method: str, frame: pd.DataFrame) -> dict[str, float]:
    """Return 0, which the runner counts, for each interval that covers and each test that rejects at 2.5%."""
    model = fit_model(skpas.OrdinalPAS, "group + consistency", dependence_method, frame, scheme="three-level")
    if model.categories_[-1] != "6-8":
        return {}
    control, treated = true_risks.mean(axis=1)
    intervals, truth = model.predict_risk_interval(ROWS), true_risks[[0, 1], [1, 0]]
    ratio = model.contrasts("group", at_least=6, measure="ratio", margin=treated / control).to_frame().iloc[0]
    difference = model.contrasts("group", at_least=6, margin=treated - control).to_frame().iloc[0]
    flags = [
        *((intervals["conf_low"] <= truth) & (truth <= intervals["conf_high"])),
        ratio["rr_low"] <= treated / control <= ratio["rr_high"],
        *(row["p_value"] < SIGNIFICANCE_LEVEL / 2 for row in (difference, ratio)),
    ]
    return {name: float(not flag) for name, flag in zip(MEASURES, flags, strict=True)}


def print_risk_coverage(study_count: int, n_jobs: int) -> None:
    title = "Coverage of 95% intervals, and rejection at the margin by a one-sided 2.5% test, %"
    printer = TablePrinter(title, ["people × swallows", "analysis", *MEASURES])
    for study, methods in DESIGNS:
        analyses = {method: partial(_check_intervals, compute_true_risks(study), method) for method in methods}
        counts, label = count_rejections(study, analyses, study_count, n_jobs), f"{sum(study.arms)} × {study.swallows}"
        printer.record_failures(label, counts)
        for method in methods:
            printer.print_row([label, method, *map(counts[method].format_rate, MEASURES)])
    printer.print_failures()


TABLES = {"risks": print_risk_coverage}
