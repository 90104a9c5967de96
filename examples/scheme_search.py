"""Choose a scheme for a simulated trial, with a Pipeline under participant-wise cross-validation."""

import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import skpas

swallows = skpas.datasets.make_swallows(participants=40, random_state=0)

pipeline = Pipeline(
    [("recode", skpas.PASRecoder()), ("model", skpas.OrdinalPAS("pas ~ group * time + consistency + (1 | id)"))]
)
schemes = ["categorical", "depth", "three-level", "unsafe", "aspiration"]

# ParticipantKFold keeps each participant's swallows in one fold, so every model is scored on held-out participants.
search = GridSearchCV(pipeline, {"recode__scheme": schemes}, cv=skpas.ParticipantKFold(random_state=0))
search.fit(swallows)

print("Simulated trial. Information gain in nats per swallow; 0 is no better than the overall frequencies.\n")
information_gains = pd.Series(search.cv_results_["mean_test_score"], index=schemes)
print(information_gains.sort_values(ascending=False).round(3).to_string(), end="\n\n")
print(skpas.summary(search))
