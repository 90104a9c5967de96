"""The reason that `compare_models` gives when two models have no test."""

import numpy as np
import pytest
from support import load_dataset

from skpas import MultinomialPAS, OrdinalPAS, compare_models
from skpas._diagnostics import select_diagnostics


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        (OrdinalPAS("pas ~ time"), OrdinalPAS("pas ~ time"), "identical_models"),
        (OrdinalPAS("pas ~ time"), OrdinalPAS("pas ~ group"), "not_nested"),
        (OrdinalPAS("pas ~ time"), MultinomialPAS("pas ~ time"), "not_nested"),
        (OrdinalPAS("pas ~ (1 | id)"), OrdinalPAS("pas ~ time + group"), "not_nested"),
        (OrdinalPAS("pas ~ time", nonproportional=["time"]), OrdinalPAS("pas ~ time * group"), "not_nested"),
        (OrdinalPAS("pas ~ 1", scheme="depth"), OrdinalPAS("pas ~ time", scheme="full"), "different_data"),
        (OrdinalPAS("pas ~ 1"), OrdinalPAS("pas ~ time", alpha=1.0), "inference_unsupported"),
        (OrdinalPAS("pas ~ 1", cluster=False), OrdinalPAS("pas ~ time", cluster="id"), "different_covariance_types"),
        (OrdinalPAS("pas ~ 1"), OrdinalPAS("pas ~ time + (1 | id)"), "untestable_variance"),
    ],
)
def test_incomparable_models_have_no_p_value(first, second, code):
    frame = load_dataset("repeated")
    if code != "different_data":
        first, second = first.set_params(scheme="three-level"), second.set_params(scheme="three-level")
    table = compare_models(first.fit(frame), second.fit(frame))
    assert table.to_frame()["p_value"].isna().all()
    assert len(select_diagnostics(table.notes, code)) == 1


def test_models_of_permuted_outcomes_have_no_p_value():
    frame = load_dataset("repeated")
    permuted = frame.assign(pas=np.random.default_rng(0).permutation(frame["pas"]))
    first, second = OrdinalPAS("pas ~ time", scheme="depth"), OrdinalPAS("pas ~ time + group", scheme="depth")
    assert select_diagnostics(compare_models(first.fit(frame), second.fit(permuted)).notes, "different_data")
