"""Bootstrap validation, and a search over every scheme of neighbouring scores."""

import numpy as np
from sklearn.model_selection import GridSearchCV, GroupKFold

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import ARRAY_PEERS, ESTIMATORS, make_estimator
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload
from benchmarks.speed.workloads.grid_search import PeerModel

REFIT_COUNT, FOLD_COUNT = 200, 5


def iter_workloads():
    for row_count in (240, 2_400):
        yield _make_bootstrap_workload(DataSpec(row_count))
    for model in ("multinomial", "ordinal"):
        yield _make_search_workload(model, DataSpec(2_400))


def _make_bootstrap_workload(data_spec):
    """The outputs are the corrected AUC, Brier score and slope, which agree within Monte Carlo error."""

    def run_skpas(frame):
        options = {"participant": False, "cv": "bootstrap", "resamples": REFIT_COUNT, "random_state": 0}
        return skpas.validate(make_estimator("binary", data_spec.terms), frame, at_least=3, **options)

    peer = RImplementation(
        "rms::validate",
        f"validate(lrm(y2 ~ {data_spec.terms}, d, x = TRUE, y = TRUE), B = {REFIT_COUNT})",
        "(result[c('Dxy', 'B', 'Slope'), 'index.corrected'] + c(1, 0, 0)) / c(2, 1, 1)",
        "set.seed(0)",
        "rms",
    )
    return Workload(
        f"validate, {REFIT_COUNT} bootstrap refits",
        data_spec,
        PythonImplementation("skpas", run_skpas, lambda table: table.to_frame()["estimate"].to_numpy()[[0, 1, 3]]),
        [peer],
        target=5,
        tolerance=0.05,
    )


def _make_search_workload(model, data_spec):
    def make_implementation(name, estimator, compare_output=True, requires=None):
        def run_search(frame):
            grid = {"scheme": skpas.list_schemes()}
            search = GridSearchCV(estimator, grid, cv=GroupKFold(FOLD_COUNT), error_score="raise")
            return search.fit(frame, groups=frame["id"]).cv_results_["mean_test_score"]

        return PythonImplementation(name, run_search, np.asarray if compare_output else None, requires=requires)

    peers = [
        make_implementation(name, PeerModel(model, name, data_spec.terms), peer.slopes is not None, peer.requires)
        for name, peer in ARRAY_PEERS[model].items()
    ]
    return Workload(
        f"{model} search, 127 schemes, {FOLD_COUNT} folds",
        data_spec,
        make_implementation("skpas", ESTIMATORS[model](f"pas ~ {data_spec.terms}")),
        peers,
        target=5,
        tolerance=1e-4,
    )
