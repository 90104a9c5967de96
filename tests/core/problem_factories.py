"""Small simulated estimation problems for each family."""

import numpy as np

from skpas._core.covariance_structure import NO_RANDOM_EFFECTS, RANDOM_INTERCEPT
from skpas._core.families import CumulativeFamily, MultinomialLogitFamily
from skpas._core.likelihood import ModelArrays
from skpas._core.problem import EstimationProblem

FAMILIES = {
    "binary": (MultinomialLogitFamily(2), 1),
    "baseline": (MultinomialLogitFamily(3, reference=1), 4),
    "adjacent": (MultinomialLogitFamily(4, adjacent=True), 2),
    "cumulative": (CumulativeFamily(4), 1),
    "partial": (CumulativeFamily(3), 2),
}


def build_problem(family_name, seed, n_rows, effect_scale, **options):
    rng, (family, n_category_specific_columns) = np.random.default_rng(seed), FAMILIES[family_name]
    design = np.array([np.ones(n_rows), rng.random(n_rows) < 0.3, rng.random(n_rows) < 0.5, rng.normal(size=n_rows)])
    design[1:3, :3] = [[1, 0, 0], [0, 1, 0]]
    latent = effect_scale * rng.normal(size=4) @ design + rng.logistic(size=n_rows)
    y = np.digitize(latent, np.quantile(latent, np.linspace(0.6, 0.9, family.n_logits)))
    groups = np.arange(n_rows) % 5
    arrays = ModelArrays(design, y, rng.integers(1, 4, n_rows).astype(float), groups, (groups,))
    return EstimationProblem(
        family,
        family.build_layout(
            4, n_category_specific_columns, RANDOM_INTERCEPT if "n_nodes" in options else NO_RANDOM_EFFECTS
        ),
        arrays,
        has_intercept=True,
        **options,
    )


def make_params(problem, sd=0.7):
    """Return a feasible parameter vector near the null model."""
    fixed = problem.compute_null_params() + 0.05 * np.cos(np.arange(problem.layout.n_fixed))
    return problem.layout.join_params(fixed, sd)
