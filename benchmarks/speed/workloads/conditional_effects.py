"""The growth of `random_effects` and `history=` when raters or sites link the participants' posteriors."""

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.workload import PythonImplementation, Workload

SITE_COUNT = 10
CALLS = {
    "random_effects": lambda model, frame: model.random_effects(frame),
    "history": lambda model, frame: model.predict_risk(frame, 6, history=frame),
}


def iter_workloads():
    for name, call in CALLS.items():
        for row_count in (10_000, 100_000):
            data_spec = DataSpec(row_count, sd=1, rater_sd=0.5)
            yield Workload(f"{name}, raters and sites", data_spec, _make_implementation(data_spec, call))


def _make_implementation(data_spec, call):
    """The model is fitted to the first 2,400 rows, and that fit is not timed."""

    def fit_model(frame):
        frame = frame.assign(site=frame["id"] // 2 % SITE_COUNT)
        model = skpas.OrdinalPAS(f"pas ~ {data_spec.terms} + (1 | id) + (1 | rater) + (1 | site)", scheme="depth")
        return model.fit(frame.head(2_400)), frame

    return PythonImplementation("skpas", lambda call_input: call(*call_input), prepare=fit_model)
