"""Robust errors when one participant has all or most of the swallows in an interior category."""

import numpy as np
import pytest

from skpas import OrdinalPAS, simulate_trial

FORMULA = "pas ~ period + treatment"


def get_treatment_row(frame, formula=FORMULA, **parameters):
    table = OrdinalPAS(formula, **parameters).fit(frame).summary(method="wald").to_frame()
    return table.set_index("term").loc["treatment[T.treated]"]


def simulate_crossover(seed):
    trial = simulate_trial(odds_ratio=0.4, participants=24, swallows=1, design="crossover", random_state=seed)
    assert trial.groupby("pas")["id"].nunique().iloc[1:-1].min() == 1
    return trial


@pytest.mark.parametrize("seed", [8, 14, 22])
def test_clustered_error_matches_the_jackknife_by_refitting(seed):
    trial = simulate_crossover(seed)
    row = get_treatment_row(trial, cluster="id")
    refits = [get_treatment_row(trial[trial["id"] != omitted], cluster=False)["estimate"] for omitted in range(1, 25)]
    expected = np.sqrt(23 / 24 * np.square(np.array(refits) - row["estimate"]).sum())
    assert row["std_error"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("seed", [3, 16])
def test_mixed_model_error_is_stable_when_the_rare_score_is_merged(seed):
    trial = simulate_crossover(seed)
    counts = trial.groupby("pas")["id"].nunique().iloc[1:-1]
    merged = trial.assign(pas=trial["pas"].mask(trial["pas"].isin(counts.index[counts == 1]), trial["pas"] - 1))
    actual, expected = (get_treatment_row(frame, f"{FORMULA} + (1 | id)")["std_error"] for frame in (trial, merged))
    assert actual == pytest.approx(expected, rel=0.1)
