"""Small, sparse datasets produce consistent inference or raise SkpasError."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp
from support import MODEL_FACTORIES, assert_close, assert_probabilities, get_summary_row, make_normal_grid

from skpas import MultinomialPAS, OrdinalPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")


def simulate_study(seed, n_participants, n_swallows, sd):
    rng = np.random.default_rng(seed)
    participant_index = np.repeat(np.arange(n_participants), n_swallows)
    thin = rng.random(len(participant_index)) < 0.6
    latent = (
        sd * rng.normal(size=n_participants)[participant_index] + 2 * thin + rng.logistic(size=len(participant_index))
    )
    scores = 1 + np.digitize(latent, [1.5, 2, 2.7, 3, 3.6, 3.9, 4.6])
    return pd.DataFrame(
        {"id": participant_index, "group": np.where(participant_index % 2, "b", "a"), "thin": thin, "pas": scores}
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6), st.sampled_from(list(MODEL_FACTORIES)), st.integers(6, 14), st.integers(2, 5), st.booleans()
)
def test_intervals_and_p_values_agree_on_sparse_data(seed, family, n_participants, n_swallows, has_random_intercept):
    frame = simulate_study(seed, n_participants, n_swallows, 1.0)
    model = MODEL_FACTORIES[family]("pas ~ group + thin" + " + (1 | id)" * has_random_intercept)
    try:
        model.fit(frame)
    except SkpasError:
        # Only an unobserved category or a non-estimable SD justifies an error. Rejected examples do not count
        # towards max_examples.
        assert has_random_intercept or len(np.unique(np.digitize(frame["pas"], [3, 6]))) < 3
        reject()
    table = model.summary().to_frame().dropna(subset="p_value")
    assert len(table)
    assert list(table["p_value"] < 0.05) == list((table["conf_low"] > 0) | (table["conf_high"] < 0))
    assert_probabilities(model.predict_proba(frame))


def test_profile_interval_is_unbounded_when_sd_diverges():
    frame = pd.DataFrame({"id": np.repeat(np.arange(4), [15, 14, 15, 6]), "pas": [3, 3] + [1] * 48})
    model = OrdinalPAS("pas ~ group + (1 | id)").fit(frame.assign(group=np.where(frame["id"] % 2, "b", "a")))
    level = 0.9999  # With 4 participants, the cutoff of the likelihood ratio is then 34.
    assert np.isinf(get_summary_row(model, "group[T.b]", level=level)[["conf_low", "conf_high"]].to_numpy(float)).any()
    assert select_diagnostics(model.summary(level=level).notes, "open_profile")


@pytest.mark.parametrize(("scheme", "default_method"), [("1|2-3|4-8", "profile"), ("1|2|3|4-5|6-8", "wald")])
def test_multinomial_random_intercept_is_profiled_by_default_in_few_dimensions_only(scheme, default_method):
    model = MultinomialPAS("pas ~ thin + (1 | id)", scheme=scheme, firth=True).fit(simulate_study(0, 8, 8, 0.0))
    tables = {method: model.summary(method=method) for method in ("auto", "wald", "profile")}
    pd.testing.assert_frame_equal(tables["auto"].to_frame(), tables[default_method].to_frame())
    assert not tables["wald"].to_frame().equals(tables["profile"].to_frame())
    assert bool(select_diagnostics(tables["auto"].notes, "profile_skipped")) == (default_method == "wald")


def test_adjacent_logit_quadrature_is_accurate_with_many_categories():
    frame = simulate_study(2, 14, 10, 3.0)
    model = OrdinalPAS("pas ~ (1 | id)", logits="adjacent").fit(frame)
    nodes, weights = make_normal_grid(0.005)
    adjacent_logits = np.c_[np.zeros(len(nodes)), model.sd_ * nodes[:, None] - model.thresholds_]
    conditional_log_likelihoods = (
        log_softmax(adjacent_logits.cumsum(axis=1), axis=1) @ pd.crosstab(frame["pas"], frame["id"]).to_numpy()
    )
    assert_close(model.log_likelihood_, logsumexp(conditional_log_likelihoods, b=weights[:, None], axis=0).sum(), 2e-3)
