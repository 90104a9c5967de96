"""Random effects and conditional predictions of general mixed models, against lme4 and against integration."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import assert_close, make_normal_grid

from skpas import BinaryPAS, OrdinalPAS, SequentialPAS

DIRECTORY = Path(__file__).parent
MODES = json.loads((DIRECTORY / "conditional_modes.json").read_text())
FRAME = pd.DataFrame(json.loads((DIRECTORY / "mixed_models.json").read_text())["data"])
FRAME["pas"] = np.take([1, 3, 7, 8], FRAME["score"])


def fit_binary(terms):
    return BinaryPAS(f"pas ~ time + volume + {terms}", scheme="unsafe").fit(FRAME)


@pytest.mark.parametrize("terms", MODES)
def test_conditional_modes_match_glmer(terms):
    table = fit_binary(terms).random_effects(FRAME).to_frame()
    assert_close(table["estimate"], MODES[terms]["mode"], 5e-3)
    assert_close(table["std_error"], MODES[terms]["sd"], 5e-3)


@pytest.mark.parametrize("terms", ["(1 + time | id)", "(1 | site/id)", "(1 | id) + offset(exposure)"])
def test_history_is_close_to_the_exact_posterior(terms):
    model, history = fit_binary(terms), FRAME.query("id == 'p03'")
    covariances = [matrix.to_numpy() for matrix in model.random_covariances_.values()]
    covariance = covariances[0] if "time" in terms else np.diag([sum(covariances).item(), 1e-12])
    points, weights = make_normal_grid(0.2)
    effects = np.linalg.cholesky(covariance) @ np.reshape(np.meshgrid(points, points), (2, -1))
    design = np.column_stack([np.ones(len(history)), history["time"] == "b", history["volume"]])
    eta = design @ [*model.intercept_, *model.coef_[0]] + history["exposure"].to_numpy() * ("offset" in terms)
    risks = expit(eta[:, None] + design[:, :2] @ effects)
    posterior = np.outer(weights, weights).ravel() * np.where(history[["pas"]] > 2, risks, 1 - risks).prod(axis=0)
    expected = risks @ posterior / posterior.sum()
    assert np.abs(expected - model.predict_risk(history, 3)).max() > 0.1
    assert_close(model.predict_risk(history, 3, history), expected, 1e-6 if "offset" in terms else 0.03)


@pytest.mark.parametrize("estimator", [OrdinalPAS, SequentialPAS])
def test_history_conditions_on_the_participant_and_averages_over_raters(estimator):
    model = estimator("pas ~ time + (1 + time | id) + (1 | rater)").fit(FRAME)
    rows = FRAME.drop(columns="rater").iloc[::12].assign(id=lambda frame: frame["id"].replace("p01", "new"))
    risks, population_risks = model.predict_risk(rows, 3, FRAME), model.predict_risk(rows, 3)
    assert_close(risks[0], population_risks[0], 1e-9)
    observed = (FRAME["pas"] > 2)[FRAME["time"] == "a"].groupby(FRAME["id"]).mean()
    assert np.corrcoef(risks[1:], observed[1:])[0, 1] > 0.9
    assert len(model.random_effects(FRAME.head(0)).to_frame()) == 0
