"""The tables of a fitted model. Each timed call gets a newly fitted model, with no cached results."""

import numpy as np

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import (
    ARRAY_PEERS,
    DEFAULT_CATEGORY_COUNTS,
    R_PEERS,
    build_design_matrix,
    make_fit_function,
)
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

PEER_ROW_COUNT = 2_400
R_PEER_BY_MODEL = {"binary": "glm", "ordinal": "clm"}


def iter_workloads():
    for row_count in (PEER_ROW_COUNT, 100_000, 1_000_000):
        for model in R_PEER_BY_MODEL if row_count == PEER_ROW_COUNT else ["ordinal"]:
            yield from _iter_table_workloads(model, row_count)


def _make_column_selector(*names):
    return lambda table: table.to_frame()[list(names)].T


def _iter_table_workloads(model, row_count):
    r_model, category_count = R_PEERS[R_PEER_BY_MODEL[model]], DEFAULT_CATEGORY_COUNTS[model]
    options = {"cluster": False} | ({"information": "observed"} if model == "ordinal" else {})  # As the peers assume.

    def make_workload(
        name, call, extract_output, peer, r_code, r_output, requires="", numeric=True, prepare=None, r_prepare=""
    ):
        data_spec = DataSpec(row_count, numeric=numeric)
        fit = make_fit_function(model, data_spec.terms, **options)
        r_peer = RImplementation(
            peer,
            r_code,
            r_output,
            r_model.format_fit_code(data_spec.terms, category_count) + r_prepare,
            f"{r_model.requires} {requires}",
        )
        workload = Workload(
            f"{model} {name}", data_spec, PythonImplementation("skpas", call, extract_output, prepare or fit)
        )
        if row_count == PEER_ROW_COUNT:
            workload.peers, workload.refit = [r_peer], PythonImplementation("refit", fit)
        return workload

    drop1_code = "drop1(fit, test = 'Chisq')"
    yield make_workload(
        "anova", lambda fit: fit.anova(), _make_column_selector("statistic"), "drop1", drop1_code, "result$LRT[-1]"
    )

    terms = DataSpec(row_count).terms
    reduced_terms = terms.rpartition(" + ")[0]
    yield make_workload(
        "compare_models",
        lambda fits: skpas.compare_models(*fits),
        lambda table: table.to_frame()["statistic"].iloc[1],
        "anova",
        "anova(reduced, fit, test = 'Chisq')",
        "c(result$Deviance[2], result$LR.stat[2])",
        prepare=lambda frame: [
            make_fit_function(model, model_terms, **options)(frame) for model_terms in (reduced_terms, terms)
        ],
        r_prepare=f"; reduced <- {r_model.fit.format(f'y{category_count} ~ {reduced_terms}')}",
    )
    yield make_workload(
        "contrasts",
        lambda fit: fit.contrasts("f2", by="f1"),
        _make_column_selector("estimate", "std_error"),
        "emmeans",
        "summary(contrast(emmeans(fit, ~ f2 | f1), 'revpairwise'), infer = TRUE, adjust = 'holm')",
        "c(result$estimate, result$SE)",
        requires="emmeans",
    )
    margins = make_workload(
        "margins",
        lambda fit: fit.margins("f2"),
        _make_column_selector("estimate", "std_error"),
        "predict, by hand",
        "compute_margins(fit, d, 'f2')",
        "result",
    )
    if model == "binary":
        margins.peers.append(_make_statsmodels_margins_peer(terms))
    yield margins
    yield make_workload(
        "goodness_of_fit",
        lambda fit: fit.goodness_of_fit(),
        _make_column_selector("statistic", "p_value"),
        "table, by hand",
        "compute_pattern_tests(fit, d)",
        "result",
        numeric=False,
    )
    if model == "ordinal":
        yield make_workload(
            "check_proportional_odds",
            lambda fit: fit.check_proportional_odds(),
            lambda table: table.to_frame().query("test == 'likelihood ratio' and term != 'all'")["statistic"],
            "nominal_test",
            "nominal_test(fit)",
            "result$LRT[-1]",
        )


def _make_statsmodels_margins_peer(terms):
    def prepare_input(frame):
        X, spec = build_design_matrix(terms, frame)
        return ARRAY_PEERS["binary"]["statsmodels"].fit(X, frame["y2"].to_numpy()), spec, frame

    def compute_margins(call_input):
        fitted, spec, frame = call_input
        design_matrices = (build_design_matrix(spec, frame.assign(f2=level))[0] for level in frame["f2"].cat.categories)
        return [fitted.get_prediction(X, average=True).summary_frame().iloc[0] for X in design_matrices]

    def extract_output(margins):
        return np.ravel(
            [[[1 - row["predicted"], row["predicted"]] for row in margins], [[row["se"]] * 2 for row in margins]]
        )

    return PythonImplementation("statsmodels", compute_margins, extract_output, prepare_input)
