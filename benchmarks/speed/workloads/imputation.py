"""Multiple imputation, fitting and pooling."""

import numpy as np

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

INCOMPLETE_COLUMNS = "f1", "f2", "x1"
"""A binary factor, an unordered factor and a number. Each is missing in every seventh row, from its own offset."""


def iter_workloads():
    yield _make_workload(DataSpec(600, swallows_per_participant=1), imputation_count=20)
    for row_count in (10_000, 100_000):
        yield _make_workload(DataSpec(row_count), imputation_count=2).copy_without_peers()


def _make_workload(data_spec, imputation_count):
    """Both implementations run five iterations of chained equations. Outputs agree within Monte Carlo error."""

    def remove_values(frame):
        row_offsets = np.arange(len(frame)) % 7
        return frame.assign(**{name: frame[name].mask(row_offsets == i) for i, name in enumerate(INCOMPLETE_COLUMNS)})

    def run_skpas(frame):
        model = skpas.OrdinalPAS(f"pas ~ {data_spec.terms}", scheme="depth")
        return skpas.MultipleImputation(model, imputation_count, random_state=0).fit(frame).summary()

    removals = [f"d${name}[seq({i + 1}, nrow(d), 7)] <- NA" for i, name in enumerate(INCOMPLETE_COLUMNS)]
    prepare = "; ".join([f"d <- d[all.vars(y4 ~ {data_spec.terms})]", "d$y4 <- ordered(d$y4)", *removals])
    imputations = f"mice(d, m = {imputation_count}, printFlag = FALSE, seed = 0)"
    call = f"summary(pool(with({imputations}, clm(y4 ~ {data_spec.terms}))))"
    return Workload(
        f"impute {imputation_count} times, fit and pool",
        data_spec,
        PythonImplementation("skpas", run_skpas, lambda table: table.to_frame()["estimate"], remove_values),
        [RImplementation("mice and clm", call, "result$estimate", prepare, "mice ordinal")],
        tolerance=0.1,
    )
