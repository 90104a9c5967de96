"""Random slopes, crossed and nested terms, and offsets, compared with clmm and glmmTMB (see mixed_models.R)."""

import json
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skpas import BinaryPAS, OrdinalPAS

REFERENCE = json.loads(Path(__file__).with_name("mixed_models.json").read_text())
R_EFFECT_NAMES = {"Intercept": "(Intercept)", "time[T.b]": "timeb", "bolus[T.b]": "bolusb", "bolus[T.c]": "bolusc"}


def list_components(model):
    """Return the SDs and correlations, by the keys of mixed_models.R."""
    components = {}
    for term, covariance in model.random_covariances_.items():
        grouping = re.findall(r"\w+", term)[-1]
        effects, sds = [R_EFFECT_NAMES.get(effect, effect) for effect in covariance], np.sqrt(np.diag(covariance))
        components |= {f"{grouping} {effect}": sd for effect, sd in zip(effects, sds, strict=True)}
        for i, j in combinations(range(len(effects)), 2):
            if covariance.iloc[i, j]:
                components[f"{grouping} {effects[i]} {effects[j]}"] = covariance.iloc[i, j] / sds[i] / sds[j]
    return components


@pytest.mark.parametrize("case_name", REFERENCE["cases"])
@pytest.mark.parametrize("model_name", ["binary", "ordinal"])
def test_laplace_fit_matches_r(model_name, case_name):
    case, frame = REFERENCE["cases"][case_name], pd.DataFrame(REFERENCE["data"])
    expected, frame = case[model_name], frame[frame["in_subset"]] if case["subset"] else frame
    frame = frame.assign(pas=np.array([1, 3, 6, 8])[frame[case["response"]]])
    estimator, scheme = (BinaryPAS, "1|2-8") if model_name == "binary" else (OrdinalPAS, "1|2-5|6-7|8")
    formula = f"pas ~ time + volume + {case['terms']}"
    model = estimator(formula, scheme=scheme, integration="laplace", small_sample=False).fit(frame)
    (submodel,) = model._result.submodels
    coefficients, fixed = submodel.params.copy(), submodel.layout.fixed
    if model_name == "ordinal":
        coefficients[submodel.layout.thresholds] *= -1
    information = submodel.problem.build_likelihood()(submodel.params, True).information
    assert_allclose(coefficients[fixed], expected["coefficients"], atol=2e-3)
    assert_allclose(np.sqrt(np.linalg.inv(information).diagonal())[fixed], expected["standard_errors"], atol=5e-3)
    assert list_components(model) == pytest.approx(expected["components"], abs=2e-3)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=2e-3)
