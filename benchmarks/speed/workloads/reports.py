"""A whole report, and the plots that read every row. Both include rasterization, and neither has a peer."""

from io import BytesIO

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.workload import PythonImplementation, Workload
from skpas import plots
from skpas.plots._axes import create_offscreen_axes

FORMULA = "pas ~ f1 + x1"


def iter_workloads():
    implementations = {
        "report": PythonImplementation(
            "skpas", lambda arguments: skpas.report(*arguments).to_html(), prepare=_fit_model
        ),
        "plots.frequencies": PythonImplementation("skpas", lambda frame: _save_plot(plots.frequencies, frame, by="f2")),
        "plots.calibration": PythonImplementation(
            "skpas", lambda table: _save_plot(plots.calibration, table), prepare=_validate_model
        ),
        "plots.decision_curve": PythonImplementation(
            "skpas", lambda table: _save_plot(plots.decision_curve, table), prepare=_validate_model
        ),
    }
    for name, implementation in implementations.items():
        for row_count in (10_000, 100_000):
            yield Workload(name, DataSpec(row_count), implementation)


def _fit_model(frame):
    return skpas.OrdinalPAS(FORMULA, scheme="three-level").fit(frame), frame


def _validate_model(frame):
    return skpas.validate(*_fit_model(frame), cv="prefit", resamples=100, random_state=0)


def _save_plot(plot, data, **options):
    plot(data, ax=create_offscreen_axes(), **options).figure.savefig(BytesIO(), format="png")
