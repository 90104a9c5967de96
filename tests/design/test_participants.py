"""Named, composite and detected participants in a model's rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import (
    MODEL_FACTORIES,
    TREATED,
    assert_close,
    assert_same_fit,
    get_summary_row,
    load_dataset,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, OrdinalPAS
from skpas._data.frames import Frame
from skpas._design.formula import parse_formula
from skpas._design.model_frame import build_model_frame
from skpas.exceptions import DataError


def load_named_participants():
    frame = load_dataset("repeated")
    return frame.assign(id="Secret" + frame["id"].astype(str))


@parametrize_estimators
@pytest.mark.parametrize("formula", ["pas ~ group * time", "pas ~ group + scale(age)", "pas ~ ."])
def test_detection_changes_no_estimate_and_keeps_no_identifier(make_model, formula):
    frame = load_named_participants()
    frame.loc[::15, "id"] = None
    detected, independent = (make_model(formula, cluster=cluster).fit(frame) for cluster in (None, False))
    assert np.array_equal(detected.coef_, independent.coef_)
    assert np.array_equal(detected.predict_proba(frame.drop(columns="id")), independent.predict_proba(frame))
    assert b"Secret" not in pickle.dumps(detected)


@parametrize_estimators
@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_detected_participants_equal_named_ones_after_dropped_and_weighted_rows(make_model):
    frame = load_dataset("repeated")
    frame.loc[::9, "time"] = None
    weights = frame["count"] * (frame.index % 7 > 0)
    models = [make_model("pas ~ group + time", cluster=c).fit(frame, sample_weight=weights) for c in (None, "id")]
    assert_same_fit(*models)


def test_detected_participants_keep_their_codes_across_stages():
    frame = load_dataset("repeated").sample(frac=1, random_state=0)
    models = [MODEL_FACTORIES["sequential"]("pas ~ group + time", cluster=c).fit(frame) for c in (None, "id")]
    assert_close(*(model.anova().to_frame()["p_value"] for model in models))


def test_counts_for_each_participant_are_clustered_as_their_swallows():
    swallows = load_dataset("repeated").eval("unsafe = pas > 2").eval("safe = ~unsafe")
    counts = swallows.groupby(["id", "group"], as_index=False)[["safe", "unsafe"]].sum()
    assert_same_fit(
        BinaryPAS("safe + unsafe ~ group").fit(counts), BinaryPAS("unsafe ~ group", cluster="id").fit(swallows)
    )


def test_identifiers_that_restart_in_each_arm():
    unsafe_counts = {"control": [0, 1, 2, 3, 5, 6], "treated": [1, 2, 4, 5, 6, 7]}
    rows = [(arm, i, k < n) for arm, counts in unsafe_counts.items() for i, n in enumerate(counts) for k in range(8)]
    frame = pd.DataFrame(rows, columns=["group", "id", "unsafe"])
    clustered = BinaryPAS("unsafe ~ group", cluster=["group", "id"]).fit(frame)
    assert_close(get_summary_row(clustered, TREATED)["p_value"], 0.372, 5e-4)
    numbered = frame.assign(id=np.arange(96) // 8)
    mixed = BinaryPAS("unsafe ~ . + (1 | group:id)").fit(frame)
    assert_same_fit(mixed, BinaryPAS("unsafe ~ group + (1 | id)").fit(numbered))


@pytest.mark.parametrize("name", ["id", "Paciente", "Surname", "Kennung"])
@pytest.mark.parametrize("has_repeats", [True, False])
@pytest.mark.parametrize("formula", [None, "pas ~ ."])
def test_identifier_is_never_an_implicit_predictor(name, has_repeats, formula):
    frame = load_named_participants()[["id", "age", "pas"]].rename(columns={"id": name})
    frame = frame if has_repeats else frame.drop_duplicates(name)
    model = OrdinalPAS(formula, scheme="unsafe").fit(frame, None if formula else frame["pas"])
    assert model.coef_names_ == ["age"]
    assert b"Secret" not in pickle.dumps(model.remove_data())


def test_coded_predictors_remain_implicit_predictors():
    frame = load_dataset("repeated")[["id", "pas"]].assign(site_id=lambda x: x.index % 3, patient=lambda x: x.index % 2)
    assert OrdinalPAS("pas ~ .", scheme="unsafe").fit(frame).coef_names_ == ["site_id", "patient"]


def test_tie_raises_in_tables_but_not_in_prediction():
    frame = load_dataset("repeated").assign(subject=lambda rows: rows.index // 5)
    model = OrdinalPAS("pas ~ group", scheme="unsafe").fit(frame)
    assert model.predict_proba(frame).shape == (len(frame), 2)
    with raises_error(DataError, "ambiguous_participants", "'id'", "'subject'", "cluster="):
        model.summary()


@pytest.mark.parametrize(
    ("formula", "cluster", "expected_code"),
    [("(1 | rater)", None, "unmodeled_participants"), ("(1 | rater)", False, None), ("(1 | site)", None, None)],
)
def test_random_term_must_group_detected_participants(formula, cluster, expected_code):
    frame = load_dataset("repeated").assign(rater=lambda x: x.index % 6, site=lambda x: pd.factorize(x["id"])[0] // 4)
    model_frame = build_model_frame(Frame(frame), None, None, parse_formula(f"pas ~ group + {formula}"), None, cluster)
    assert getattr(model_frame.participant_error, "code", None) == expected_code


@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
@pytest.mark.parametrize("n_dropped", [0, 1, 2])
def test_rows_without_an_identifier_are_not_counted_as_a_participant(n_dropped):
    frame = load_named_participants()
    expected_count, rows = frame["id"].nunique(), frame.drop_duplicates("group", keep="last").index
    frame.loc[rows, "id"] = None
    frame["pas"] = frame["pas"].mask(frame.index.isin(rows[:n_dropped]))
    table = OrdinalPAS("pas ~ group", scheme="depth").fit(frame).summary()
    assert table.metadata["n_participants"] == expected_count
    assert dict(table.facts)["Participants"] == f"{expected_count} (id)"
    assert "Shared identifiers" not in dict(table.facts)
    notes = [note for note in table.notes if getattr(note, "code", "") == "missing_participants"]
    assert [f"for {2 - n_dropped} swallow" in note for note in notes] == [True] * (n_dropped < 2)
