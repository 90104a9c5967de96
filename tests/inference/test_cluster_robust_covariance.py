"""Cluster-robust standard errors and hypothesis tests."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    TREATED,
    assert_close,
    get_summary_column,
    get_summary_frame,
    get_summary_row,
    load_dataset,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, OrdinalPAS, SequentialPAS, compare_models
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FIXED_FORMULA = "pas ~ group + time"


@pytest.fixture
def frame():
    return load_dataset("repeated")


@parametrize_estimators
def test_clustering_changes_only_standard_errors(make_model, frame):
    clustered, unclustered = (
        make_model(FIXED_FORMULA, cluster="id").fit(frame),
        make_model(FIXED_FORMULA, cluster=False).fit(frame),
    )
    assert_close(get_summary_frame(clustered)["estimate"], get_summary_frame(unclustered)["estimate"], 1e-8)
    assert_close(clustered.predict_proba(frame.drop(columns="id")), unclustered.predict_proba(frame), 1e-8)
    n_stage_participants = frame.query("pas >= 3")[
        "id"
    ].nunique()  # A later stage counts only the participants who reach it.
    second_stage = isinstance(clustered, SequentialPAS) & (
        get_summary_frame(clustered).reset_index()["logit"] == "6-8 vs 3-5"
    )
    assert list(get_summary_frame(clustered)["df"]) == list(np.where(second_stage, n_stage_participants - 1, 23))
    assert (
        get_summary_column(clustered, TREATED, "std_error")[-1]
        > get_summary_column(unclustered, TREATED, "std_error")[-1]
    )


@parametrize_estimators
def test_cluster_standard_errors_are_invariant_to_row_replication(make_model, frame):
    original, replicated = (
        get_summary_frame(make_model(FIXED_FORMULA, cluster="id").fit(rows)) for rows in (frame, pd.concat([frame] * 5))
    )
    assert_close(replicated[["estimate", "std_error", "p_value"]], original[["estimate", "std_error", "p_value"]], 1e-6)


@pytest.mark.parametrize("small_sample", [True, False])
def test_anova_and_model_comparison_use_robust_wald_tests(small_sample, frame):
    reduced, full = (
        OrdinalPAS(formula, scheme="depth", cluster="id", small_sample=small_sample).fit(frame)
        for formula in ("pas ~ time", FIXED_FORMULA)
    )
    expected = get_summary_row(full, TREATED)["p_value"]
    assert_close(full.anova().to_frame().set_index("term").loc["group", "p_value"], expected, 1e-8)
    assert_close(compare_models(reduced, full).to_frame()["p_value"].iloc[1], expected, 1e-8)


def test_robust_proportional_odds_test_is_invariant_to_row_replication(frame):
    original, replicated = (
        OrdinalPAS(FIXED_FORMULA, scheme="three-level", cluster="id").fit(rows).check_proportional_odds().to_frame()
        for rows in (frame, pd.concat([frame] * 5))
    )
    robust = original["test"].str.contains("Wald")
    assert_close(replicated.loc[robust, "p_value"], original.loc[robust, "p_value"], 1e-6)


@parametrize_estimators
@pytest.mark.parametrize("terms", ["group + consistency", "group + age"])
def test_clustered_goodness_of_fit_does_not_grow_with_row_replication(make_model, terms):
    frame = load_dataset().assign(id=np.arange(400), age=lambda rows: rows["age"] + np.arange(400) / 1e4)
    model = make_model(f"pas ~ {terms}", small_sample=False)
    independent = model.fit(frame).goodness_of_fit().to_frame()
    clustered = model.fit(pd.concat([frame] * 3)).goodness_of_fit().to_frame()
    assert list(clustered["df"]) == list(independent["df"])
    assert_allclose(clustered["statistic"], independent["statistic"], rtol=0.25)


def test_clustered_pearson_test_matches_closed_form():
    frame = pd.concat([load_dataset().assign(id=np.arange(400) % 40)] * 3)
    clustered, independent = (
        BinaryPAS("pas ~ group + consistency", scheme="unsafe", cluster=value).fit(frame) for value in ("id", False)
    )
    risk = independent.predict_risk(frame, at_least=3)
    design = model_matrix("group * consistency", frame).to_numpy(float)
    weighted = design.T * risk * (1 - risk)
    added = design[:, 4:] - design[:, :4] @ np.linalg.solve(weighted[:4] @ design[:, :4], weighted[:4] @ design[:, 4:])
    scores = pd.get_dummies(frame["id"]).to_numpy(float).T @ (added.T * ((frame["pas"] >= 3).to_numpy() - risk)).T
    design_effect = np.linalg.solve((added.T * risk * (1 - risk)) @ added, scores.T @ scores).trace() / 2 * 40 / 39
    actual, plain = (model.goodness_of_fit().to_frame() for model in (clustered, independent))
    assert_close(actual["p_value"], stats.f.sf(plain["statistic"] / design_effect / 2, 2, 39), 1e-4)


def test_unknown_cluster_column_raises_with_column_name(frame):
    with raises_error(SkpasError, "unknown_column", "patient"):
        OrdinalPAS(FIXED_FORMULA, cluster="patient").fit(frame)


def test_single_cluster_raises(frame):
    with pytest.raises(SkpasError, match="id"):
        OrdinalPAS(FIXED_FORMULA, cluster="id").fit(frame.assign(id="P01")).summary()


@pytest.mark.parametrize(("formula", "cluster"), [("pas ~ . + (1 | id)", None), ("pas ~ .", "id")])
def test_dot_formula_excludes_participant_column(formula, cluster, frame):
    model = OrdinalPAS(formula, scheme="depth", cluster=cluster).fit(frame[["id", "group", "time", "pas"]])
    assert list(model.anova().to_frame()["term"]) == ["group", "time"]
