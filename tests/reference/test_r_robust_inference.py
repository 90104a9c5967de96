"""CR2 errors of mixed models, and tests of separated coefficients under `cluster`, match ``robust_inference.R``."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import assert_close, get_summary_frame, get_summary_row, load_dataset, warns_diagnostic

from skpas import BinaryPAS, OrdinalPAS, compare_models
from skpas.exceptions import SeparationWarning

REFERENCE = json.loads(Path(__file__).with_name("robust_inference.json").read_text(encoding="utf-8"))
WITHIN_TERMS = ["time[T.later]", "volume", "group[T.treated]:time[T.later]"]
RESIDUAL_DF = 22

parametrize_mixed_models = pytest.mark.parametrize(
    ("estimator", "scheme", "expected"),
    [(BinaryPAS, "unsafe", REFERENCE["glmer"]), (OrdinalPAS, "categorical", REFERENCE["clmm"])],
)


@parametrize_mixed_models
def test_within_participant_errors_match_cr2(estimator, scheme, expected):
    model = estimator("pas ~ group * time + volume + (1 | id)", scheme=scheme).fit(load_dataset("repeated"))
    table = get_summary_frame(model).droplevel(0).loc[WITHIN_TERMS]
    assert_close(table["estimate"], expected["estimate"], 1e-3)
    assert_close(table["std_error"], expected["std_error"], 1e-3)
    statistics = np.divide(expected["estimate"], expected["std_error"])
    assert_close(table["p_value"], 2 * stats.t.sf(abs(statistics), RESIDUAL_DF), 1e-3)
    contrast = model.contrasts("time", by="group", interaction=True).to_frame()
    assert_close(contrast["std_error"], expected["std_error"][-1], 1e-3)


@parametrize_mixed_models
def test_within_participant_likelihood_ratio_is_divided_by_design_effect(estimator, scheme, expected):
    reduced, full = (
        estimator(f"pas ~ group {operator} time + volume + (1 | id)", scheme=scheme).fit(load_dataset("repeated"))
        for operator in "+*"
    )
    design_effect = max((expected["std_error"][-1] / expected["model_std_error"][-1]) ** 2, 1)
    p_value = stats.f.sf(expected["interaction_likelihood_ratio"] / design_effect, 1, RESIDUAL_DF)
    assert_close(full.anova().to_frame()["p_value"].iloc[-1], p_value, 1e-3)
    assert_close(compare_models(reduced, full).to_frame()["p_value"].iloc[1], p_value, 1e-3)
    assert_close(get_summary_row(full, WITHIN_TERMS[-1], method="profile")["p_value"], p_value, 1e-3)


@pytest.mark.parametrize("cluster", ["id", None])
def test_separated_coefficient_under_cluster_matches_scaled_logistf(cluster):
    frame = load_dataset("repeated")
    frame = frame.assign(small=(frame["volume"] == 0.5) * 1, pas=frame["pas"].where(frame["volume"] != 0.5, 1))
    with warns_diagnostic(SeparationWarning, "separation", "small"):
        automatic = BinaryPAS("pas ~ group + small", scheme="unsafe", cluster=cluster).fit(frame)
    requested = BinaryPAS("pas ~ group + small", scheme="unsafe", cluster=cluster, firth=True).fit(frame)
    expected, columns = REFERENCE["logistf"], ["estimate", "conf_low", "conf_high"]
    assert expected["design_effect"] > 1.2
    for model in (automatic, requested):
        row, contrast = get_summary_row(model, "small"), model.contrasts("small").to_frame().iloc[0]
        assert_close([row[columns], contrast[columns]], [[expected[name] for name in columns]] * 2, 2e-3)
        p_values = row["p_value"], contrast["p_value"], model.anova().to_frame()["p_value"].iloc[-1]
        assert_close(np.log(p_values), np.log(expected["p_value"]), 2e-3)
