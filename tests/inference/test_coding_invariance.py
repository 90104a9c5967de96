"""No p-value of a small, unbalanced study depends on a reference level or on the order of rows."""

import warnings

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MODEL_FACTORIES, assert_close

from skpas.exceptions import FitError
from skpas.inference.anova import compute_null_model_test

LEVELS = np.array(["a", "b", "c"])


def simulate_unbalanced_study(rng):
    ids = np.arange(10).repeat(rng.integers(3, 8, 10))
    # Most participants have mostly one bolus, so its contrasts are partly within and partly between participants.
    bolus = np.where(rng.random(len(ids)) < 0.6, rng.integers(3, size=len(ids)), ids % 3)
    latent = rng.normal(size=10)[ids] + rng.logistic(size=len(ids))
    pas = np.array([1, 3, 8])[np.searchsorted([-0.3, 1], latent)]
    return pd.DataFrame({"id": ids, "group": LEVELS[ids % 2], "bolus": LEVELS[bolus], "pas": pas})


def compute_p_values(model, frame):
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(frame)
        except FitError:
            return []
    return [*model.anova().to_frame()["p_value"], compute_null_model_test(model.result_)[0].p_value]


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    family=st.sampled_from(["binary", "ordinal", "sequential"]),
    formula=st.sampled_from(["pas ~ group * bolus + (1 | id)", "pas ~ group * bolus", "pas ~ group + bolus"]),
)
def test_joint_tests_are_invariant_to_reference_levels_and_row_order(seed, family, formula):
    frame = simulate_unbalanced_study(rng := np.random.default_rng(seed))
    recoded = frame.sample(frac=1, random_state=rng).replace({"group": {"a": "z"}, "bolus": {"a": "z"}})
    model = MODEL_FACTORIES[family](formula)
    assert_close(compute_p_values(model, recoded), compute_p_values(model, frame), 1e-3)


def test_indefinite_information_at_firth_estimate_gives_invariant_p_values():
    columns = {
        "id": np.repeat(range(8), [3, 6, 3, 5, 2, 2, 4, 5]),
        "group": list("bbbaaaaaaaaabbbbbaaaabbbbaaaaa"),
        "bolus": list("babbcbacbaabbcbacbcabbcbacbcac"),
        "volume": np.r_[
            [26, -104, 3, 131, 63, 26, 44, -19, -158, -175, -31, 79, 84, -106, -72],
            [86, 33, -24, 79, 39, 56, -42, 135, -61, -156, 121, -27, -94, 46, 19],
        ]
        / 100,
        "pas": [int(score) for score in "111888811888111111111111111111"],
    }
    frame = pd.DataFrame(columns)
    model = MODEL_FACTORIES["binary"]("pas ~ group + bolus + volume + (1 | id)")
    expected = compute_p_values(model, frame)
    submodel = model.result_.submodels[0]
    assert np.linalg.eigvalsh(submodel.problem.build_likelihood()(submodel.params, True).information)[0] < 0
    assert_close(compute_p_values(model, frame.replace({"group": {"a": "z"}, "bolus": {"a": "z"}})), expected, 1e-4)


def test_sequential_test_with_detected_participants_matches_named_cluster():
    frame = simulate_unbalanced_study(np.random.default_rng(0)).sample(frac=1, random_state=0)
    detected, named = (MODEL_FACTORIES["sequential"]("pas ~ group", cluster=cluster) for cluster in (None, "id"))
    assert_close(compute_p_values(detected, frame), compute_p_values(named, frame), 1e-8)
