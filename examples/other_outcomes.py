"""Matched pairs, event counts and time to event: `recode` defines the event, and statsmodels fits the model.

All three studies are simulated.
"""

import numpy as np
import pandas as pd
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.discrete.discrete_model import Poisson
from statsmodels.duration.hazard_regression import PHReg

from skpas import recode
from skpas.table import format_interval

rng = np.random.default_rng(0)


def simulate_scores(severity):
    """Draw a PAS score for each swallow: higher `severity` gives higher scores."""
    return np.digitize(severity + rng.logistic(size=len(severity)), [0, 0.5, 1.2, 1.3, 1.8, 1.9, 2.5]) + 1


def is_aspiration(scores):
    return (recode(scores, "aspiration") == "6-8").astype(int)


def print_ratio(title, fit):
    """Print the ratio for the last predictor, with its 95% interval."""
    low, high = np.exp(np.asarray(fit.conf_int())[-1])
    print(f"{title}: {format_interval(np.exp(np.asarray(fit.params)[-1]), low, high)}")


print("Simulated studies of aspiration, with 95% intervals\n")

# Matched pairs: each participant with a stroke has a control. Only pairs that differ in outcome carry information.
pairs = pd.DataFrame({"pair": np.repeat(range(100), 2), "stroke": [0, 1] * 100})
pairs["pas"] = simulate_scores(rng.normal(size=100)[pairs["pair"]] + pairs["stroke"])
pairs["event"] = is_aspiration(pairs["pas"])
pairs = pairs[pairs.groupby("pair")["event"].transform("sum") == 1]
fit = ConditionalLogit(pairs["event"], pairs[["stroke"]], groups=pairs["pair"]).fit()
print_ratio("Odds ratio for stroke (conditional logistic)", fit)

# Event counts: the number of swallows is the exposure. Robust standard errors allow for overdispersion.
participant_ids = np.repeat(range(80), rng.integers(6, 15, size=80))
swallows = pd.DataFrame({"id": participant_ids, "treated": participant_ids % 2})
swallows["pas"] = simulate_scores(rng.normal(size=80)[participant_ids] - swallows["treated"])
swallows["event"] = is_aspiration(swallows["pas"])
counts = swallows.groupby(["id", "treated"])["event"].agg(events="sum", swallows="size").reset_index()
fit = Poisson.from_formula("events ~ treated", counts, exposure=counts["swallows"]).fit(cov_type="HC1", disp=False)
print_ratio("Rate ratio for treatment (Poisson)", fit)

# Time to event: the week of the first aspiration. Participants without an event are censored at week 12.
visits = pd.DataFrame([(i, i % 2, week) for i in range(80) for week in range(1, 13)], columns=["id", "treated", "week"])
visits["pas"] = simulate_scores(-visits["treated"])
visits["event"] = is_aspiration(visits["pas"])
final_visits = visits[(visits["event"] == 1) | (visits["week"] == 12)].groupby("id").first()
fit = PHReg(final_visits["week"], final_visits[["treated"]], status=final_visits["event"], ties="efron").fit()
print_ratio("Hazard ratio for treatment (Cox)", fit)
