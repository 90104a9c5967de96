"""``python -m benchmarks.invariance [--studies N]``: p-values must not depend on reference levels or row order.

Each seeded study is small, unbalanced and sparse. It is fitted as simulated, and again with shuffled rows, other
reference levels and, in a multinomial model, another reference category.
"""

import argparse
import math
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas.exceptions import SkpasError
from skpas.inference.anova import compute_null_model_test

SEED, TOLERANCE = 2017, 1e-3
"""`TOLERANCE` is the largest accepted change in a p-value. Constrained fits converge to about 3e-4 standard errors."""

FACTOR_LEVELS = {"group": ["a", "b"], "bolus": ["thin", "mild", "puree"]}
TERMS = ["group * bolus", "group + bolus", "group + bolus + volume"]
ESTIMATORS = [
    (BinaryPAS, {"scheme": "unsafe"}),
    (OrdinalPAS, {"scheme": "three-level"}),
    (OrdinalPAS, {"scheme": "three-level", "logits": "adjacent"}),
    (MultinomialPAS, {"scheme": "three-level"}),
    (SequentialPAS, {}),
]
DEPENDENCE_METHODS = [(" + (1 | id)", None), ("", None), ("", False)]


class Comparison(NamedTuple):
    """The largest change in a p-value of one study. It is infinite if only one of the two fits has that p-value."""

    description: str
    p_value_count: int
    max_difference: float


def simulate_sparse_study(rng: np.random.Generator) -> pd.DataFrame:
    """Return 6 to 14 participants with 2 to 8 swallows each, of random boluses."""
    participant_count = rng.integers(6, 15)
    ids = np.arange(participant_count).repeat(rng.integers(2, 9, participant_count))
    bolus_codes = rng.choice(3, len(ids), p=[0.5, 0.3, 0.2])
    latent = rng.normal(0, 1.2, participant_count)[ids] - 0.7 * bolus_codes + rng.logistic(size=len(ids))
    columns = {
        "id": [f"P{index}" for index in ids],
        "group": pd.Categorical.from_codes((ids % 3 == 0).astype(int), FACTOR_LEVELS["group"]),
        "bolus": pd.Categorical.from_codes(bolus_codes, FACTOR_LEVELS["bolus"]),
        "volume": rng.normal(size=len(ids)).round(2),
        "pas": np.array([1, 3, 8])[np.searchsorted([0.2, 1.6], latent)],
    }
    return pd.DataFrame(columns)


def compute_p_values(estimator, frame: pd.DataFrame) -> dict[str, float]:
    """Return the p-values of the hypotheses that do not depend on the coding; none if the fit is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            model = estimator.fit(frame)
    except SkpasError:
        return {}
    p_values = dict(model.anova().to_frame()[["term", "p_value"]].to_numpy())
    p_values["null model"] = compute_null_model_test(model.result_)[0].p_value
    tables = {"risk": model.contrasts("group", at_least=3, adjust=None)}
    if not isinstance(model, MultinomialPAS):
        tables["odds"] = model.contrasts("group", adjust=None)
    for name, table in tables.items():
        p_values |= {f"{name} {row}": p_value for row, p_value in enumerate(table.to_frame()["p_value"])}
    if isinstance(model, OrdinalPAS) and len(model.categories_) > 2:
        p_values["proportional odds"] = model.check_proportional_odds().to_frame()["p_value"].iloc[0]
    return {name: p_value for name, p_value in p_values.items() if not math.isnan(p_value)}


def compare_codings(study_index: int) -> Comparison:
    """Fit one study under two codings. The model and the treatment of participants cycle with `study_index`."""
    rng = np.random.default_rng([SEED, study_index])
    frame = simulate_sparse_study(rng)
    recoded = frame.sample(frac=1, random_state=rng)
    for name, levels in FACTOR_LEVELS.items():
        recoded[name] = recoded[name].cat.reorder_categories(np.roll(levels, rng.integers(1, len(levels))))
    estimator, options = ESTIMATORS[study_index % len(ESTIMATORS)]
    random_term, cluster = DEPENDENCE_METHODS[study_index % len(DEPENDENCE_METHODS)]
    formula = f"pas ~ {rng.choice(TERMS)}{random_term}"
    reference = {"reference": "2-5"} if estimator is MultinomialPAS and (frame["pas"] == 3).any() else {}
    original = compute_p_values(estimator(formula, cluster=cluster, **options), frame)
    changed = compute_p_values(estimator(formula, cluster=cluster, **options, **reference), recoded)
    differences = {
        name: abs(original.get(name, math.inf) - changed.get(name, -math.inf)) for name in original | changed
    }
    name = max(differences, key=differences.__getitem__, default="")
    description = f"study {study_index}, {estimator.__name__}({formula!r}, cluster={cluster}), {name}"
    return Comparison(description, len(differences), differences.get(name, 0.0))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.invariance", description=__doc__)
    parser.add_argument("--studies", type=int, default=3000, help="simulated studies (default 3000)")
    comparisons = []
    for study_index in range(parser.parse_args().studies):
        comparisons.append(comparison := compare_codings(study_index))
        if comparison.max_difference > TOLERANCE:
            print(f"{comparison.description}: changed by {comparison.max_difference:.2g}", flush=True)
    failure_count = sum(comparison.max_difference > TOLERANCE for comparison in comparisons)
    counts = [comparison.p_value_count for comparison in comparisons]
    print(
        f"{sum(counts)} p-values in {len(counts)} studies, of which {counts.count(0)} had none. In {failure_count} "
        f"studies one changed by more than {TOLERANCE}."
    )
    raise SystemExit(int(failure_count > 0))


if __name__ == "__main__":
    main()
