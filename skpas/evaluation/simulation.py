"""Simulation of parallel, pre/post and crossover trials."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._utils.validation import check_choice, check_integer, check_parameter, check_real
from skpas.evaluation.arguments import resolve_seed, spawn_generator
from skpas.evaluation.population import BASELINE, MAX_SD, Population, build_population
from skpas.exceptions import SkpasError
from skpas.scale import Scheme, SchemeLike, recode, to_scheme

MAX_SWALLOWS = 10_000_000
MAX_ALLOCATION = 20

PREDICTORS = {"parallel": "group", "pre-post": "group * time", "crossover": "period + treatment"}
"""The fixed effects of each design's analysis. The last design column is the treatment effect."""

LEVELS = {
    "group": ("control", "treated"),
    "treatment": ("control", "treated"),
    "time": ("pre", "post"),
    "period": ("first", "second"),
}


class Trial(NamedTuple):
    """The attended visits of a simulated trial.

    Attributes
    ----------
    participant_indices : ndarray of shape (n_visits,)
    predictor_codes : dict of str to ndarray of shape (n_visits,)
        Indices into `LEVELS`.
    scores : ndarray of shape (n_visits, n_swallows)
    """

    participant_indices: np.ndarray
    predictor_codes: dict[str, np.ndarray]
    scores: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each swallow."""
        n_swallows = self.scores.shape[1]
        predictors = {
            name: pd.Categorical.from_codes(codes.repeat(n_swallows), LEVELS[name], validate=False)
            for name, codes in self.predictor_codes.items()
        }
        ids = (self.participant_indices + 1).repeat(n_swallows)
        return pd.DataFrame({"id": ids, **predictors, "pas": self.scores.ravel()}, copy=False)


class TrialDesign(NamedTuple):
    """The validated arguments of `simulate_trial`, apart from the odds ratio and the number of participants."""

    name: str
    population: Population
    swallows: int
    allocation: float
    dropout: float
    change_sd: float

    @property
    def n_visits(self) -> int:
        return 1 if self.name == "parallel" else 2

    def sample_trial(self, effect: float, n_participants: int, rng: np.random.Generator) -> Trial:
        """Draw a trial whose conditional log odds ratio is `effect`.

        A participant's own change is split equally between the two visits, with opposite signs. Both visits then have
        the same distribution, so that `effect` = 0 is a true null hypothesis.
        """
        shape = n_participants, self.n_visits
        arm = np.broadcast_to(assign_arms(n_participants, self.allocation)[:, None], shape)
        visit = np.broadcast_to(np.arange(self.n_visits, dtype=np.int8), shape)
        if self.name == "parallel":
            is_treated, codes = arm, {"group": arm}
        elif self.name == "pre-post":
            is_treated, codes = arm & visit, {"group": arm, "time": visit}
        else:
            is_treated = arm ^ visit
            codes = {"period": visit, "treatment": is_treated}
        eta = effect * is_treated
        if self.change_sd:
            eta = eta + self.change_sd * rng.standard_normal((n_participants, 1)) * (visit - 0.5)
        scores = self.population.sample_scores(eta.repeat(self.swallows, axis=1), rng).reshape(*shape, self.swallows)
        is_attended = np.ones(shape, dtype=bool)
        is_attended[:, -1] = rng.random(n_participants) >= self.dropout
        attended_codes = {name: values[is_attended] for name, values in codes.items()}
        return Trial(is_attended.nonzero()[0], attended_codes, scores[is_attended])


def build_trial_design(
    baseline: Any,
    swallows: int,
    sd: float,
    scheme: Scheme | None,
    design: str,
    allocation: float,
    dropout: float,
    change_sd: float,
) -> TrialDesign:
    """Validate the arguments that `simulate_trial`, `power` and `find_sample_size` share."""
    check_choice("design", design, list(PREDICTORS))
    swallows = check_integer("swallows", swallows, 1, MAX_SWALLOWS)
    allocation = check_real("allocation", allocation, 1 / MAX_ALLOCATION, MAX_ALLOCATION)
    dropout, change_sd = check_real("dropout", dropout, 0, 0.99), check_real("change_sd", change_sd, 0, MAX_SD)
    expected = '0 with design="parallel", which has one visit'
    check_parameter("change_sd", change_sd, design != "parallel" or not change_sd, expected)
    population = build_population(baseline, sd, scheme, change_sd / 2)
    return TrialDesign(design, population, swallows, allocation, dropout, change_sd)


def check_trial_size(participants: Any, swallows: int, max_rows: int = MAX_SWALLOWS) -> tuple[int, int]:
    """Return `participants` and `swallows` as integers. Raise if their product exceeds `max_rows`."""
    participants = check_integer("participants", participants, 2, max_rows)
    swallows = check_integer("swallows", swallows, 1, max_rows)
    if (n_rows := participants * swallows) > max_rows:
        message = f"{participants:,} participants with {swallows:,} swallows each make {n_rows:,} rows"
        raise SkpasError(f"{message}, and the limit is {max_rows:,}. Simulate a smaller trial.", "size_limit")
    return participants, swallows


def to_log_odds_ratio(odds_ratio: float) -> float:
    return math.log(check_real("odds_ratio", odds_ratio, 1e-6, 1e6))


def assign_arms(participants: int, allocation: float = 1.0) -> np.ndarray:
    """Return 0 for each control and 1 for each treated participant, with `allocation` treated for each control.

    The number of controls is rounded half up, and each arm has at least one participant.
    """
    n_controls = min(max(math.floor(participants / (1 + allocation) + 0.5), 1), participants - 1)
    return (np.arange(participants) >= n_controls).astype(np.int8)


def simulate_trial(
    baseline: Any = BASELINE,
    odds_ratio: float = 1.0,
    participants: int = 40,
    swallows: int = 6,
    sd: float = 1.5,
    scheme: SchemeLike | None = None,
    *,
    design: str = "parallel",
    allocation: float = 1,
    dropout: float = 0,
    change_sd: float = 0,
    random_state: Any = None,
) -> pd.DataFrame:
    """Simulate a trial of a treatment against a control.

    Scores follow logit P(PAS ≤ j) = θⱼ - treated · log(`odds_ratio`) - u, where u ~ N(0, sd²) for each participant.

    Parameters
    ----------
    baseline : sequence of 8 numbers, dict or pandas.Series
        Counts or proportions of the scores 1 to 8 without treatment, over all participants, as a published table gives
        them. With a `scheme` they may be those of its categories, on whose order the odds ratio then acts.
    odds_ratio : float
        The conditional odds ratio of a worse score, treated against control. Below 1, treatment lowers scores.
    participants : int
        The total enrolled in both arms.
    swallows : int
        The number at each visit. The trial can have up to 10,000,000 rows.
    sd : float
        The SD of the random intercept, in logits. 0 makes swallows independent.
    scheme : str, Scheme, list of lists or dict, optional
        Recodes `pas` to this scheme's categories.
    design : "parallel", "pre-post" or "crossover"
        Two arms seen once; two arms seen before and after treatment; or two periods, in which everybody has both the
        treatment and the control.
    allocation : float
        The number of treated participants for each control. In a crossover, it counts those who are treated first.
    dropout : float
        The probability that a participant misses the last visit, whatever their scores.
    change_sd : float
        The SD of the participants' own changes between the two visits, in logits.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    pandas.DataFrame
        `id`, the predictors and `pas`, with ``attrs["simulated"] = True``. The predictors are `group` (control,
        treated) and, in a pre/post trial, `time` (pre, post). A crossover has `period` and `treatment`.

    Examples
    --------
    >>> trial = simulate_trial({1: 50, 3: 30, 8: 20}, odds_ratio=0.5, participants=20, swallows=4, random_state=0)
    >>> trial.shape, sorted(trial["pas"].unique().tolist())
    ((80, 3), [1, 3, 8])
    >>> list(simulate_trial(design="pre-post", random_state=0))
    ['id', 'group', 'time', 'pas']
    """
    scheme = None if scheme is None else to_scheme(scheme)
    trial_design = build_trial_design(baseline, swallows, sd, scheme, design, allocation, dropout, change_sd)
    participants, _ = check_trial_size(participants, trial_design.swallows * trial_design.n_visits)
    effect, rng = to_log_odds_ratio(odds_ratio), spawn_generator(resolve_seed(random_state))
    frame = trial_design.sample_trial(effect, participants, rng).to_frame()
    if scheme is not None:
        frame["pas"] = recode(frame["pas"], scheme)
    frame.attrs["simulated"] = True
    return frame


def build_trial_frame(scores: np.ndarray) -> pd.DataFrame:
    """Convert the `scores` of two equal arms, ``(n_participants, n_swallows)``, to a frame with one row per swallow."""
    return Trial(np.arange(len(scores)), {"group": assign_arms(len(scores))}, scores).to_frame()
