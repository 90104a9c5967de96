"""Rank-deficient design matrices, and invariance to reparameterization."""

import numpy as np
import pytest
from support import (
    THIN,
    TREATED,
    assert_close,
    assert_same_fit,
    get_summary_column,
    get_summary_frame,
    get_summary_row,
    join_notes,
    load_dataset,
    make_balanced_frame,
    parametrize_estimators,
    warns_diagnostic,
)

from skpas import OrdinalPAS
from skpas.exceptions import AliasingWarning

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"


@pytest.fixture
def empty_cell_fit():
    frame = load_dataset().query("not (group == 'treated' and consistency == 'thin')")
    with warns_diagnostic(AliasingWarning, "aliased_columns", "thin"):
        return frame, OrdinalPAS("pas ~ group * consistency", scheme="categorical").fit(frame)


@parametrize_estimators
@pytest.mark.parametrize(("factor", "origin"), [(1000, 0), (1e-3, 0), (1, 1e5)])
def test_fit_is_invariant_to_affine_predictor_transform(make_model, factor, origin):
    original = make_model("pas ~ group + age").fit(load_dataset())
    transformed = make_model("pas ~ group + age").fit(
        load_dataset().assign(age=lambda rows: rows["age"] * factor + origin)
    )
    assert_close(transformed.log_likelihood_, original.log_likelihood_, 1e-6)
    assert_close(get_summary_column(transformed, "age") * factor, get_summary_column(original, "age"), 1e-7)
    for term in ("age", TREATED):
        assert_close(get_summary_column(transformed, term, "p_value"), get_summary_column(original, term, "p_value"))


@parametrize_estimators
@pytest.mark.parametrize(
    "extra",
    [lambda rows: rows["age"] * 12, lambda rows: rows["age"] - 3 * (rows["group"] == "treated"), 7.0, 0.0],
    ids=["multiple", "combination", "constant", "zero"],
)
def test_aliased_column_is_reported_and_other_estimates_are_unchanged(make_model, extra):
    frame = load_dataset().assign(extra=extra)
    with warns_diagnostic(AliasingWarning, "aliased_columns", "extra"):
        model = make_model("pas ~ group + age + extra").fit(frame)
    reduced_model = make_model("pas ~ group + age").fit(frame)
    numeric_columns = ["estimate", "std_error", "p_value"]
    assert get_summary_frame(model).xs("extra", level="term")[numeric_columns].isna().all(axis=None)
    assert np.isnan(model.coef_[..., -1]).all()
    assert_close(
        get_summary_frame(model).loc[get_summary_frame(reduced_model).index, numeric_columns],
        get_summary_frame(reduced_model)[numeric_columns],
        1e-6,
    )
    assert_close([model.aic_, model.bic_], [reduced_model.aic_, reduced_model.bic_], 1e-6)
    assert_close(model.predict_proba(frame), reduced_model.predict_proba(frame), 1e-6)
    assert "extra" in join_notes(model.summary())


def test_empty_interaction_cell_is_aliased(empty_cell_fit):
    frame, model = empty_cell_fit
    cell_means_model = OrdinalPAS("pas ~ cell", scheme="categorical").fit(
        frame.assign(cell=frame["group"] + frame["consistency"])
    )
    assert np.isnan(get_summary_row(model, f"{TREATED}:{THIN}")["estimate"])
    assert_close(
        get_summary_row(model, TREATED)["estimate"],
        get_summary_row(cell_means_model, "cell[T.treatednectar]")["estimate"],
    )
    assert_close([model.log_likelihood_, model.aic_], [cell_means_model.log_likelihood_, cell_means_model.aic_])
    assert model.anova().to_frame().set_index("term").loc["group:consistency", "df"] == 1


def test_contrast_in_empty_cell_is_nan(empty_cell_fit):
    table = empty_cell_fit[1].contrasts("group", by="consistency").to_frame().set_index("consistency")
    assert table["estimate"].isna().to_dict() == {"nectar": False, "puree": False, "thin": True}


@pytest.mark.parametrize("formula", ["pas ~ 0 + consistency", "pas ~ consistency - 1"])
def test_ordinal_fit_is_invariant_to_intercept_removal(formula):
    assert_same_fit(OrdinalPAS(formula).fit(make_balanced_frame()), OrdinalPAS(FORMULA).fit(make_balanced_frame()))


def test_coefficient_with_empty_reference_cell_is_nan():
    frame = load_dataset().query("not (group == 'treated' and consistency == 'nectar')")
    with warns_diagnostic(AliasingWarning, "aliased_columns", "treated"):
        model = OrdinalPAS("pas ~ group * consistency", scheme="depth").fit(frame)
    control = get_summary_row(model, "consistency[T.thin]")["estimate"]
    assert np.isnan(model.coef_).tolist() == [True, False, False, True, True]
    assert np.isnan(get_summary_row(model, TREATED)["estimate"])
    assert_close(model.contrasts("consistency", by={"group": "control"}).to_frame()["estimate"].iloc[1], control)


@pytest.mark.parametrize("terms", ["consistency + dye + age", "dye + consistency + age"])
def test_partially_aliased_factors_report_only_estimable_effects(terms):
    frame = load_dataset()
    frame["dye"] = np.where(frame["consistency"] != "thin", "blue", np.where(frame.index % 2, "green", "white"))
    with warns_diagnostic(AliasingWarning, "aliased_columns", "dye"):
        model = OrdinalPAS(f"pas ~ {terms}", scheme="depth").fit(frame)
    cell_means_model = OrdinalPAS("pas ~ cell + age", scheme="depth").fit(
        frame.assign(cell=frame["consistency"] + frame["dye"])
    )
    estimable = model.summary().to_frame().query("logit == 'all'").set_index("term")["estimate"].dropna()
    assert estimable.index.tolist() == ["consistency[T.puree]", "age"]
    assert_close(
        estimable, [get_summary_row(cell_means_model, term)["estimate"] for term in ("cell[T.pureeblue]", "age")]
    )
    dyes = model.contrasts("dye").to_frame().set_index("contrast")["estimate"].dropna()
    green, white = (get_summary_row(cell_means_model, f"cell[T.thin{dye}]")["estimate"] for dye in ("green", "white"))
    assert dyes.index.tolist() == ["white vs green"]
    assert_close(dyes, white - green)
