"""Shared datasets, model factories, assertions and reference implementations of the likelihoods."""

import json
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skpas
from skpas._diagnostics import to_diagnostic

# ---- Data ----


@cache
def load_r_reference():
    """Load the datasets and results saved by ``reference/models.R``."""
    return json.loads((Path(__file__).parent / "reference" / "models.json").read_text(encoding="utf-8"))


def load_dataset(name="swallows"):
    """Return a new copy of a simulated dataset.

    ``swallows`` has 400 independent rows: group, consistency, age, count, pas. ``separated`` has 70, and every puree
    scores 1. ``repeated`` has 24 participants with 1 to 12 swallows: id, group, age, time, volume, count, pas.
    """
    return pd.DataFrame(load_r_reference()["data"][name])


def make_frame_from_counts(column="consistency", **levels):
    """Build a frame with one row per swallow from ``level={score: count}``."""
    rows = [(level, score) for level, counts in levels.items() for score, n in counts.items() for _ in range(n)]
    return pd.DataFrame(rows, columns=[column, "pas"])


def make_balanced_frame():
    return make_frame_from_counts(puree={1: 10, 2: 5, 3: 3, 8: 2}, thin={1: 4, 2: 5, 3: 5, 8: 6})


def make_zero_cell_frame():
    return make_frame_from_counts(puree={1: 12, 3: 8}, thin={1: 6, 3: 7, 8: 7})


def make_quasi_separated_frame():
    return make_frame_from_counts(puree={1: 12}, thin={1: 6, 3: 7, 8: 7})


def expand_counts(frame, counts="count"):
    """Repeat each row by the value of its ``counts`` column."""
    return frame.iloc[np.repeat(np.arange(len(frame)), frame[counts])].reset_index(drop=True)


parametrize_weighting = pytest.mark.parametrize("weighting", ["plain", "weighted"])


def fit_with_weighting(model, frame, weighting):
    return model.fit(frame, sample_weight=frame["count"] if weighting == "weighted" else None)


# ---- Models ----

THIN = "consistency[T.thin]"
TREATED = "group[T.treated]"
FIXED_FORMULA = "pas ~ group + time"
MIXED_FORMULA = f"{FIXED_FORMULA} + (1 | id)"
LATER = "time[T.later]"

_MODEL_DEFAULTS = {
    "binary": ("BinaryPAS", {"scheme": "aspiration"}),
    "multinomial": ("MultinomialPAS", {"scheme": "three-level-unsafe"}),
    "ordinal": ("OrdinalPAS", {"scheme": "three-level-unsafe"}),
    "adjacent": ("OrdinalPAS", {"scheme": "three-level-unsafe", "logits": "adjacent"}),
    "sequential": ("SequentialPAS", {"stages": ("1-2|3-8", "3-5|6-8")}),
}


def _build_model(family, formula=None, **options):
    name, defaults = _MODEL_DEFAULTS[family]
    return getattr(skpas, name)(formula, **{**defaults, **options})


MODEL_FACTORIES = {family: partial(_build_model, family) for family in _MODEL_DEFAULTS}
"""One factory per model family. Every scheme has a category boundary between scores 5 and 6."""

parametrize_estimators = pytest.mark.parametrize("make_model", MODEL_FACTORIES.values(), ids=list(MODEL_FACTORIES))


# ---- Comparisons ----


def get_summary_frame(model, **options):
    """Return the summary, indexed by logit and term."""
    return model.summary(**options).to_frame().set_index(["logit", "term"])


def get_summary_row(model, term, **options):
    """Return the single summary row of ``term``."""
    table = model.summary(**options).to_frame()
    (row_index,) = np.flatnonzero(table["term"] == term)
    return table.iloc[row_index]


def get_summary_column(model, term, name="estimate"):
    """Return summary column ``name`` for the rows of ``term``."""
    table = model.summary().to_frame()
    return table.loc[table["term"] == term, name].to_numpy(float)


def join_notes(table):
    return " ".join(table.notes)


def assert_close(actual, expected, tolerance=1e-5):
    """Assert that ``actual`` is non-empty, has no NaN and is within the absolute ``tolerance`` of ``expected``."""
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    assert actual.size
    assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def assert_summary_rows(model, expected, columns=("estimate", "std_error"), tolerance=1e-5):
    """Assert that the summary, excluding the random-intercept SD, has exactly the ``expected`` rows and values."""
    expected = pd.DataFrame(expected).set_index(["logit", "term"])
    actual = get_summary_frame(model).drop(index="SD(id)", level="term", errors="ignore")
    assert sorted(actual.index) == sorted(expected.index)
    for name in columns:
        assert_close(actual.loc[expected.index, name], expected[name], tolerance)


def assert_same_table(first, second, tolerance=1e-6):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), rtol=tolerance, atol=tolerance)


def assert_same_fit(first, second, tolerance=1e-6):
    """Assert that two fits have equal statistics in the same row order, ignoring term names."""
    numeric_columns = ["estimate", "std_error", "df", "p_value"]
    tables = [model.summary().to_frame()[numeric_columns].to_numpy(float) for model in (first, second)]
    assert np.isfinite(tables[0][:, 0]).any()
    assert_allclose(*tables, rtol=tolerance, atol=tolerance)
    assert_close([first.log_likelihood_, first.bic_], [second.log_likelihood_, second.bic_], tolerance)


def assert_probabilities(values):
    values = np.asarray(values, dtype=float)
    assert (values >= 0).all()
    assert_close(values.sum(axis=1), 1, 1e-9)


# ---- Likelihoods. They accept complex parameters, for complex-step differentiation. ----


def encode_outcome(frame, scheme):
    return skpas.recode(frame["pas"], scheme).cat.codes.to_numpy()


def compute_cumulative_logit_probabilities(cumulative_logits):
    """Convert to category probabilities from logit P(Y <= j), along the last axis."""
    return np.diff(1 / (1 + np.exp(-cumulative_logits)), prepend=0, append=1)


def compute_baseline_logit_probabilities(logits):
    """Convert to category probabilities from log P(k) / P(first), along the last axis."""
    odds = np.concatenate([np.ones_like(logits[..., :1]), np.exp(logits)], axis=-1)
    return odds / odds.sum(axis=-1, keepdims=True)


def compute_jacobian(function, parameters):
    """Compute complex-step derivatives, with the parameters along the last axis."""
    return np.stack([np.imag(function(parameters + 1e-20j * step)) * 1e20 for step in np.eye(len(parameters))], axis=-1)


def compute_hessian(function, parameters):
    steps = 1e-5 * np.eye(len(parameters))
    return np.stack(
        [
            (compute_jacobian(function, parameters + step) - compute_jacobian(function, parameters - step)) / 2e-5
            for step in steps
        ],
        axis=-1,
    )


def make_normal_grid(step=0.1):
    """Return quadrature nodes and weights for an expectation over a standard normal variable."""
    points = np.arange(-7, 7 + step / 2, step)
    weights = np.exp(-(points**2) / 2)
    return points, weights / weights.sum()


# ---- Diagnostics ----


@contextmanager
def raises_error(error_type, code, *names):
    """Assert that the block raises `error_type` with this code, and that the message contains each of `names`."""
    with pytest.raises(error_type) as error_info:
        yield error_info
    assert error_info.value.code == code, f"{error_info.value.code}: {error_info.value}"
    assert all(str(name) in str(error_info.value) for name in names), str(error_info.value)


@contextmanager
def warns_diagnostic(category, code, *names):
    """Assert that the block emits a `category` warning with this code, whose message contains each of `names`."""
    with pytest.warns(category) as records:
        yield records
    diagnostics = [to_diagnostic(record.message) for record in records if issubclass(record.category, category)]
    assert any(
        diagnostic.code == code and all(str(name) in diagnostic for name in names) for diagnostic in diagnostics
    ), [(diagnostic.code, diagnostic) for diagnostic in diagnostics]
