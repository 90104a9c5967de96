"""Rank tests and frequency tables. A rank test's output is its log p-value and its statistic."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.special import stdtrit
from statsmodels.stats.proportion import proportion_confint

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

ROW_COUNTS = (2_400, 100_000, 1_000_000)
MIN_P_VALUE = 1e-300


def _split_scores(frame, by):
    return [scores.to_numpy() for _, scores in frame.groupby(by, observed=True)["pas"]]


def _pivot_visits(frame):
    return frame.pivot(index="id", columns="visit", values="pas").to_numpy().T


# For each test: swallows for each participant, skpas's arguments, SciPy's call, and R's.
RANK_TESTS = {
    "mann_whitney": (
        10,
        ["f1"],
        lambda frame: stats.mannwhitneyu(*_split_scores(frame, "f1")),
        "wilcox.test(pas ~ f1, d, exact = FALSE)",
    ),
    "kruskal_wallis": (
        10,
        ["f2"],
        lambda frame: stats.kruskal(*_split_scores(frame, "f2")),
        "kruskal.test(pas ~ f2, d)",
    ),
    "wilcoxon": (
        2,
        ["visit", "id"],
        lambda frame: stats.wilcoxon(*_pivot_visits(frame), correction=True),
        "wilcox.test(get_visit_scores(d, '1'), get_visit_scores(d, '0'), paired = TRUE, exact = FALSE)",
    ),
    "friedman": (
        4,
        ["visit", "id"],
        lambda frame: stats.friedmanchisquare(*_pivot_visits(frame)),
        "friedman.test(pas ~ visit | id, d)",
    ),
}


def iter_workloads():
    for row_count in ROW_COUNTS:
        for workload in [
            *(_make_rank_test_workload(name, row_count) for name in RANK_TESTS),
            _make_spearman_workload(row_count),
            _make_frequency_workload(row_count),
        ]:
            yield workload.copy_without_peers() if row_count == ROW_COUNTS[-1] else workload


def _make_rank_test_workload(name, row_count):
    swallows_per_participant, arguments, scipy_call, r_code = RANK_TESTS[name]
    test = getattr(skpas, name)
    if "id" not in arguments:  # The peers assume independent rows.
        test = partial(test, participant=False)
    output_count = 1 if name == "wilcoxon" else 2  # Each program defines the signed-rank statistic differently.

    def extract_output(p_value, statistic):
        return [np.log(p_value + MIN_P_VALUE), statistic][:output_count]

    skpas_implementation = PythonImplementation(
        "skpas",
        lambda frame: test(frame, "pas", *arguments),
        lambda table: extract_output(*table.to_frame().loc[0, ["p_value", "statistic"]]),
    )
    r_output = f"c(log(result$p.value + {MIN_P_VALUE}), result$statistic)[1:{output_count}]"
    peers = [
        RImplementation(r_code.partition("(")[0], r_code, r_output),
        PythonImplementation("SciPy", scipy_call, lambda result: extract_output(result.pvalue, result.statistic)),
    ]
    data_spec = DataSpec(row_count, swallows_per_participant=swallows_per_participant)
    return Workload(f"{name}, whose peers give no interval", data_spec, skpas_implementation, peers)


def _compute_spearman_with_scipy(frame):
    """Return rho and its limits, as `compute_spearman_interval` does in R."""
    rho, row_count = stats.spearmanr(frame["pas"], frame["x1"]).statistic, len(frame)
    ranks = stats.rankdata([frame["pas"], frame["x1"]], axis=1)
    centered_ranks = ranks - (row_count + 1) / 2
    norms = np.linalg.norm(centered_ranks, axis=1)
    u, v = centered_ranks / norms[:, None]
    influence = u * v - rho * (u**2 + v**2) / 2
    for codes, weights, norm in zip(ranks.astype(int), (v - rho * u, u - rho * v), norms, strict=True):
        sums = np.bincount(codes, weights)
        influence -= (sums.cumsum() - sums / 2)[codes] / norm
    variance = max(row_count * influence.var(ddof=1) / (1 - rho**2) ** 2, 1 / (row_count - 1))
    return [rho, *np.tanh(np.arctanh(rho) + stdtrit(row_count - 2, [0.025, 0.975]) * np.sqrt(variance))]


def _make_spearman_workload(row_count):
    skpas_implementation = PythonImplementation(
        "skpas",
        lambda frame: skpas.spearman(frame, "pas", "x1", participant=False),
        lambda table: table.to_frame()[["estimate", "conf_low", "conf_high"]],
    )
    r_code = (
        "rho <- cor.test(d$pas, d$x1, method = 'spearman', exact = FALSE)$estimate; "
        "c(rho, compute_spearman_interval(d$pas, d$x1, rho))"
    )
    peers = [
        RImplementation("cor.test, interval by hand", r_code, "result"),
        PythonImplementation("SciPy, interval by hand", _compute_spearman_with_scipy, lambda result: result),
    ]
    return Workload("spearman", DataSpec(row_count), skpas_implementation, peers, tolerance=1e-9)


def _make_frequency_workload(row_count):
    """Every program starts from the integer scores, and lists all eight."""

    def compute_with_pandas(frame):
        counts = frame.groupby(["f2", "pas"], observed=True).size().unstack(fill_value=0)
        counts = counts.reindex(columns=range(1, 9), fill_value=0).to_numpy()
        totals = counts.sum(axis=1, keepdims=True)
        return 100 * np.array([counts / totals, *proportion_confint(counts, totals, method="wilson")])

    skpas_implementation = PythonImplementation(
        "skpas",
        lambda frame: skpas.frequency_table(frame, "pas", by="f2", participant=False),
        lambda table: table.to_frame()[["percent", "conf_low", "conf_high"]].T,
    )
    r_code = "compute_wilson_intervals(table(d$f2, factor(d$pas, 1:8)))"
    peers = [
        RImplementation("table, by hand", r_code, "unlist(lapply(result, t))"),
        PythonImplementation("pandas + statsmodels", compute_with_pandas, lambda result: result),
    ]
    return Workload("frequency_table", DataSpec(row_count), skpas_implementation, peers)
