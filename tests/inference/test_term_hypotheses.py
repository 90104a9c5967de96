"""Hypotheses that anova, contrasts and margins test, and those that they reject as undefined."""

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    load_dataset,
    make_frame_from_counts,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, OrdinalPAS
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("table", ["contrasts", "margins"])
def test_risk_threshold_inside_category_raises(table):
    frame = make_frame_from_counts("group", control={1: 40, 3: 50, 7: 10}, treated={1: 75, 3: 15, 7: 10})
    with raises_error(SkpasError, "cut_splits_category", 6):
        getattr(BinaryPAS("pas ~ group", scheme="unsafe").fit(frame), table)("group", at_least=6)
    valid_table = getattr(BinaryPAS("pas ~ group", scheme="aspiration").fit(frame), table)("group", at_least=6)
    assert_close(valid_table.to_frame()["estimate"], 0 if table == "contrasts" else 0.1)


@parametrize_estimators
@pytest.mark.parametrize(
    "terms",
    [("group:age", "consistency:age"), ("group:consistency", "group:heavy"), ("0", "group", "consistency", "age")],
    ids=" + ".join,
)
def test_anova_matches_refit_without_each_term(make_model, terms):
    frame = load_dataset().assign(heavy=lambda rows: np.where(rows["count"] > 1, "yes", "no"))
    model = make_model(f"pas ~ {' + '.join(terms)}").fit(frame)
    table = model.anova().to_frame()
    assert table["term"].tolist() == [term for term in terms if term != "0"]
    for test in table.itertuples():
        reduced_model = make_model(f"pas ~ {' + '.join(term for term in terms if term != test.term)}").fit(frame)
        likelihood_ratio = 2 * (model.log_likelihood_ - reduced_model.log_likelihood_)
        assert_close(
            [test.statistic, test.df], [likelihood_ratio, (likelihood_ratio + model.aic_ - reduced_model.aic_) / 2]
        )


def test_interaction_contrast_without_interaction_term_raises():
    model = OrdinalPAS("pas ~ group + consistency").fit(load_dataset())
    with raises_error(SkpasError, "missing_interaction", "consistency:group"):
        model.contrasts("group", by="consistency", interaction=True)


@pytest.mark.parametrize("table", ["contrasts", "margins"])
@pytest.mark.parametrize("at_least", [1, 3, 8])
def test_risk_threshold_outside_observed_range_raises(table, at_least):
    model = OrdinalPAS("pas ~ group").fit(load_dataset().query("3 <= pas <= 7"))
    with raises_error(SkpasError, "invalid_cut", at_least):
        getattr(model, table)("group", at_least=at_least)


@parametrize_estimators
def test_contrast_repeated_at_each_level_of_an_additive_factor_is_adjusted_once(make_model):
    model = make_model("pas ~ group + consistency").fit(load_dataset())
    expected, actual = model.contrasts("group").to_frame(), model.contrasts("group", by="consistency").to_frame()
    assert len(actual) > len(expected)
    assert_close(actual["p_value"], np.tile(expected["p_value"], len(actual) // len(expected)))


def test_distinct_contrasts_with_equal_estimates_are_adjusted_separately():
    frame = make_frame_from_counts("group", control={1: 40, 3: 60}, treated={1: 60, 3: 40})
    model = BinaryPAS("pas ~ group * site").fit(pd.concat([frame.assign(site="A"), frame.assign(site="B")]))
    adjusted, plain = (model.contrasts("group", by="site", adjust=name).to_frame() for name in ("holm", None))
    assert_close(adjusted["p_value"], 2 * plain["p_value"])
