"""Fits that need each participant's rows from Curtis, Borders, Dakin & Troche 2023, doi 10.1044/2023_JSLHR-23-00132.

Those rows may not be redistributed, so these tests run only when SKPAS_CURTIS_CSV is the path of a copy.
"""

import os

import numpy as np
import pandas as pd
import pytest
from support import assert_close, get_summary_frame, warns_diagnostic

from skpas import OrdinalPAS
from skpas.exceptions import AliasingWarning, SeparationWarning

pytestmark = pytest.mark.skipif("SKPAS_CURTIS_CSV" not in os.environ, reason="SKPAS_CURTIS_CSV is not set")

CONSISTENCY = 'C(`Bolus Consistency`, contr.treatment("Thin (IDDSI 0)"))'
VOLUME = "I(`Bolus Volume Continuous (scale)` / 10)"


@pytest.fixture
def curtis_frame():
    return pd.read_csv(os.environ["SKPAS_CURTIS_CSV"])


def test_separated_random_intercept_fit_matches_reference(curtis_frame):
    with warns_diagnostic(SeparationWarning, "separation", "Regular"):
        model = OrdinalPAS(f"PAS_Max ~ {CONSISTENCY} + (1 | `Study ID`)", small_sample=False).fit(curtis_frame)
    expected = [[-3.6879, -5.8990, -2.3159], [-4.8128, -9.6643, -2.8147], [1.1556, 0.8160, 1.6334]]
    assert_close(get_summary_frame(model).loc["all", ["estimate", "conf_low", "conf_high"]], expected, 1e-4)


def test_thin_bolus_volume_effect_matches_reference(curtis_frame):
    thin_frame = curtis_frame[curtis_frame["Bolus Consistency"] == "Thin (IDDSI 0)"]
    fixed_model = OrdinalPAS(f"PAS_Max ~ {VOLUME}", information="observed", cluster=False).fit(thin_frame)
    mixed_model = OrdinalPAS(f"PAS_Max ~ {VOLUME} + (1 | `Study ID`)", small_sample=False).fit(thin_frame)
    assert_close(get_summary_frame(fixed_model).loc["all", ["estimate", "std_error"]], [[0.137746, 0.039923]], 1e-6)
    assert_close(get_summary_frame(mixed_model).loc["all", ["estimate", "std_error"]].iloc[0], [0.18084, 0.04434], 2e-5)
    assert_close([mixed_model.sd_, mixed_model.log_likelihood_], [1.2643, -341.5505], 1e-4)


def test_colorant_is_aliased_with_consistency(curtis_frame):
    with warns_diagnostic(AliasingWarning, "aliased_columns", "Bolus Colorant"), pytest.warns(SeparationWarning):
        OrdinalPAS(f"PAS_Max ~ {CONSISTENCY} + `Bolus Colorant`").fit(curtis_frame)


@pytest.mark.parametrize("scheme", [None, "categorical"])
@pytest.mark.parametrize(("random_term", "cluster"), [("", "Study ID"), (" + (1 | `Study ID`)", None), ("", None)])
def test_every_odds_ratio_has_interval_and_p_value(curtis_frame, scheme, random_term, cluster):
    with warns_diagnostic(SeparationWarning, "separation", "Regular"):
        model = OrdinalPAS(f"PAS_Max ~ {CONSISTENCY}{random_term}", scheme=scheme, cluster=cluster).fit(curtis_frame)
    summary = model.summary()
    for table in (summary, model.contrasts("Bolus Consistency")):
        rows = table.to_frame().dropna(subset="odds_ratio")
        assert np.isfinite(rows[["conf_low", "conf_high", "p_value"]]).all(axis=None)
        assert dict(table.facts)["Participants"] == "39 (Study ID)"
    assert model.anova().to_frame()["p_value"][0] < 0.001
    assert (dict(summary.facts)["Proportional odds"] == "cannot be tested with these data") == (scheme is not None)


def test_separated_random_slope_fit_has_finite_estimates_and_tests(curtis_frame):
    with warns_diagnostic(SeparationWarning, "separation", "Regular"):
        model = OrdinalPAS(f"PAS_Max ~ {CONSISTENCY} + (1 + {CONSISTENCY} | `Study ID`)", scheme="categorical")
        model.fit(curtis_frame)
    rows = model.summary().to_frame().iloc[:5]
    assert np.isfinite(rows[["estimate", "std_error", "conf_low", "conf_high", "p_value"]]).all(axis=None)
    assert (rows["conf_high"].iloc[3:] < 0).all()
    assert model.anova().to_frame()["p_value"][0] < 0.001
