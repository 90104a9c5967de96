"""Model-fitting workloads, timed from a frame and a formula."""

from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import ESTIMATORS, make_fit_function, make_fit_peers
from benchmarks.speed.workload import PythonImplementation, Workload

ROW_COUNTS = (240, 4_800, 100_000, 1_000_000)

# Every value of each setting occurs at a small size and at a large one.
GRID = [
    ({"column_count": 5, "numeric": False}, 4, ROW_COUNTS),
    ({"column_count": 5, "strings": True}, 8, ROW_COUNTS),
    ({"column_count": 20}, 4, ROW_COUNTS[1:]),
    ({"column_count": 50}, 4, ROW_COUNTS),
    ({"column_count": 50, "numeric": False, "strings": True}, 8, ROW_COUNTS[1:3]),
]


def iter_workloads():
    for model in ESTIMATORS:
        for spec_options, category_count, row_counts in GRID:
            for row_count in row_counts:
                # With 50 columns, 240 rows separate a multinomial model, and a million take the peers minutes.
                is_wide = spec_options["column_count"] == 50
                if not (
                    is_wide
                    and (
                        row_count == 240 and model == "multinomial" or row_count == ROW_COUNTS[-1] and model != "binary"
                    )
                ):
                    yield _make_fit_workload(
                        model, DataSpec(row_count, **spec_options), 2 if model == "binary" else category_count
                    )


def _make_fit_workload(model, data_spec, category_count):
    return Workload(
        f"{model} fit, {data_spec.label}" + (f", {category_count} categories" if category_count > 2 else ""),
        data_spec,
        PythonImplementation(
            "skpas", make_fit_function(model, data_spec.terms, category_count), lambda fitted: fitted.coef_
        ),
        make_fit_peers(model, data_spec.terms, category_count),
        target=5 if model == "ordinal" and data_spec.row_count >= 4_800 else 2,
        peer_targets={"statsmodels": 20} if model == "ordinal" else {},
        memory_target=3 if (data_spec.row_count, data_spec.column_count) == (1_000_000, 20) else None,
    )
