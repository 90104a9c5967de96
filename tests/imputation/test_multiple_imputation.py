"""`MultipleImputation` and `pool_models`, on simulated swallows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone

import skpas
from skpas import BinaryPAS, MultinomialPAS, MultipleImputation, OrdinalPAS, SequentialPAS, pool_models
from skpas.exceptions import DataError, DroppedRowsWarning, SeparationWarning, SkpasError

MODELS = [
    OrdinalPAS("pas ~ site + age + volume"),
    OrdinalPAS("pas ~ site + age + volume + (1 | id)"),
    OrdinalPAS("pas ~ site + age + volume + (1 + volume | id)"),
    BinaryPAS("pas ~ site + age * volume", scheme="1|2-8", cluster="id"),
    MultinomialPAS("pas ~ site + age + volume", cluster=False),
    SequentialPAS("pas ~ site + age + volume", stages=("1|2-8", "2-5|6-8")),
]


def simulate_swallows(is_incomplete=True):
    rng, ids = np.random.default_rng(0), np.arange(40).repeat(4)
    age, volume = rng.normal(70, 8, 40)[ids], 2 * rng.normal(size=40)[ids] + rng.normal(0, 0.3, 160)
    latent = (age - 70) / 10 + 0.3 * volume + rng.normal(size=40)[ids] + rng.logistic(size=160)
    frame = pd.DataFrame({"id": [f"person-{i}" for i in ids], "site": np.take(["a", "b", "c"], ids % 3), "age": age})
    frame = frame.assign(volume=volume, pas=np.take([1, 3, 8], np.digitize(latent, [-0.5, 1])))
    if is_incomplete:
        frame.loc[ids < 8, "age"] = frame.loc[ids > 33, "site"] = frame.loc[::5, "volume"] = np.nan
    return frame


def get_values(fitted, name):
    return np.array([model.result_.submodels[0].training[0].values[name] for model in fitted.estimators_])


def fit_imputations(formula, frame, count=3, **options):
    return MultipleImputation(OrdinalPAS(formula), count, random_state=0, **options).fit(frame)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_tables_and_predictions_follow_rubins_rules(model):
    fitted, complete = MultipleImputation(model, 3, random_state=0).fit(simulate_swallows()), simulate_swallows(False)
    assert fitted.imputed_counts_ == {"site": 24, "age": 32, "volume": 32}
    for build in (lambda m: m.contrasts("site"), lambda m: m.margins("site", at_least=3)):
        pooled, tables = build(fitted).to_frame(), [build(copy).to_frame() for copy in fitted.estimators_]
        estimates, errors = (np.array([table[name] for table in tables]) for name in ("estimate", "std_error"))
        assert_allclose(pooled["estimate"], estimates.mean(axis=0))
        assert_allclose(pooled["std_error"] ** 2, (errors**2).mean(axis=0) + 4 / 3 * estimates.var(axis=0, ddof=1))
        assert (pooled["df"] < tables[0]["df"]).all()
    probabilities = np.mean([copy.predict_proba(complete) for copy in fitted.estimators_], axis=0)
    assert_allclose(fitted.predict_proba(complete), probabilities)
    assert fitted.anova().to_frame()["p_value"].between(0, 1).all()
    assert skpas.summary(fitted).to_frame()["missing_information"].dropna().between(0, 1).all()


@pytest.mark.parametrize("model", [MODELS[0], MODELS[-1]], ids=repr)
def test_identical_copies_give_the_robust_wald_statistic(model):
    models = [clone(model).fit(simulate_swallows(False)) for _ in range(3)]
    pooled, frame = pool_models(models), simulate_swallows(False)
    assert_allclose(pooled.anova().to_frame()["statistic"], models[0].anova().to_frame()["statistic"])
    assert pooled.score(frame) == pytest.approx(models[0].score(frame))


def test_large_offset_does_not_change_pooled_slopes_or_tests():
    frame = simulate_swallows()
    near, far = (fit_imputations("pas ~ site + age", frame.assign(age=frame["age"] + shift)) for shift in (0, 1e4))
    assert_allclose(far.anova().to_frame()["statistic"], near.anova().to_frame()["statistic"], rtol=1e-4)
    assert_allclose(far.thresholds_, np.mean([model.thresholds_ for model in far.estimators_], axis=0))


def test_imputations_respect_participants():
    frame, complete = simulate_swallows(), simulate_swallows(False)
    frame.loc[40:42, "age"] = np.nan
    fitted = fit_imputations("pas ~ age + volume", frame)
    ages = get_values(fitted, "age").reshape(3, 40, 4)
    assert not np.ptp(ages, axis=2).any()
    assert (ages[:, 10] == frame.loc[43, "age"]).all()
    assert np.ptp(ages[:, :8, 0], axis=0).any()
    assert np.corrcoef(get_values(fitted, "volume")[0, ::5], complete["volume"][::5])[0, 1] > 0.9


def test_unordered_factor_is_imputed_from_auxiliary_column():
    frame, expected = simulate_swallows(), simulate_swallows(False)["site"]
    fitted = fit_imputations("pas ~ site + volume", frame.assign(district=expected), auxiliary="district")
    assert (get_values(fitted, "site") == pd.factorize(expected)[0]).all()


def test_values_known_on_other_rows_need_one_fit():
    complete = simulate_swallows(False)
    fitted = fit_imputations("pas ~ age", complete.assign(age=complete["age"].where(complete.index % 4 == 0)))
    assert len(fitted.estimators_) == 1
    assert_allclose(fitted.coef_, OrdinalPAS("pas ~ age").fit(complete).coef_)


def test_missing_scores_are_dropped_with_one_warning():
    frame = simulate_swallows()
    frame.loc[:2, "pas"] = np.nan
    with pytest.warns(DroppedRowsWarning, match=r"3 of 160 rows.*\(pas: 3\)") as records:
        fitted = fit_imputations("pas ~ age", frame)
    assert len(records) == 1
    assert dict(fitted.summary().facts)["Swallows"] == "157"


def test_transform_states_are_shared():
    fitted = fit_imputations("pas ~ center(age) + bs(volume, df=4)", simulate_swallows())
    assert len({repr([f.states for f in model.result_.encoder.factors]) for model in fitted.estimators_}) == 1


def test_firth_penalty_applies_to_every_imputation_if_one_needs_it():
    frame = pd.DataFrame({"pas": [1] * 30 + [8] * 30, "x": [np.nan] * 2 + [0] * 28 + [1] * 20 + [0] * 10})
    frame["z"] = np.where(frame.index < 2, 0.6, frame["x"]) + np.random.default_rng(0).normal(0, 0.1, 60)
    with pytest.warns(SeparationWarning, match="In [1-9] of 10 imputations"):
        fitted = fit_imputations("pas ~ x", frame, 10, auxiliary="z")
    assert all(model.firth_ for model in fitted.estimators_)
    assert np.isfinite(fitted.summary().to_frame()["conf_high"]).all()


def test_fit_is_reproducible_and_keeps_no_identifier_or_global_state():
    frame, state = simulate_swallows(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (fit_imputations("pas ~ age + site", frame) for _ in range(2))
    assert (first.coef_ == second.coef_).all()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert b"person-" not in pickle.dumps(first)
    assert_allclose(pickle.loads(pickle.dumps(first)).summary().to_frame()["df"], first.summary().to_frame()["df"])
    pd.testing.assert_frame_equal(frame, simulate_swallows())


@pytest.mark.parametrize(
    ("values", "cause"),
    [([np.nan] * 160, "empty"), ([1, 2, 3] + [np.nan] * 157, "3 swallow"), (["yes"] * 80 + [None] * 80, "equal")],
)
def test_column_that_cannot_be_imputed_is_named(values, cause):
    with pytest.raises(DataError, match=f"'dose' cannot be imputed.*{cause}"):
        fit_imputations("pas ~ dose", simulate_swallows().assign(dose=values))


@pytest.mark.parametrize(
    ("options", "change", "difference"),
    [
        ({"formula": "pas ~ site"}, {}, "the terms"),
        ({"firth": True}, {}, "Firth"),
        ({"alpha": 1}, {}, "alpha"),
        ({}, {"site": lambda frame: frame["site"].replace("c", "b")}, "levels of site"),
        ({}, {"pas": lambda frame: frame["pas"].replace(3, 1)}, "categories"),
        ({}, {"age": lambda frame: frame["age"] + 1}, "fitted state"),
    ],
)
def test_incompatible_models_are_rejected(options, change, difference):
    model, frame = OrdinalPAS("pas ~ site + center(age)"), simulate_swallows(False)
    with pytest.raises(SkpasError, match=difference):
        pool_models([clone(model).fit(frame), clone(model).set_params(**options).fit(frame.assign(**change))])


def test_one_estimator_fitted_in_a_loop_is_rejected():
    model = OrdinalPAS("pas ~ age")
    with pytest.raises(SkpasError, match="same fit"):
        pool_models([model.fit(simulate_swallows(False)) for _ in range(2)])


def test_polars_frame_separate_y_and_threads_give_the_same_fit():
    frame, polars = simulate_swallows(), pytest.importorskip("polars")
    expected = fit_imputations("pas ~ site + age", frame).coef_
    X = polars.from_pandas(frame.drop(columns="pas"))
    with parallel_config(backend="threading"):
        fitted = MultipleImputation(OrdinalPAS("~ site + age"), 3, random_state=0, n_jobs=2).fit(X, frame["pas"])
    assert_allclose(fitted.coef_, expected)


def test_risk_interval_is_centered_on_the_pooled_risk():
    fitted, rows = fit_imputations("pas ~ age", simulate_swallows()), simulate_swallows(False).head()
    assert_allclose(fitted.predict_risk_interval(rows).iloc[:, 0], fitted.predict_risk(rows))


def test_sample_weight_is_rejected():
    with pytest.raises(DataError, match="sample_weight"):
        MultipleImputation(OrdinalPAS("pas ~ age")).fit(simulate_swallows(), sample_weight=np.ones(160))
