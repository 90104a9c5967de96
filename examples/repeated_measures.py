"""A pre/post trial in which no participant scores 1 or 2 at baseline. The data are simulated."""

import warnings

import skpas
from skpas.exceptions import SeparationWarning

# Three 20 ml swallows of thin liquid at each visit. To enter the trial, all three must be unsafe at baseline.
screened = skpas.datasets.make_swallows(200, repeats=3, random_state=0).query("consistency == 'thin' and volume == 20")
minimum_scores = screened.query("time == 'baseline'").groupby("id", observed=True)["pas"].min()
trial = screened[screened["id"].isin(minimum_scores.index[minimum_scores >= 3])]
print(skpas.frequency_table(trial, "pas", by=["group", "time"], scheme="unsafe"), end="\n\n")

# Separation check. No baseline swallow is safe, so the odds of an unsafe one there have no finite estimate.
print(skpas.ZeroCellChecker("pas ~ group * time", scheme="unsafe", action="ignore").fit(trial).summary(), end="\n\n")

# Firth's penalty gives a finite fit, with profile intervals. It adds no information, so the interval for
# group × time is very wide, and the effect of time is largely due to the inclusion rule (regression to the mean).
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", SeparationWarning)
    change_model = skpas.BinaryPAS("pas ~ group * time + (1 | id)", scheme="unsafe").fit(trial)
for warning in caught:
    print(f"{warning.category.__name__}: {warning.message}", end="\n\n")
print(change_model.summary(), end="\n\n")

# A baseline-adjusted model is preferable: it compares the groups at follow-up. Baseline is a predictor,
# so its empty cells cause no separation, and all four categories can be used.
worst_scores = skpas.aggregate(trial.query("time == 'baseline'"), "pas", by=["id"], how="worst", scheme="categorical")
follow_up = trial.query("time == 'later'").merge(
    worst_scores[["id", "pas"]].rename(columns={"pas": "baseline"}), on="id"
)
adjusted_model = skpas.OrdinalPAS("pas ~ group + baseline + (1 | id)", scheme="categorical").fit(follow_up)
print(adjusted_model.summary(), end="\n\n")
print(adjusted_model.contrasts("group", at_least=7))
