"""Validate a model of aspiration risk on simulated swallows, and compare a forest with it on the same folds."""

from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skpas

swallows = skpas.datasets.make_swallows(80)
swallows["age"] = swallows["age"].mask(swallows["id"] % 10 == 0)  # A tenth of the ages are missing.
numeric_transformer = make_pipeline(SimpleImputer(), StandardScaler()), ["age", "volume"]

# The formula has no left side, so the scores are passed as y and are never imputed.
model = make_pipeline(
    make_column_transformer(numeric_transformer, remainder="passthrough", verbose_feature_names_out=False),
    skpas.OrdinalPAS("consistency + age + volume + (1 | id)", scheme="depth"),
).set_output(transform="pandas")
table = skpas.validate(model, swallows, threshold=0.2, random_state=0)
print("Simulated data.\n\n", table, "\n\n", table.risks.head(), sep="")

forest = make_pipeline(
    make_column_transformer(numeric_transformer, (OneHotEncoder(), ["consistency"])),
    RandomForestClassifier(30, min_samples_leaf=20),
)
print()
print(skpas.compare_classifiers({"ordinal": model, "forest": forest}, swallows, random_state=0))
