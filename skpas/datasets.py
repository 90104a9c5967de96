"""Example datasets."""

from typing import Any

import numpy as np
import pandas as pd

from skpas._utils.validation import check_integer

_TABLE_6 = {
    ("control", "thin"): (19, 13, 5, 3),
    ("control", "mildly thick"): (20, 11, 3, 6),
    ("experimental", "thin"): (23, 9, 3, 5),
    ("experimental", "mildly thick"): (33, 4, 2, 1),
}


def load_steele_2017() -> pd.DataFrame:
    """Return the hypothetical study in Table 6 of Steele & Grace-Martin (2017), doi 10.1007/s00455-017-9809-z.

    Returns
    -------
    pandas.DataFrame
        One row for each swallow: `group`, `consistency` and `category`, which is A (PAS 1, 2, 4), B (3, 5, 6), C (7)
        or D (8). Control and thin are the reference levels.

    Examples
    --------
    >>> load_steele_2017().shape
    (160, 3)
    """
    rows = [(*cell, label) for cell, counts in _TABLE_6.items() for label in np.repeat(list("ABCD"), counts).tolist()]
    frame = pd.DataFrame(rows, columns=["group", "consistency", "category"])
    return frame.astype({name: pd.CategoricalDtype(frame[name].unique(), name == "category") for name in frame})


def make_swallows(
    participants: int = 40,
    *,
    repeats: int = 1,
    odds_ratio: float = 0.4,
    sd: float = 1.2,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Simulate a trial in which all participants are scored before and after half of them are treated.

    At each visit a participant swallows 5 and 20 ml of three consistencies. Scores come from the model behind
    `skpas.simulate_trial`, with these effects on the log odds of a worse score: mildly thick -0.7 and puree -1.4
    against thin, 0.04 for each ml, 0.04 for each year of age, and -0.2 for the later visit.

    Parameters
    ----------
    participants : int
        The total in both groups.
    repeats : int
        How often each bolus is given at each visit. A participant has 12 swallows for each repeat.
    odds_ratio : float
        The treatment's effect, which is the interaction of `group` and `time`.
    sd : float
        The SD of the random intercept, in logits.
    random_state : int, numpy.random.Generator or None

    Returns
    -------
    pandas.DataFrame
        `id`, `group` (control, treated), `time` (baseline, later), `consistency` (thin, mildly thick, puree),
        `volume` (ml), `age` (years) and `pas`, with ``attrs["simulated"] = True``.

    Examples
    --------
    >>> make_swallows().shape
    (480, 7)
    """
    # Deferred imports: load_steele_2017 does not need SciPy or the numerical core.
    from skpas.evaluation import arguments, simulation

    time, consistency, is_large, _ = np.indices((2, 3, 2, check_integer("repeats", repeats, 1, 1000))).reshape(4, -1)
    participants, swallows = simulation.check_trial_size(participants, len(time))
    rng, volume = arguments.spawn_generator(arguments.resolve_seed(random_state)), np.where(is_large, 20, 5)
    age = rng.normal(68, 11, participants).clip(30, 95).round().astype(int)
    treatment = simulation.to_log_odds_ratio(odds_ratio) * np.outer(simulation.assign_arms(participants), time)
    eta = treatment + 0.04 * (age[:, None] - 68) + 0.04 * (volume - 12.5) - 0.7 * (consistency - 1) - 0.2 * time
    frame = simulation.build_trial_frame(simulation.build_population(simulation.BASELINE, sd).sample_scores(eta, rng))
    frame = frame.assign(
        time=pd.Categorical.from_codes(np.tile(time, participants), ["baseline", "later"]),
        consistency=pd.Categorical.from_codes(np.tile(consistency, participants), ["thin", "mildly thick", "puree"]),
        volume=np.tile(volume, participants),
        age=age.repeat(swallows),
    )[["id", "group", "time", "consistency", "volume", "age", "pas"]]
    frame.attrs["simulated"] = True
    return frame
