"""Simulated estimation problems with several random-effect terms."""

from dataclasses import replace

import numpy as np
from core.problem_factories import FAMILIES

from skpas._core.covariance_structure import build_covariance_structure
from skpas._core.fitting import finalize_fit, fit_and_detect_separation, maximize_penalized_likelihood
from skpas._core.likelihood import ModelArrays
from skpas._core.problem import EstimationProblem

# Each term is (grouping, effects, is_correlated).
TERMS = {
    "intercept": [("id", ["1"], True)],
    "slope": [("id", ["1", "time"], True)],
    "two_slopes": [("id", ["1", "time", "volume"], True)],
    "uncorrelated": [("id", ["1", "volume"], False)],
    "crossed": [("id", ["1"], True), ("rater", ["1"], True)],
    "nested": [("site", ["1"], True), ("id", ["1"], True)],
    "twice_rated": [("id", ["1"], True), ("swallow", ["1"], True), ("rater", ["1"], True)],
    "all": [
        ("rater", ["1", "time"], True),
        ("id", ["1", "time"], True),
        ("site", ["1"], True),
        ("swallow", ["1"], True),
        ("id", ["volume"], True),
        ("day", ["1"], True),
    ],
}


def simulate_problem(family_name, terms_name, seed=0, n_participants=16, n_swallows=6, sd=1.0, n_raters=4, **options):
    """Return a problem with two rows for each swallow, and its covariance structure, which its layout lacks."""
    rng, (family, n_specific) = np.random.default_rng(seed), FAMILIES[family_name]
    swallows = np.repeat(np.arange(n_participants * n_swallows), 2)
    n_rows, ids = len(swallows), rng.permutation(n_participants)[swallows // n_swallows]
    groupings = {"swallow": swallows, "id": ids, "site": ids % 5}
    groupings |= {"rater": rng.integers(n_raters, size=n_rows), "day": rng.integers(3, size=n_rows)}
    columns = {"1": np.ones(n_rows), "time": swallows % 2 * 1.0, "volume": rng.integers(1, 6, n_rows)[swallows] * 5.0}
    design = np.array([columns["1"], columns["time"], ids % 2, columns["volume"]])
    terms, latent = TERMS[terms_name], np.array([0, -0.5, 0.5, 0.03]) @ design + rng.logistic(size=n_rows)
    for grouping, effects, _ in terms:
        for effect in effects:
            codes = groupings[grouping]
            latent += rng.normal(0, sd, codes.max() + 1)[codes] * columns[effect] / columns[effect].max()
    y = np.digitize(latent, np.quantile(latent, np.linspace(0.6, 0.9, family.n_logits)))
    group_codes = tuple(groupings[grouping] for grouping, _, _ in terms)
    effect_designs = tuple(np.array([columns[effect] for effect in effects]) for _, effects, _ in terms)
    arrays = ModelArrays(design, y, np.ones(n_rows), ids, group_codes, effect_designs)
    problem = EstimationProblem(
        family, family.build_layout(4, n_specific), arrays, True, integration="laplace", **options
    )
    return problem, build_covariance_structure(arrays, [is_correlated for _, _, is_correlated in terms])


def fit_problem(problem, structure):
    """Return the final problem and its estimate, with Firth's penalty if it is requested or there is separation."""
    with np.errstate(all="ignore"):
        solution, separation = fit_and_detect_separation(replace(problem, firth=False))
        if separation or problem.firth:
            problem = replace(problem, firth=True)
            solution = maximize_penalized_likelihood(problem)
        return finalize_fit(problem, solution, structure)
