"""Every model, with every option, builds every table or raises SkpasError.

Each table is built twice, from frequency-weighted rows and from the expanded rows. Both must agree with each other
and with the model's predictions or summary.
"""

from functools import cache, partial

import numpy as np
import pytest
from scipy import stats
from support import (
    MODEL_FACTORIES,
    TREATED,
    assert_close,
    assert_probabilities,
    assert_same_table,
    expand_counts,
    load_dataset,
)

from skpas import compare_models
from skpas.exceptions import SkpasError

FAMILY_FACTORIES = MODEL_FACTORIES | {
    "partial": partial(MODEL_FACTORIES["ordinal"], nonproportional=["time"]),
    "partial adjacent": partial(MODEL_FACTORIES["adjacent"], nonproportional=["time"]),
}
ORDINAL_FAMILIES = {"ordinal", "adjacent", "partial", "partial adjacent"}
OPTION_PARAMETERS = {
    "plain": {},
    "firth": {"firth": True},
    "ridge": {"alpha": 2.0},
    "lasso": {"alpha": 2.0, "l1_ratio": 1.0},
    "cluster": {"cluster": "id"},
    "detected": {"cluster": None},
    "random": {},
    "elastic-net": {"alpha": 2.0, "l1_ratio": 0.5},
    "slope": {},
    "crossed": {},
    "offset": {},
}
OPTION_TERMS = {
    "random": "(1 | id)",
    "slope": "(1 + time | id)",
    "crossed": "(1 | id) + (1 | rater)",
    "offset": "offset(volume / 20)",
}
SHARED_OPTIONS = [
    *("plain", "firth", "ridge", "lasso", "cluster", "detected", "random"),
    *("firth cluster", "firth random", "ridge cluster", "ridge random", "random cluster"),
]
# Each of the remaining options is paired with one or two families, to limit the run time.
CASES = [(family, option) for family in FAMILY_FACTORIES for option in SHARED_OPTIONS] + [
    ("ordinal", "slope"),
    ("sequential", "crossed"),
    ("partial adjacent", "crossed"),
    ("binary", "firth slope"),
    ("adjacent", "ridge slope offset"),
    ("partial", "offset detected"),
    ("binary", "offset random"),
    ("ordinal", "offset elastic-net"),
    ("multinomial", "elastic-net"),
]
FRAME = load_dataset("repeated").assign(rater=lambda frame: np.arange(len(frame)) % 6)
EXPANDED_FRAME = expand_counts(FRAME)

LIKELIHOOD_TABLES = {"profile", "anova", "proportional_odds", "goodness_of_fit"}
"""The tables that a shrunken estimate does not support."""


@cache
def fit_model(family, option, weighted, terms="group + time"):
    parameters = {"cluster": False} | {
        name: value for option_name in option.split() for name, value in OPTION_PARAMETERS[option_name].items()
    }
    option_terms = [OPTION_TERMS[name] for name in option.split() if name in OPTION_TERMS]
    model = FAMILY_FACTORIES[family](" + ".join([f"pas ~ {terms}", *option_terms]), **parameters)
    return model.fit(FRAME, sample_weight=FRAME["count"]) if weighted else model.fit(EXPANDED_FRAME)


def compute_mean_predictions(predict):
    return [
        np.mean(np.asarray(predict(EXPANDED_FRAME.assign(group=group))), axis=0) for group in ("control", "treated")
    ]


def check_intervals(table, model):
    if model.alpha:
        assert table.reindex(columns=["p_value"]).isna().all(axis=None)
    else:
        assert ((table["conf_low"] <= table["estimate"]) & (table["estimate"] < table["conf_high"])).all()


def check_summary(table, model):
    check_intervals(table, model)
    slopes = table[~table["term"].str.startswith(("SD(", "Cor("))]
    assert_close(slopes["odds_ratio"], np.exp(slopes["estimate"]))
    treated = table.loc[table["term"] == TREATED, "estimate"]
    assert_close(treated, np.ravel(model.coef_[..., 0])[: len(treated)])
    if not model.alpha:
        assert list(slopes["p_value"] < 0.05) == list(slopes["conf_low"] * slopes["conf_high"] > 0)


def check_hypothesis_tests(table, model):
    rows_with_p_value = table.dropna(subset="p_value")
    assert len(rows_with_p_value)
    assert ((rows_with_p_value["statistic"] >= 0) & (rows_with_p_value["df"] >= 1)).all()
    assert rows_with_p_value["p_value"].between(1e-6, 1).all()
    if model.cluster is False and "id" not in model.formula:
        assert_close(
            rows_with_p_value["p_value"], stats.chi2.sf(rows_with_p_value["statistic"], rows_with_p_value["df"])
        )


def check_anova(table, model):
    check_hypothesis_tests(table, model)
    assert list(table["term"]) == ["group", "time"]
    has_common_slope = model.coef_.ndim == 1 or bool(getattr(model, "nonproportional", None))
    df_per_term = len(np.atleast_2d(model.coef_))
    assert list(table["df"]) == [1 if has_common_slope else df_per_term, df_per_term]


def check_contrasts(table, model):
    check_intervals(table, model)
    assert_close(table["estimate"], np.ravel(model.coef_[..., 0])[: len(table)])


def check_risk_difference(table, model):
    check_intervals(table, model)
    assert_close(table["estimate"], np.diff(compute_mean_predictions(model.predict_risk)), 1e-4)


def check_margins(table, model):
    check_intervals(table, model)
    assert_close(table["estimate"], np.concatenate(compute_mean_predictions(model.predict_category_proba)), 1e-4)
    assert not ((table["conf_low"] < 0) | (table["conf_high"] > 1)).any()


def check_comparison(table, model):
    assert_close(table.iloc[1][["log_likelihood", "aic", "bic"]], [model.log_likelihood_, model.aic_, model.bic_])
    if model.alpha:
        assert table["p_value"].isna().all()
    else:
        assert_close(table["p_value"].iloc[1], model.anova().to_frame()["p_value"].iloc[0], 1e-4)


TABLES = {
    "summary": (lambda get_model: get_model().summary(), check_summary),
    "profile": (lambda get_model: get_model().summary(method="profile"), check_summary),
    "anova": (lambda get_model: get_model().anova(), check_anova),
    "comparison": (lambda get_model: compare_models(get_model("time"), get_model()), check_comparison),
    "contrasts": (lambda get_model: get_model().contrasts("group"), check_contrasts),
    "risk_difference": (lambda get_model: get_model().contrasts("group", at_least=6), check_risk_difference),
    "margins": (lambda get_model: get_model().margins("group"), check_margins),
    "proportional_odds": (lambda get_model: get_model().check_proportional_odds(), check_hypothesis_tests),
    "goodness_of_fit": (lambda get_model: get_model().goodness_of_fit(), check_hypothesis_tests),
}


@pytest.mark.parametrize(("family", "option"), CASES)
def test_weighted_and_expanded_predictions_are_consistent(family, option):
    weighted, expanded = fit_model(family, option, True), fit_model(family, option, False)
    assert weighted.firth_ == ("firth" in option)
    assert hasattr(weighted, "check_proportional_odds") == (family in ORDINAL_FAMILIES)
    assert_probabilities(weighted.predict_proba(FRAME))
    assert_close(weighted.predict_proba(FRAME), expanded.predict_proba(FRAME))
    assert_close(weighted.predict_risk(FRAME), weighted.predict_category_proba(FRAME)["6-8"], 1e-12)
    assert_close(weighted.score(FRAME), expanded.score(FRAME))


@pytest.mark.parametrize(
    ("family", "option", "name"),
    [
        (family, option, name)
        for family, option in CASES
        for name in TABLES
        if (name != "proportional_odds" or family in ORDINAL_FAMILIES) and (name != "profile" or "firth" not in option)
    ],
)
def test_weighted_and_expanded_tables_are_consistent(family, option, name):
    build_table, check_table = TABLES[name]
    weighted, expanded = partial(fit_model, family, option, True), partial(fit_model, family, option, False)
    model = weighted()
    if model.alpha and name in LIKELIHOOD_TABLES:
        with pytest.raises(SkpasError) as error_info:
            build_table(weighted)
        assert error_info.value.code == ("profile_unavailable" if name == "profile" else "inference_unsupported")
        assert error_info.value.fields["parameter"] == ("method" if name == "profile" else "alpha")
        return
    table = build_table(weighted)
    check_table(table.to_frame(), model)
    assert_same_table(table, build_table(expanded), 1e-4)
    assert str(table).strip()
