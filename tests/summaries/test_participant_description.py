"""What every table of a model says about participants."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, get_summary_row, raises_error

from skpas import BinaryPAS, OrdinalPAS, compare_models
from skpas._diagnostics import select_diagnostics
from skpas.datasets import make_swallows
from skpas.exceptions import DataError

TABLE_BUILDERS = {
    "summary": lambda model: model.summary(),
    "anova": lambda model: model.anova(),
    "odds ratios": lambda model: model.contrasts("group"),
    "risk differences": lambda model: model.contrasts("group", at_least=6),
    "margins": lambda model: model.margins("group"),
    "comparison": lambda model: compare_models(model, model),
    "proportional odds": lambda model: model.check_proportional_odds(),
    "goodness of fit": lambda model: model.goodness_of_fit(),
}
parametrize_tables = pytest.mark.parametrize("build_table", TABLE_BUILDERS.values(), ids=list(TABLE_BUILDERS))
FRAME = make_swallows(20, random_state=0)


def fit_model(frame, terms="group + time", **options):
    return OrdinalPAS(f"pas ~ {terms}", scheme="three-level", **options).fit(frame)


@parametrize_tables
def test_header_names_participant_column(build_table):
    frame = FRAME.rename(columns={"id": "patient"})
    for model in (fit_model(frame), fit_model(frame, "group + time + (1 | patient)")):
        table = build_table(model)
        assert dict(table.facts)["Participants"] == "20 (patient)"
        assert "Shared identifiers" not in dict(table.facts)
        assert not select_diagnostics(table.notes, "missing_within_levels")
    assert "Participants" not in dict(build_table(fit_model(frame, cluster=False)).facts)


@parametrize_tables
def test_tied_participant_columns_raise_from_tables_only(build_table):
    frame = FRAME.rename(columns={"id": "patient"}).assign(subject=np.arange(len(FRAME)) % 16)
    model = fit_model(frame)
    assert_close(model.predict_proba(frame), fit_model(frame, cluster=False).predict_proba(frame), 1e-12)
    with raises_error(DataError, "ambiguous_participants", "patient", "subject"):
        build_table(model)


@pytest.mark.parametrize("name", ["summary", "anova", "odds ratios", "margins", "comparison"])
@pytest.mark.parametrize("is_numeric", [False, True])
def test_dropout_without_random_intercept_warns(name, is_numeric):
    frame = FRAME[~(FRAME["id"].isin(FRAME["id"].unique()[:3]) & (FRAME["time"] == "later"))]
    frame = frame.assign(time=(frame["time"] == "later") * 12) if is_numeric else frame
    (note,) = select_diagnostics(TABLE_BUILDERS[name](fit_model(frame)).notes, "missing_within_levels")
    assert (note.severity, note.fields["columns"]) == ("warning", ("time",))
    assert "3 lack" in note
    assert "(1 | id)" in note
    mixed_table = TABLE_BUILDERS[name](fit_model(frame, "group + time + (1 | id)"))
    assert not select_diagnostics(mixed_table.notes, "missing_within_levels")


@pytest.mark.parametrize(("name", "levels"), [("group", ["a", "b"]), ("therapy", ["sham", "active"]), ("arm", [0, 1])])
@pytest.mark.parametrize("random_term", ["", " + (1 | id)"])
def test_header_reports_identifiers_that_arms_share(name, levels, random_term):
    unsafe_counts = np.array([0, 1, 2, 3, 5, 6, 1, 2, 4, 5, 6, 7])
    pas = np.where(np.arange(8) < unsafe_counts[:, None], 8, 1).ravel()
    frame = pd.DataFrame({"id": np.tile(np.arange(6).repeat(8), 2), name: np.repeat(levels, 48), "pas": pas})
    model = BinaryPAS(f"pas ~ {name}{random_term}", scheme="unsafe").fit(frame)
    expected = f"Each id occurs in both levels of {name}. If those are different people, use (1 | {name}:id)."
    assert dict(model.anova().facts)["Shared identifiers"] == expected
    composite = BinaryPAS(f"pas ~ {name} + (1 | {name}:id)", scheme="unsafe").fit(frame)
    assert composite.anova().facts == [("Participants", f"12 ({name}:id)")]


def test_detected_cluster_does_not_prevent_test_of_random_intercept():
    mixed = fit_model(FRAME, "group + time + (1 | id)")
    detected, independent = (compare_models(fit_model(FRAME, cluster=value), mixed) for value in (None, False))
    assert detected.to_frame()["p_value"][1] == pytest.approx(independent.to_frame()["p_value"][1])


def test_detected_cluster_gives_errors_of_named_cluster():
    detected, named = (get_summary_row(fit_model(FRAME, cluster=value), "time[T.later]") for value in (None, "id"))
    assert_close(detected[["std_error", "df"]], named[["std_error", "df"]], 1e-7)
