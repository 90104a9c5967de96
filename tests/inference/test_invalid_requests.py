"""Contrasts, margins, profiles and random effects that are undefined."""

import numpy as np
import pytest
from support import assert_close, load_dataset, raises_error, warns_diagnostic

from skpas import OrdinalPAS
from skpas.exceptions import DataError, FormulaError, PredictionWarning, SkpasError


@pytest.mark.parametrize(
    ("arguments", "code", "name"),
    [
        ({"factor": ["group", "consistency"]}, "invalid_parameter", "factor"),
        ({"factor": "group", "by": "group"}, "invalid_parameter", "group"),
        ({"factor": "group", "interaction": True}, "invalid_parameter", "by"),
        ({"factor": {"age": [60]}}, "single_level", "age"),
        ({"factor": {"age": range(102)}}, "too_many_contrasts", 5151),
    ],
)
def test_invalid_contrast_raises(arguments, code, name):
    model = OrdinalPAS("pas ~ group + consistency + age").fit(load_dataset())
    with raises_error(FormulaError, code, name):
        model.contrasts(**arguments)


def test_margin_outside_domain_of_term_raises():
    model = OrdinalPAS("pas ~ np.log(age)").fit(load_dataset())
    with raises_error(DataError, "invalid_grid_value", "np.log(age)"):
        model.margins({"age": [-1]})


def test_profile_of_ridge_fit_raises():
    model = OrdinalPAS("pas ~ group", alpha=1.0).fit(load_dataset("repeated"))
    with raises_error(SkpasError, "profile_unavailable", "method"):
        model.summary(method="profile")


def test_random_effects_without_random_intercept_raises():
    frame = load_dataset("repeated")
    with raises_error(FormulaError, "no_random_effects", "random_effects()"):
        OrdinalPAS("pas ~ group").fit(frame).random_effects(frame)


def test_history_of_other_participants_warns_and_gives_population_probabilities():
    frame = load_dataset("repeated")
    model = OrdinalPAS("pas ~ group + (1 | id)").fit(frame)
    with warns_diagnostic(PredictionWarning, "unmatched_history", "id"):
        probabilities = model.predict_category_proba(frame, history=frame.assign(id=np.repeat("new", len(frame))))
    assert_close(probabilities, model.predict_category_proba(frame), 1e-12)
