"""A trial at three sites, in which two raters score every swallow. The data are simulated."""

import numpy as np
import pandas as pd

import skpas

rng = np.random.default_rng(0)
swallows = skpas.datasets.make_swallows(36, random_state=0).query("consistency == 'thin'")
sites = rng.permutation(np.repeat(["north", "south", "west"], 12))
swallows = swallows.assign(site=sites[pd.factorize(swallows["id"])[0]])

# The second rater agrees on 80% of the swallows, and otherwise differs by one point, more often upwards.
second_scores = (swallows["pas"] + rng.choice([-1, 0, 1], len(swallows), p=[0.05, 0.8, 0.15])).clip(1, 8)
ratings = pd.concat([swallows.assign(rater="A"), swallows.assign(rater="B", pas=second_scores)], ignore_index=True)

# Two raters and three sites are too few for an SD, so they are fixed effects.
fixed = skpas.OrdinalPAS("pas ~ group * time + rater + site + (1 | id)", scheme="three-level").fit(ratings)
print(fixed.summary(), end="\n\n")

# As random terms, they give nearly the same treatment effect, and SDs with wide intervals.
crossed = skpas.OrdinalPAS("pas ~ group * time + (1 | site/id) + (1 | rater)", scheme="three-level").fit(ratings)
print(crossed.summary(), end="\n\n")

# A second rating is not a second swallow: one rater's rows give nearly the same standard error.
one_rater = skpas.OrdinalPAS("pas ~ group * time + site + (1 | id)", scheme="three-level").fit(swallows)
for label, model in {"fixed effects": fixed, "random terms": crossed, "rater A alone": one_rater}.items():
    effect = model.contrasts("time", by="group", interaction=True).to_frame().iloc[0]
    print(f"{label}: log odds ratio {effect['estimate']:.2f}, standard error {effect['std_error']:.2f}")
