"""Predicting from a fitted model, and the two transformers."""

import numpy as np
import pandas as pd

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import (
    ARRAY_PEERS,
    DEFAULT_CATEGORY_COUNTS,
    ESTIMATORS,
    R_PEER_NAMES,
    R_PEERS,
    build_design_matrix,
    make_fit_function,
)
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

TRAINING_ROW_COUNT, COMPARED_ROW_COUNT = 4_800, 100
ROW_COUNTS = (240, 4_800, 100_000, 1_000_000)
DEPTH_BREAKS = (0, 1, 3, 5, 8)
R_CUT_CODE = f"cut(d$pas, c{DEPTH_BREAKS}, c('1', '2-3', '4-5', '6-8'), ordered_result = TRUE)"


def iter_workloads():
    for model in ESTIMATORS:
        yield _make_prediction_workload(model, DataSpec(TRAINING_ROW_COUNT), one_row=True)
        for row_count in ROW_COUNTS[2:]:
            yield _make_prediction_workload(model, DataSpec(row_count), one_row=False)
    for make_workload in (_make_recoder_workload, _make_zero_cell_workload):
        for row_count in ROW_COUNTS:
            yield make_workload(DataSpec(row_count, numeric=False))


def _make_prediction_workload(model, data_spec, one_row):
    terms, category_count = data_spec.terms, DEFAULT_CATEGORY_COUNTS[model]

    def make_implementation(name, fit_model, predict_rows, compare_output=True, requires=None):
        def prepare_input(frame):
            return fit_model(frame.head(TRAINING_ROW_COUNT)), frame.head(1).copy() if one_row else frame

        extract_output = (lambda probabilities: probabilities[:COMPARED_ROW_COUNT]) if compare_output else None
        return PythonImplementation(
            name, lambda call_input: predict_rows(*call_input), extract_output, prepare_input, requires
        )

    def make_array_peer(name, peer):
        def fit_model(frame):
            X, spec = build_design_matrix(terms, frame)
            return peer.fit(X, frame[f"y{category_count}"].to_numpy()), spec

        def predict_rows(fitted, frame):
            return peer.predict_proba(fitted[0], build_design_matrix(fitted[1], frame)[0])

        return make_implementation(name, fit_model, predict_rows, peer.slopes is not None, peer.requires)

    peers = [
        make_array_peer(*item) for item in ARRAY_PEERS[model].items() if item[0] not in ("sklearn lbfgs", "mord IT")
    ]
    for name in R_PEER_NAMES[model]:
        peer = R_PEERS[name]
        rows_code = "d[1, ]" if one_row else "d"
        fit_code = peer.format_fit_code(terms, category_count)
        prepare_input = f"new <- {rows_code}; d <- head(d, {TRAINING_ROW_COUNT}); {fit_code}; d <- new; rm(new)"
        matrix_code = f"matrix(result, nrow(d))[seq_len(min(nrow(d), {COMPARED_ROW_COUNT})), , drop = FALSE]"
        extract_output = f"p <- {matrix_code}; t(if (ncol(p) == 1) cbind(1 - p, p) else p)"
        peers.append(RImplementation(name, peer.predict_proba, extract_output, prepare_input, peer.requires))
    skpas_implementation = make_implementation(
        "skpas", make_fit_function(model, terms), lambda fitted, frame: fitted.predict_proba(frame)
    )
    return Workload(f"{model} predict_proba" + (", one row" if one_row else ""), data_spec, skpas_implementation, peers)


def _make_recoder_workload(data_spec):
    """Every program rejects invalid scores, recodes them, and counts each category."""

    def cut_scores(frame):
        if not frame["pas"].isin([*range(1, 9), np.nan]).all():
            raise ValueError("pas holds values other than 1 to 8.")
        frame = frame.assign(pas=pd.cut(frame["pas"], DEPTH_BREAKS, labels=["1", "2-3", "4-5", "6-8"]))
        return frame, np.bincount(frame["pas"].array.codes + 1)[1:]

    skpas_implementation = PythonImplementation(
        "skpas",
        lambda frame: skpas.PASRecoder("depth").fit_transform(frame),
        lambda frame: frame["pas"].value_counts(sort=False),
    )
    r_code = f"stopifnot(d$pas %in% c(1:8, NA)); d$pas <- {R_CUT_CODE}; tabulate(d$pas, 4)"
    peers = [
        PythonImplementation("pandas cut", cut_scores, lambda result: result[1]),
        RImplementation("cut", r_code, "result"),
    ]
    return Workload("PASRecoder", data_spec, skpas_implementation, peers)


def _make_zero_cell_workload(data_spec):
    """Every program recodes the scores, lists the empty cells, and merges adjacent categories until there is none."""
    data_spec = data_spec._replace(separated=True)

    def run_checker(frame):
        checker = skpas.ZeroCellChecker(f"pas ~ {data_spec.terms}", scheme="depth", action="ignore")
        checker.fit_transform(frame)
        return checker

    def find_zero_cells(frame):
        category = pd.cut(frame["pas"], DEPTH_BREAKS)
        counts = [frame.groupby([name, category], observed=False).size() for name in data_spec.factors]
        is_filled, group_ends = np.concatenate(counts).reshape(-1, len(DEPTH_BREAKS) - 1) > 0, [0]
        for end in range(1, len(DEPTH_BREAKS)):
            if is_filled[:, group_ends[-1] : end].any(axis=1).all():
                group_ends.append(end)
        return np.argwhere(~is_filled), group_ends[1:]

    skpas_implementation = PythonImplementation(
        "skpas", run_checker, lambda checker: [len(checker.zero_cells_), len(checker.result_.merged_categories)]
    )
    r_code = f"find_zero_cells(d[c{tuple(data_spec.factors)}], {R_CUT_CODE})"
    peers = [
        PythonImplementation("pandas groupby", find_zero_cells, lambda result: list(map(len, result))),
        RImplementation("table, by hand", r_code, "c(nrow(result$cells), max(result$groups))"),
    ]
    return Workload("ZeroCellChecker, whose peers do not test for separation", data_spec, skpas_implementation, peers)
