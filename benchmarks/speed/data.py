"""Simulated swallows: mostly 1s, with rare 8s."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from skpas import Scheme

SCORE_PROBABILITIES = np.array([0.55, 0.13, 0.10, 0.04, 0.06, 0.04, 0.05, 0.03])
SCHEME_BY_CATEGORY_COUNT = {2: "unsafe", 3: "three-level", 4: "depth", 8: "full"}
RATER_COUNT = 20
FACTOR_LEVELS = ["level_a", "level_b", "level_c"]


class DataSpec(NamedTuple):
    """Parameters of a simulated data set. `column_count` counts the design matrix's columns, without the intercept."""

    row_count: int
    column_count: int = 5
    numeric: bool = True
    strings: bool = False
    separated: bool = False
    swallows_per_participant: int = 10
    sd: float = 0.0
    slope_sd: float = 0.0
    """The SD over participants of the coefficient of `x1`."""
    rater_sd: float = 0.0
    """If nonzero, a column `rater` is added, with `RATER_COUNT` levels that are crossed with the participants."""

    @property
    def factors(self):
        """Each factor's number of levels. The first is a participant's group, and the others vary by swallow."""
        factor_column_count = max(3, self.column_count // 2) if self.numeric else self.column_count
        level_counts = [2] + [3] * ((factor_column_count - 1) // 2) + [2] * ((factor_column_count - 1) % 2)
        return {f"f{j}": size for j, size in enumerate(level_counts, 1)}

    @property
    def numeric_columns(self):
        return [f"x{j + 1}" for j in range(self.column_count - sum(size - 1 for size in self.factors.values()))]

    @property
    def terms(self):
        return " + ".join([*self.factors, *self.numeric_columns])

    @property
    def label(self):
        return f"{self.column_count} {'mixed' if self.numeric else 'factor'} {'str' if self.strings else 'cat'}"


@lru_cache(maxsize=256)
def _get_groups(scheme):
    return Scheme(scheme).groups


def encode_categories(scores, scheme):
    """Return the category index of each score."""
    lookup = np.zeros(9, dtype=int)
    for category_index, group in enumerate(_get_groups(scheme)):
        lookup[list(group)] = category_index
    return lookup[np.asarray(scores)]


@lru_cache(maxsize=1)
def simulate_swallows(data_spec, seed):
    """Return the predictors, `id`, `visit`, `pas`, and that score recoded for the peers as `y2`, `y4` and so on."""
    rng = np.random.default_rng(seed)
    participant_index, visit = np.divmod(np.arange(data_spec.row_count), data_spec.swallows_per_participant)
    codes = {
        name: rng.integers(size, size=data_spec.row_count, dtype=np.int8) for name, size in data_spec.factors.items()
    }
    codes["f1"] = participant_index % 2
    numeric_columns = {name: rng.standard_normal(data_spec.row_count) for name in data_spec.numeric_columns}
    linear_predictor = sum(
        rng.choice([-1, 1]) * (values - values.mean()) for values in (codes | numeric_columns).values()
    )
    linear_predictor = (
        linear_predictor * 0.6 / np.sqrt(data_spec.column_count)
        + data_spec.sd * rng.standard_normal(participant_index[-1] + 1)[participant_index]
    )
    if data_spec.slope_sd:
        slopes = rng.normal(0, data_spec.slope_sd, participant_index[-1] + 1)
        linear_predictor += slopes[participant_index] * numeric_columns["x1"]
    if data_spec.rater_sd:
        numeric_columns["rater"] = raters = rng.integers(RATER_COUNT, size=data_spec.row_count)
        linear_predictor += rng.normal(0, data_spec.rater_sd, RATER_COUNT)[raters]

    # Resample until no cell is empty: under separation skpas applies Firth's penalty, while the peers diverge.
    for _ in range(100):
        pas = 1 + np.searchsorted(
            logit(SCORE_PROBABILITIES.cumsum()[:-1]), linear_predictor + rng.logistic(size=data_spec.row_count)
        )
        if all(np.bincount(8 * codes[f] + pas - 1, minlength=8 * k).all() for f, k in data_spec.factors.items()):
            break
    if data_spec.separated:
        pas[codes["f2"] == 2] = 1

    factors = {
        name: pd.Categorical.from_codes(codes[name], FACTOR_LEVELS[:size]) for name, size in data_spec.factors.items()
    }
    if data_spec.strings:
        factors = {name: np.asarray(values) for name, values in factors.items()}
    recoded = {f"y{k}": encode_categories(pas, scheme) for k, scheme in SCHEME_BY_CATEGORY_COUNT.items()}
    return pd.DataFrame(factors | numeric_columns | {"id": participant_index, "visit": visit, "pas": pas} | recoded)
