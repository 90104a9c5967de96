"""A pipeline raises if its estimator would ignore or repeat the `PASRecoder` step."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from support import (
    assert_same_fit,
    load_dataset,
    raises_error,
)

from skpas import OrdinalPAS, PASRecoder, SequentialPAS, recode
from skpas.exceptions import SkpasError

TERMS = "consistency + age"
FORMULA = f"pas ~ {TERMS}"


@pytest.fixture
def frame():
    return load_dataset()


def test_unused_recoder_raises(frame):
    with raises_error(SkpasError, "unused_recoding", "PASRecoder"):
        make_pipeline(PASRecoder("depth"), OrdinalPAS(TERMS)).fit(frame, frame["pas"])


def test_recoder_is_used_when_y_has_its_labels(frame):
    pipeline = make_pipeline(PASRecoder("depth"), OrdinalPAS(TERMS)).fit(frame, recode(frame["pas"], "depth"))
    assert_same_fit(pipeline[-1], OrdinalPAS(FORMULA, scheme="depth").fit(frame))


def test_recoder_is_used_when_its_column_is_predictor(frame):
    frame["before"] = np.roll(frame["pas"], 1)
    pipeline = make_pipeline(PASRecoder("unsafe", column="before"), OrdinalPAS("pas ~ before", scheme="depth"))
    expected = OrdinalPAS("pas ~ unsafe", scheme="depth").fit(frame.assign(unsafe=(frame["before"] >= 3) * 1))
    assert_same_fit(pipeline.fit(frame)[-1], expected)


@pytest.mark.parametrize(
    "model", [OrdinalPAS(FORMULA, scheme="depth"), SequentialPAS(FORMULA)], ids=["scheme", "stages"]
)
def test_recoding_response_twice_raises(model, frame):
    with raises_error(SkpasError, "conflicting_schemes"):
        make_pipeline(PASRecoder("depth"), model).fit(frame)
