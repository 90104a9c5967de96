"""A population whose scores follow a proportional-odds model with a random intercept."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from skpas._core.mixed.gauss_hermite import make_gauss_hermite_rule
from skpas._utils.validation import check_real
from skpas.exceptions import DataError
from skpas.scale import SCHEMES, Scheme, parse_score

MAX_SD = 10.0

BASELINE = (40, 17, 14, 4, 8, 3, 6, 8)
"""Hypothetical percentages of the scores 1 to 8."""


class Population(NamedTuple):
    """logit P(Y ≤ `scores[j]`) = `thresholds[j]` - η - u, with u ~ N(0, sd²) for each participant."""

    scores: np.ndarray
    thresholds: np.ndarray
    sd: float

    def sample_scores(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one score per element of the linear predictor `eta`, ``(n_participants, n_swallows)``."""
        latent = eta + self.sd * rng.standard_normal((len(eta), 1)) + rng.logistic(size=eta.shape)
        return self.scores[self.thresholds.searchsorted(latent)]


def build_population(baseline: Any, sd: float, scheme: Scheme | None = None, visit_sd: float = 0.0) -> Population:
    """Solve for the thresholds at which the marginal distribution of the scores equals `baseline`.

    `visit_sd` is the SD of a further normal effect that the caller adds to the linear predictor.
    """
    sd = check_real("sd", sd, 0, MAX_SD)
    total_sd = math.hypot(sd, visit_sd)
    scores, proportions = _parse_baseline(baseline, scheme)
    nodes, log_weights = make_gauss_hermite_rule(int(21 + 10 * total_sd**2), 1)
    weights = np.exp(log_weights)

    def compute_residual(threshold: float, target: float) -> float:
        return expit(threshold - total_sd * nodes[0]) @ weights - target

    targets = proportions.cumsum()[:-1].clip(1e-12, 1 - 1e-12)
    return Population(scores, np.array([brentq(compute_residual, -200, 200, (target,)) for target in targets]), sd)


def _make_baseline_error(cause: str) -> DataError:
    hint = (
        "Pass eight frequencies, for the scores 1 to 8, or a dict such as {1: 50, 3: 30, 8: 20}; or, with one scheme, "
        "a frequency for each of its categories. For a column of scores, pass its value_counts()."
    )
    return DataError(f"baseline {cause}.", "invalid_baseline", hint, parameter="baseline")


def _parse_baseline(baseline: Any, scheme: Scheme | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores with nonzero frequency and their proportions. A category is represented by its first score."""
    has_keys = isinstance(baseline, Mapping | pd.Series)
    try:
        counts = np.array([value for _, value in baseline.items()] if has_keys else baseline, dtype=float)
    except (TypeError, ValueError):
        counts = np.array([np.nan])
    if counts.ndim != 1 or not (np.isfinite(counts) & (counts >= 0)).all():
        raise _make_baseline_error("must contain counts or proportions, none negative or missing")
    is_per_score = all(map(parse_score, baseline.keys())) if has_keys else len(counts) == 8
    scheme = SCHEMES["full"] if is_per_score or scheme is None else scheme
    if has_keys:
        keys = list(baseline.keys())
        invalid_keys = [key for key in keys if scheme.find_category_index(key) is None]
        if invalid_keys := invalid_keys or [key for key in keys if not is_per_score and key not in scheme.labels]:
            raise _make_baseline_error(f"has the key {invalid_keys[0]!r}, but needs all scores or all labels")
        counts = np.bincount(np.array([scheme.find_category_index(key) for key in keys], int), counts, len(scheme))
    if len(counts) != len(scheme):
        raise _make_baseline_error(f"has {len(counts)} frequencies")
    if np.count_nonzero(counts) < 2:
        raise _make_baseline_error("has fewer than two nonzero frequencies, so an odds ratio is undefined")
    return np.array([group[0] for group in scheme.groups])[counts > 0], counts[counts > 0] / counts.sum()
