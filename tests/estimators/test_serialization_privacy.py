"""Pickled models contain no identifiers, and no training rows after remove_data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from support import (
    FIXED_FORMULA,
    LATER,
    MIXED_FORMULA,
    assert_close,
    assert_same_table,
    get_summary_frame,
    load_dataset,
    raises_error,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, SequentialPAS, ZeroCellChecker
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def frame():
    return load_dataset("repeated")


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        OrdinalPAS(MIXED_FORMULA, scheme="depth"),
        BinaryPAS("pas ~ center(age) + C(time) + (1 | id)", scheme="unsafe", cluster="id"),
        MultinomialPAS(FIXED_FORMULA, scheme="three-level", cluster="id"),
        SequentialPAS(FIXED_FORMULA, stages=("1-2|3-8", "3-5|6-8"), cluster="id"),
        make_pipeline(PASRecoder("three-level"), ZeroCellChecker(MIXED_FORMULA), OrdinalPAS(MIXED_FORMULA)),
    ],
    ids=["mixed", "both", "cluster", "sequential", "pipeline"],
)
def test_pickle_contains_no_identifiers(model, numeric, frame):
    identifiers = 731_904_000 + frame["id"].str[1:].astype("int64")
    frame["id"] = identifiers if numeric else pd.Categorical("MRN-" + identifiers.astype(str))
    frame["surname"] = "Okonkwo-Lindqvist"
    frame.index = [f"visit-{k}" for k in range(len(frame))]
    model.fit(frame, (frame["pas"] >= 3).rename(None)).predict_proba(frame)
    (model[-1] if hasattr(model, "steps") else model).summary()
    serialized, sample_identifier = pickle.dumps(model), identifiers.iloc[-1]
    for identifier_bytes in (
        b"MRN-",
        b"7319040",
        b"Okonkwo",
        b"visit-",
        np.int32(sample_identifier).tobytes(),
        np.float64(sample_identifier).tobytes(),
    ):
        assert identifier_bytes not in serialized


@pytest.mark.parametrize(("random_term", "cluster"), [("", None), (" + (1 | id)", None), ("", "id")])
def test_remove_data_preserves_predictions_and_wald_tables(random_term, cluster, frame):
    frame["age"] += np.random.default_rng(0).uniform(size=len(frame))
    model = OrdinalPAS(f"pas ~ time + age{random_term}", scheme="depth", cluster=cluster).fit(frame)
    predicted, wald, contrasts = model.predict_proba(frame), get_summary_frame(model), model.contrasts("time")
    model.remove_data()
    serialized = pickle.dumps(model)
    model, numeric_columns = pickle.loads(serialized), ["estimate", "std_error", "p_value"]
    assert not any(np.float64(age).tobytes() in serialized for age in frame["age"].sort_values().iloc[1:-1])
    assert_close(model.predict_proba(frame), predicted, 1e-12)
    assert_close(
        get_summary_frame(model).loc["all"].loc[[LATER, "age"], numeric_columns],
        wald.loc["all"].loc[[LATER, "age"], numeric_columns],
    )
    assert_same_table(model.contrasts("time"), contrasts)
    with raises_error(SkpasError, "training_data_removed", "remove_data"):
        model.margins("time")
