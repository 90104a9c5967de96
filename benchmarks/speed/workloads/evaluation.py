"""Validation with bootstrap intervals, comparisons of classifiers and of schemes, and participant-wise folds."""

import numpy as np
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from statsmodels.discrete.discrete_model import Logit

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import SKLEARN_PEERS, build_design_matrix, make_estimator
from benchmarks.speed.workload import PythonImplementation, Workload

PEER_MODEL, PEER_NAME = SKLEARN_PEERS["sklearn newton-cholesky"], "sklearn + statsmodels"
GROWTH_ROW_COUNTS = 10_000, 100_000
SCHEMES = ["unsafe", "three-level", "depth"]


def iter_workloads():
    yield _make_validation_workload(DataSpec(2_400), resamples=1_000)
    for row_count in (100_000, 1_000_000):
        yield _make_validation_workload(DataSpec(row_count), resamples=100).copy_without_peers()
    for make_workload in (_make_prefit_workload, _make_classifier_workload, _make_splitter_workload):
        yield make_workload(DataSpec(2_400))
        yield from (make_workload(DataSpec(row_count)).copy_without_peers() for row_count in GROWTH_ROW_COUNTS)
    yield from (_make_scheme_workload(DataSpec(row_count)) for row_count in GROWTH_ROW_COUNTS)


def _make_options(resamples, **options):
    return {
        "at_least": 3,
        "participant": "id",
        "cv": GroupKFold(5),
        "resamples": resamples,
        "random_state": 0,
    } | options


def _get_estimates(table):
    """Return each model's AUC, Brier score, and calibration intercept and slope."""
    return table.to_frame()["estimate"].to_numpy().reshape(-1, 6)[:, :4]


def _compute_metrics(events, risks):
    log_odds, ones = logit(risks), np.ones(len(risks))
    intercept = Logit(events, ones, offset=log_odds, check_rank=False).fit(disp=False, tol=1e-4).params[0]
    slope = Logit(events, np.column_stack([ones, log_odds]), check_rank=False).fit(disp=False, tol=1e-4).params[1]
    return roc_auc_score(events, risks), np.mean((risks - events) ** 2), intercept, slope


def _predict_out_of_fold(terms, frame):
    X, events, risks = build_design_matrix(terms, frame)[0], frame["y2"].to_numpy(), np.empty(len(frame))
    for train, test in GroupKFold(5).split(X, groups=frame["id"]):
        risks[test] = PEER_MODEL.predict_proba(PEER_MODEL.fit(X[train], events[train]), X[test])[:, 1]
    return risks


def _bootstrap_metrics(frame, model_risks, resamples):
    """Return each model's metrics, their confidence limits, and those of the differences from the first model."""
    rng, events = np.random.default_rng(0), frame["y2"].to_numpy()
    participant_rows = np.array(list(frame.groupby("id").indices.values()))
    samples = (rng.choice(participant_rows, len(participant_rows)).ravel() for _ in range(resamples))
    replicates = np.array([[_compute_metrics(events[rows], risks[rows]) for risks in model_risks] for rows in samples])
    limits = [np.quantile(values, [0.025, 0.975], axis=0) for values in (replicates, replicates - replicates[:, :1])]
    return [_compute_metrics(events, risks) for risks in model_risks], limits


def _make_validation_workload(data_spec, resamples):
    def run_skpas(frame):
        return skpas.validate(make_estimator("binary", data_spec.terms), frame, **_make_options(resamples))

    def run_peer(frame):
        return _bootstrap_metrics(frame, [_predict_out_of_fold(data_spec.terms, frame)], resamples)

    return Workload(
        f"validate, {resamples:,} resamples",
        data_spec,
        PythonImplementation("skpas", run_skpas, _get_estimates),
        [PythonImplementation(PEER_NAME, run_peer, lambda result: result[0])],
    )


def _make_prefit_workload(data_spec, resamples=100):
    """Each model is fitted to the first half of the rows before the timing starts."""

    def fit_skpas(frame):
        return make_estimator("binary", data_spec.terms).fit(frame[: len(frame) // 2]), frame

    def fit_peer(frame):
        training = frame[: len(frame) // 2]
        return PEER_MODEL.fit(build_design_matrix(data_spec.terms, training)[0], training["y2"].to_numpy()), frame

    def run_skpas(arguments):
        return skpas.validate(*arguments, **_make_options(resamples, cv="prefit"))

    def run_peer(arguments):
        fitted, frame = arguments
        risks = PEER_MODEL.predict_proba(fitted, build_design_matrix(data_spec.terms, frame)[0])[:, 1]
        return _bootstrap_metrics(frame, [risks], resamples)

    return Workload(
        f"validate a fitted model, {resamples} resamples",
        data_spec,
        PythonImplementation("skpas", run_skpas, _get_estimates, fit_skpas),
        [PythonImplementation(PEER_NAME, run_peer, lambda result: result[0], fit_peer)],
    )


def _make_classifier_workload(data_spec, resamples=100):
    model_terms = ["f1 + x1 + f2", data_spec.terms + " + visit"]

    def run_skpas(frame):
        models = {terms: make_estimator("binary", terms) for terms in model_terms}
        return skpas.compare_classifiers(models, frame, **_make_options(resamples))

    def run_peer(frame):
        return _bootstrap_metrics(frame, [_predict_out_of_fold(terms, frame) for terms in model_terms], resamples)

    return Workload(
        f"compare_classifiers, 2 models, {resamples} resamples",
        data_spec,
        PythonImplementation("skpas", run_skpas, _get_estimates),
        [PythonImplementation(PEER_NAME, run_peer, lambda result: result[0])],
    )


def _make_splitter_workload(data_spec):
    """The outputs are the sizes of the test folds, which both splitters balance to within a few participants."""

    def make_implementation(name, splitter):
        def split_rows(frame):
            return list(splitter.split(frame, frame["y4"], frame["id"]))

        return PythonImplementation(name, split_rows, lambda folds: [len(test) for _, test in folds])

    return Workload(
        "ParticipantKFold, 5 stratified folds",
        data_spec,
        make_implementation("skpas", skpas.ParticipantKFold(5, random_state=0)),
        [make_implementation("StratifiedGroupKFold", StratifiedGroupKFold(5, shuffle=True, random_state=0))],
        tolerance=0.1,
    )


def _make_scheme_workload(data_spec):
    def run_skpas(frame):
        return skpas.compare_schemes(skpas.OrdinalPAS(f"pas ~ {data_spec.terms}"), frame, SCHEMES, random_state=0)

    return Workload(f"compare_schemes, {len(SCHEMES)} schemes", data_spec, PythonImplementation("skpas", run_skpas))
