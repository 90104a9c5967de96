"""Risk ratios, numbers needed to treat and non-inferiority tests."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from statsmodels.stats.contingency_tables import Table2x2
from support import (
    MODEL_FACTORIES,
    assert_close,
    compute_jacobian,
    load_dataset,
    make_frame_from_counts,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, MultinomialPAS
from skpas.exceptions import SkpasError
from skpas.summaries.contrasts import format_nnt

FRAME, REPEATED = load_dataset(), load_dataset("repeated")


def test_risk_ratio_and_nnt_match_the_two_by_two_table():
    frame = make_frame_from_counts("arm", control={1: 30, 8: 20}, treated={1: 40, 8: 10})
    model, expected = BinaryPAS("pas ~ arm", scheme="aspiration").fit(frame), Table2x2([[10, 40], [20, 30]])
    row = model.contrasts("arm", at_least=6, measure="ratio").to_frame().iloc[0]
    assert_close(row[["risk_ratio", "rr_low", "rr_high"]], [0.5, *expected.riskratio_confint()])
    assert_close(row[["estimate", "p_value"]], [np.log(0.5), expected.riskratio_pvalue()])
    table, half_width = model.contrasts("arm", at_least=6, measure="nnt"), 1.959964 * np.sqrt(0.4 / 50)
    limits = 1 / (0.2 + half_width), 1 / (0.2 - half_width)
    assert_close(table.to_frame()[["nnt", "nnt_low", "nnt_high"]].iloc[0], [5, *limits], 1e-3)
    assert "NNTB 5.0 (NNTB 2.7 to NNTB 40.5)" in table.to_markdown()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((-10, 20, -4), "NNTH 10.0 (NNTB 20.0 to ∞ to NNTH 4.0)"),
        ((-10, -20, -4), "NNTH 10.0 (NNTH 20.0 to NNTH 4.0)"),
        ((-np.inf, 8, -8), "∞ (NNTB 8.0 to ∞ to NNTH 8.0)"),
        ((4, np.nan, np.nan), "NNTB 4.0"),
    ],
)
def test_nnt_is_displayed_as_benefit_and_harm(values, expected):
    assert format_nnt(*values) == expected


def test_adjusted_risk_ratios_match_the_delta_method_on_statsmodels():
    frame = FRAME.assign(event=(FRAME["pas"] >= 6) * 1, treated=(FRAME["group"] == "treated") * 1)
    reference = smf.logit("event ~ treated + age", frame).fit(disp=False)

    def compute_log_ratio(params):
        risks = [
            (1 / (1 + np.exp(-params[0] - params[1] * arm - params[2] * frame["age"].to_numpy()))) for arm in (0, 1)
        ]
        return np.log(risks[1].mean() / risks[0].mean())

    params = reference.params.to_numpy()
    gradient = compute_jacobian(compute_log_ratio, params)
    estimate, std_error = compute_log_ratio(params), np.sqrt(gradient @ reference.cov_params() @ gradient)
    model = BinaryPAS("pas ~ group + age", scheme="aspiration").fit(frame)
    row = model.contrasts("group", at_least=6, measure="ratio", margin=1.25).to_frame().iloc[0]
    p_value = stats.norm.cdf((estimate - np.log(1.25)) / std_error)
    assert_close(row[["estimate", "std_error", "p_value"]], [estimate, std_error, p_value])
    interval = model.predict_risk_interval(frame)
    limits = reference.get_prediction(frame, which="linear").conf_int()
    assert_close(interval, np.column_stack([reference.predict(frame), expit(limits)]))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=4, max_size=4))
def test_reversing_the_levels_inverts_the_ratio_and_negates_the_nnt(counts):
    frame = make_frame_from_counts("arm", a={1: counts[0], 8: counts[1]}, b={1: counts[2], 8: counts[3]})
    model = BinaryPAS("pas ~ arm", scheme="aspiration").fit(frame)
    for measure, names, transform in (
        ("ratio", ["rr_low", "rr_high"], np.log),
        ("nnt", ["nnt_low", "nnt_high"], np.reciprocal),
    ):
        forward, backward = (
            transform(model.contrasts({"arm": list(levels)}, at_least=6, measure=measure).to_frame()[names].to_numpy())
            for levels in ("ab", "ba")
        )
        assert_close(forward, -backward[:, ::-1])


@parametrize_estimators
def test_ratio_of_risk_ratios_follows_from_the_margins(make_model):
    model = make_model("pas ~ group * time + (1 | id)").fit(REPEATED)
    risks = model.margins(["time", "group"], at_least=6).to_frame()["estimate"].to_numpy().reshape(2, 2)
    table = model.contrasts("group", by="time", interaction=True, at_least=6, measure="ratio").to_frame()
    assert_close(table["risk_ratio"], [risks[1, 1] / risks[1, 0] / (risks[0, 1] / risks[0, 0])])


@pytest.mark.parametrize("options", [{"cluster": False}, {"cluster": False, "firth": True}, {"cluster": "id"}])
@pytest.mark.parametrize(
    ("arguments", "limit"),
    [({}, "or_high"), ({"at_least": 6, "measure": "ratio"}, "rr_high")],
)
def test_margin_at_the_upper_limit_gives_half_of_alpha(options, arguments, limit):
    model = MODEL_FACTORIES["ordinal"]("pas ~ group + time", **options).fit(REPEATED)
    levels = ["control", "treated"][:: 1 if model.contrasts("group").to_frame()["estimate"].item() > 0 else -1]
    two_sided = model.contrasts({"group": levels}, level=0.9, **arguments).to_frame()
    table = model.contrasts({"group": levels}, level=0.9, margin=two_sided[limit].item(), **arguments)
    assert_close(table.to_frame()["p_value"], [0.05], 2e-4)
    assert_close(table.to_frame()[limit], two_sided[limit])


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"measure": "ratio"}, "at_least"),
        ({"measure": "odds", "at_least": 6}, "measure"),
        ({"measure": "nnt", "at_least": 6, "by": "age", "interaction": True}, "interaction"),
        ({"measure": "nnt", "at_least": 6, "margin": 0.1}, "margin"),
        *(({"margin": margin}, "ratio, above 1") for margin in (0.1, 1, np.inf, np.nan, "2", True)),
        *(({"margin": margin, "at_least": 6}, "between 0 and 1") for margin in (-0.1, 0, 5)),
    ],
)
def test_misuse_is_an_error(arguments, name):
    with raises_error(SkpasError, "invalid_parameter", name):
        BinaryPAS("pas ~ group + age", scheme="aspiration").fit(FRAME).contrasts("group", **arguments)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
@pytest.mark.parametrize("term", ["", " + (1 | id)"])
def test_only_a_separated_risk_ratio_has_no_interval(term):
    frame = REPEATED.assign(pas=REPEATED["pas"].where(REPEATED["group"] == "control", 1))
    model = BinaryPAS(f"pas ~ group + time{term}", scheme="unsafe").fit(frame)
    separated, other = (model.contrasts(name, at_least=3, measure="ratio").to_frame() for name in ("group", "time"))
    assert separated["risk_ratio"].item() < 0.1
    assert term or separated[["rr_low", "rr_high", "p_value"]].isna().all(axis=None)
    assert not separated["p_value"].item() > 0.05
    assert other["rr_low"].item() < other["risk_ratio"].item() < other["rr_high"].item()


def test_margin_is_refused_without_tests_or_a_direction():
    with raises_error(SkpasError, "inference_unsupported", "margin"):
        BinaryPAS("pas ~ group", scheme="aspiration", alpha=1).fit(FRAME).contrasts("group", margin=2)
    with raises_error(SkpasError, "invalid_parameter", "reference"):
        MultinomialPAS("pas ~ group", scheme="three-level", reference="6-8").fit(FRAME).contrasts("group", margin=2)
