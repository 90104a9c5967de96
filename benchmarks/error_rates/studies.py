"""Simulated PAS studies. The generator is independent of skpas, so the two cannot share a bug."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import logit

SCORE_PROBABILITIES = np.array([0.45, 0.20, 0.14, 0.03, 0.07, 0.02, 0.04, 0.05])
"""Approximate marginal probability of each PAS score."""


@dataclass(frozen=True)
class Study:
    """A study design and its true cumulative-logit model.

    `arms` counts the participants in each group. `sd` is the SD of the random intercept, and `change_sd` that of the
    random slope of time. `effects` pairs a numeric column, or a product of columns, with its log odds ratio.
    """

    arms: tuple[int, ...]
    swallows: int = 8
    sd: float = 1.5
    change_sd: float = 0.0
    effects: tuple[tuple[str, float], ...] = ()

    seed_prefix: ClassVar[str] = "Study"
    score_probabilities: ClassVar[np.ndarray] = SCORE_PROBABILITIES

    @property
    def seed_key(self) -> str:
        """The string hashed into the random seed. The rates in the manual depend on its exact value."""
        return self.seed_prefix + repr(self).removeprefix(type(self).__qualname__)

    def simulate_swallows(self, rng: np.random.Generator) -> pd.DataFrame:
        """Return one row per swallow. Group, sex, age and severity are constant within a participant."""
        participant_count = sum(self.arms)
        participant_index, swallow_index = np.divmod(np.arange(participant_count * self.swallows), self.swallows)
        columns = {
            "id": participant_index,
            "arm": np.repeat(np.arange(len(self.arms)), self.arms)[participant_index],
            "male": rng.permutation(np.arange(participant_count) % 2)[participant_index],
            "age": rng.normal(size=participant_count)[participant_index],
            "severity": rng.normal(size=participant_count)[participant_index],
            "after": swallow_index * 2 // self.swallows,
            "thickness": swallow_index % 2,
            "texture": (swallow_index + participant_index) % 4,
            "volume": rng.normal(size=len(participant_index)),
        }
        linear_predictor = np.zeros(len(participant_index))
        for product, log_odds_ratio in self.effects:
            linear_predictor += log_odds_ratio * np.prod([columns[name] for name in product.split("*")], axis=0)
        linear_predictor -= linear_predictor.mean()
        random_effects = rng.normal(size=(2, participant_count))[:, participant_index]
        latent = (
            linear_predictor
            + self.sd * random_effects[0]
            + self.change_sd * random_effects[1] * (columns["after"] - 0.5)
        )
        # Zeger's factor keeps the marginal probabilities approximately independent of the latent variance.
        threshold_scale = np.sqrt(1 + 0.346 * (self.sd**2 + self.change_sd**2 / 4 + linear_predictor.var()))
        pas = 1 + np.searchsorted(
            threshold_scale * logit(self.score_probabilities.cumsum()[:-1]),
            latent + rng.logistic(size=len(participant_index)),
        )
        factors = {
            name: pd.Categorical.from_codes(columns[source], levels)
            for name, source, levels in (
                ("group", "arm", ["control", "treated", "other"][: len(self.arms)]),
                ("time", "after", ["before", "after"]),
                ("consistency", "thickness", ["thin", "thick"]),
                ("bolus", "texture", ["thin", "mild", "puree", "solid"]),
            )
        }
        return pd.DataFrame({**columns, **factors, "pas": pas})


class RestartingIdStudy(Study):
    """Participants are numbered from 0 in each group, so `id` alone joins people of different groups."""

    seed_prefix = "RestartingId"

    def simulate_swallows(self, rng: np.random.Generator) -> pd.DataFrame:
        frame = super().simulate_swallows(rng)
        return frame.assign(id=frame["id"] - np.cumsum([0, *self.arms])[frame["arm"]])


class DropoutStudy(Study):
    """A treated participant whose mean score before is above the median has no later rows, with probability 0.5."""

    seed_prefix = "Dropout"

    def simulate_swallows(self, rng: np.random.Generator) -> pd.DataFrame:
        frame = super().simulate_swallows(rng)
        baselines = frame["pas"].to_numpy().reshape(sum(self.arms), 2, -1)[:, 0].mean(axis=1)
        is_lost = (baselines > np.median(baselines)) & (rng.random(len(baselines)) < 0.5)
        return frame[~(is_lost[frame["id"]] & (frame["arm"] == 1) & (frame["after"] == 1))]


class RareEventStudy(Study):
    """About 4% of the scores are above 2, so that many studies are separated."""

    seed_prefix = "RareEvent"
    score_probabilities = np.array([0.86, 0.10, 0.015, 0.002, 0.008, 0.003, 0.005, 0.007])
