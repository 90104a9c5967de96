"""Random slopes, several groupings, offsets and Laplace's approximation, from the formula to the predictions."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from support import assert_close, make_normal_grid, raises_error

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import FormulaError

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "mixed_models.json").read_text())
FRAME = pd.DataFrame(REFERENCE["data"]).assign(pas=lambda frame: np.take([1, 3, 7, 8], frame["score"]))


@cache
def fit_case(name, family):
    case = REFERENCE["cases"][name]
    rows = FRAME[FRAME["in_subset"]] if case["subset"] else FRAME
    model = (BinaryPAS if family == "binary" else OrdinalPAS)(
        f"~ time + volume + {case['terms']}", integration="laplace"
    )
    scores = rows[case["response"]].to_numpy()
    return model.fit(rows, scores > 0 if family == "binary" else scores + 1)


@pytest.mark.parametrize("family", ["binary", "ordinal"])
@pytest.mark.parametrize("name", REFERENCE["cases"])
def test_estimates_match_glmmtmb_and_clmm(name, family):
    model, expected = fit_case(name, family), REFERENCE["cases"][name][family]
    intercepts = model.intercept_ if family == "binary" else model.thresholds_
    assert_close([*intercepts, *model.coef_.ravel()], expected["coefficients"], 2e-3)
    assert_close(model.log_likelihood_, expected["log_likelihood"], 1e-3)
    sds = np.concatenate([np.sqrt(np.diag(matrix)) for matrix in model.random_covariances_.values()])
    assert_close(sorted(sds), sorted(sd for key, sd in expected["components"].items() if key.count(" ") == 1), 5e-3)


@pytest.mark.parametrize("name", ["numeric_slope", "uncorrelated", "nested", "offset", "unbalanced"])
def test_predictions_average_over_all_random_effects(name):
    model, rows = fit_case(name, "binary"), FRAME.iloc[::17].drop(columns=["id", "rater", "site"])
    columns = pd.DataFrame({"Intercept": 1.0, "time[T.b]": (rows["time"] == "b") * 1.0, "volume": rows["volume"]})
    eta = columns @ [*model.intercept_, *model.coef_[0]] + rows["exposure"] * (name == "offset")
    variances = sum((columns[list(c)] @ c * columns[list(c)]).sum(axis=1) for c in model.random_covariances_.values())
    points, weights = make_normal_grid()
    expected = expit(eta.to_numpy()[:, None] + np.outer(np.sqrt(variances), points)) @ weights
    assert_close(model.predict_proba(rows)[:, 1], expected, 1e-6)


def test_sequential_stages_equal_binary_fits_and_survive_saving(tmp_path):
    formula, rows = "pas ~ time + (1 + time | id) + (1 | rater)", FRAME.iloc[::5]
    model = SequentialPAS(formula, stages=("1-2|3-8", "3-5|6-8")).fit(FRAME)
    stages = (
        BinaryPAS(formula, scheme="unsafe").fit(FRAME),
        BinaryPAS(formula, scheme="aspiration").fit(FRAME.query("pas > 2")),
    )
    expected = stages[0].predict_risk(rows, 3) * stages[1].predict_risk(rows, 6)
    assert_close(model.remove_data().predict_risk(rows), expected, 1e-6)
    assert_close(
        model.random_covariances_[1]["(1 + time | id)"], stages[1].random_covariances_["(1 + time | id)"], 1e-4
    )
    skpas.save_model(model, tmp_path / "model.json")
    assert_close(skpas.load_model(tmp_path / "model.json").predict_risk(rows), model.predict_risk(rows), 1e-10)


@pytest.mark.parametrize("options", [{}, {"logits": "adjacent"}, {"firth": True}, {"scheme": "unsafe"}])
def test_offset_shifts_the_coefficient_of_its_column(options):
    shifted, plain = (OrdinalPAS(f"pas ~ volume{term}", **options).fit(FRAME) for term in (" + offset(volume / 4)", ""))
    assert_close(shifted.coef_ + 0.25, plain.coef_)
    assert_close(shifted.predict_proba(FRAME), plain.predict_proba(FRAME))


def test_singular_fit_is_a_result_with_a_note():
    frame = pd.concat([FRAME.assign(copy=index) for index in range(5)]).query("rater < 'r3'")
    model = BinaryPAS("pas ~ time + (1 | id) + (1 | copy)", scheme="unsafe").fit(frame)
    assert model.random_covariances_["(1 | copy)"].iloc[0, 0] == 0
    (note,) = select_diagnostics(model.result_.diagnostics, "singular_fit", "few_groups")
    assert (note.code, note.fields["terms"]) == ("singular_fit", ("(1 | copy)",))


@pytest.mark.parametrize("terms", ["(1 | bolus)", "(1 | id) + (1 | bolus)"])
def test_grouping_with_few_levels_gets_a_note(terms):
    model = BinaryPAS(f"pas ~ time + {terms}", scheme="unsafe").fit(FRAME)
    assert [note.fields["column"] for note in select_diagnostics(model.result_.diagnostics, "few_groups")] == ["bolus"]


@pytest.mark.parametrize("terms", ["(1 + time | id)", "(1 | site/id)", "(1 | id) + (1 | rater) + offset(exposure)"])
def test_tables_work_in_a_pipeline_and_after_saving(terms, tmp_path):
    pipeline = make_pipeline(skpas.PASRecoder("three-level"), OrdinalPAS(f"pas ~ time + {terms}")).fit(FRAME)
    model, rows = pipeline[-1], FRAME.iloc[::9]
    risks = [skpas.predict_risk(pipeline, FRAME.assign(time=time)).mean() for time in "ab"]
    assert_close(model.margins("time", at_least=6).to_frame()["estimate"], risks, 1e-6)
    assert_close(model.contrasts("time", at_least=6, measure="ratio").to_frame()["risk_ratio"], [risks[1] / risks[0]])
    skpas.save_model(pipeline, tmp_path / "model.json")
    loaded = skpas.load_model(tmp_path / "model.json")
    assert_close(skpas.predict_risk(loaded, rows, 6, FRAME), skpas.predict_risk(pipeline, rows, 6, FRAME), 1e-10)
    columns = ["estimate", "std_error", "df", "p_value"]
    for build_table in (lambda fitted: fitted.contrasts("time"), lambda fitted: fitted.summary(method="wald")):
        actual, expected = (build_table(fitted).to_frame()[columns] for fitted in (loaded[-1], model))
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-10)
        assert expected["p_value"].notna().any()


def test_validation_predicts_held_out_participants_with_random_slopes():
    model = BinaryPAS("pas ~ time + volume + (1 + time | id) + (1 | rater) + offset(exposure)", scheme="unsafe")
    folds = skpas.ParticipantKFold(2, random_state=0)
    table = skpas.validate(model, FRAME, at_least=3, cv=folds, random_state=0).to_frame().set_index("metric")
    assert 0.55 < table.loc["AUC", "estimate"] < 0.8


@pytest.mark.parametrize(
    ("estimator", "term"),
    [(MultinomialPAS, "(1 + time | id)"), (MultinomialPAS, "offset(volume)"), (SequentialPAS, "offset(volume)")],
)
def test_unsupported_terms_are_refused(estimator, term):
    with raises_error(FormulaError, "unsupported_term", term):
        estimator(f"pas ~ time + {term}").fit(FRAME)
