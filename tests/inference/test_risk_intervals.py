"""Risk intervals for more rows than one batch holds."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close

from skpas import BinaryPAS, OrdinalPAS, SequentialPAS
from skpas.exceptions import PredictionWarning

REPEAT_COUNT = 70


@pytest.fixture(scope="module")
def swallows():
    rng, participant_ids = np.random.default_rng(0), np.arange(120) // 6
    volumes, intercepts = rng.normal(size=120), rng.normal(size=20)[participant_ids]
    scores = np.array([1, 3, 8])[np.digitize(volumes + intercepts + rng.logistic(size=120), [0, 1.5])]
    return pd.DataFrame({"id": participant_ids, "volume": volumes, "pas": scores})


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
@pytest.mark.parametrize(
    "model",
    [
        OrdinalPAS("pas ~ volume"),
        SequentialPAS("pas ~ volume"),
        BinaryPAS("pas ~ volume + (1 + volume | id)", scheme="aspiration"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_interval_is_independent_of_other_rows(swallows, model):
    expected = model.fit(swallows).predict_risk_interval(swallows)
    result = model.predict_risk_interval(pd.concat([swallows] * REPEAT_COUNT))
    assert_close(result, np.tile(expected, (REPEAT_COUNT, 1)))
    assert result.index.tolist() == swallows.index.tolist() * REPEAT_COUNT


def test_one_warning_counts_all_nonestimable_rows(swallows):
    frame = swallows.assign(dose=2 * swallows.volume)
    with pytest.warns(match="dose"):
        model = OrdinalPAS("pas ~ volume + dose").fit(frame)
    new_rows = pd.concat([frame.assign(dose=np.where(frame.id == 19, 0, frame.dose))] * REPEAT_COUNT)
    with pytest.warns(PredictionWarning, match=f"^{6 * REPEAT_COUNT} row") as warnings:
        result = model.predict_risk_interval(new_rows)
    assert len(warnings) == 1
    assert result.conf_low.isna().tolist() == (new_rows.id == 19).tolist()
