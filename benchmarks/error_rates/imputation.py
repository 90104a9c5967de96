"""Coverage of pooled intervals when about 30% of a covariate is missing at random."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

from benchmarks.error_rates.runner import SEED, TablePrinter
from skpas import MultipleImputation, OrdinalPAS
from skpas.exceptions import SkpasError, SkpasWarning

PARTICIPANT_COUNT, SWALLOW_COUNT, IMPUTATION_COUNT = 60, 4, 10
COEFFICIENTS = {"treated": -0.7, "x": 0.7}
LEVELS = "swallow", "participant"


def simulate_study(level, rng):
    """Return the swallows and the mask of missing `x`. Worse scores and the treated arm lose more values."""
    ids = np.arange(PARTICIPANT_COUNT).repeat(SWALLOW_COUNT)
    treated, x = ids % 2, rng.normal(size=PARTICIPANT_COUNT)[ids]
    if level == "swallow":
        x = (x + rng.normal(size=len(ids))) / np.sqrt(2)
    x = x + 0.5 * treated
    eta = COEFFICIENTS["treated"] * treated + COEFFICIENTS["x"] * x + rng.normal(size=PARTICIPANT_COUNT)[ids]
    categories = np.digitize(eta + rng.logistic(size=len(ids)), [0.2, 1.4, 2.8])
    severity, uniform = categories.astype(float), rng.random(len(ids))
    if level == "participant":
        severity, uniform = (np.bincount(ids, severity) / SWALLOW_COUNT)[ids], uniform[ids]
    is_missing = uniform < expit((-1.95 if level == "swallow" else -1.85) + 0.9 * severity + 0.5 * treated)
    return pd.DataFrame({"id": ids, "treated": treated, "x": x, "pas": np.take([1, 2, 3, 8], categories)}), is_missing


def run_study(level, study_index):
    """Return the fraction missing, and each analysis's coverage indicators and estimates."""
    rng = np.random.default_rng([SEED, LEVELS.index(level), study_index])
    frame, is_missing = simulate_study(level, rng)
    frame.loc[is_missing, "x"] = np.nan
    model, results = OrdinalPAS("pas ~ treated + x + (1 | id)"), []
    for estimator in MultipleImputation(model, IMPUTATION_COUNT, random_state=rng), model:
        with warnings.catch_warnings(action="ignore", category=SkpasWarning):
            try:
                estimator.fit(frame)
                rows = pd.concat([estimator.contrasts({name: [0, 1]}).to_frame() for name in COEFFICIENTS])
            except SkpasError:
                results.append([np.nan] * 2 * len(COEFFICIENTS))
                continue
        expected = list(COEFFICIENTS.values())
        results.append([*((rows["conf_low"] <= expected) & (expected <= rows["conf_high"])), *rows["estimate"]])
    return is_missing.mean(), results


def print_coverage_table(study_count, job_count):
    headers = [f"{statistic}, {name}" for statistic in ("coverage", "mean estimate") for name in COEFFICIENTS]
    printer = TablePrinter("Multiple imputation", ["level of x", "missing", "analysis", *headers, "failed fits"])
    for level in LEVELS:
        fractions, results = zip(
            *Parallel(job_count)(delayed(run_study)(level, index) for index in range(study_count)), strict=True
        )
        for name, rows in zip(("imputed", "complete cases"), np.array(results, float).swapaxes(0, 1), strict=True):
            coverages, estimates = np.nanmean(rows, axis=0).reshape(2, -1)
            cells = [*(f"{100 * value:.1f}" for value in coverages), *(f"{value:.2f}" for value in estimates)]
            printer.print_row([level, f"{np.mean(fractions):.0%}", name, *cells, str(np.isnan(rows[:, 0]).sum())])


TABLES = {"imputation": print_coverage_table}
