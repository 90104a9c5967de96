"""A fixed random_state gives identical results and warnings on every joblib backend."""

import io
import sys
import time
import warnings

import joblib
import pytest
from sklearn.ensemble import RandomForestClassifier

from skpas import OrdinalPAS, compare_classifiers, compare_schemes, power, validate
from skpas._diagnostics import Diagnostic
from skpas.datasets import make_swallows
from skpas.evaluation import parallel
from skpas.exceptions import PredictionWarning, warn


def run_evaluations(n_jobs=None):
    swallows, options = make_swallows(20), {"n_jobs": n_jobs, "random_state": 7}
    model = OrdinalPAS("pas ~ consistency + age + (1 | id)", scheme="categorical")
    with warnings.catch_warnings(record=True) as warning_records:
        warnings.simplefilter("always")
        tables = [
            validate(model, swallows, resamples=100, **options),
            validate(RandomForestClassifier(3), swallows[["id", "age", "pas"]], resamples=100, **options),
            compare_schemes(model, swallows, ["depth", "unsafe"], cv=2, **options),
            validate(
                OrdinalPAS("pas ~ consistency + age", scheme="depth"),
                swallows,
                cv="bootstrap",
                resamples=100,
                **options,
            ),
            compare_classifiers(
                {"a": OrdinalPAS("pas ~ age"), "b": OrdinalPAS("pas ~ 1")},
                swallows,
                resamples=100,
                holdout="group",
                **options,
            ),
            power({1: 70, 3: 20, 8: 10}, 0.3, [10, 20], 2, schemes=["full", "silent"], trials=10, **options),
        ]
    messages = [str(record.message) for record in warning_records if record.category.__module__.startswith("skpas")]
    frames = [table.to_frame() for table in tables] + [table.risks for table in tables[:2]] + [tables[2].odds_ratios]
    return [frame.to_csv() for frame in frames], [table.notes for table in tables], messages


@pytest.fixture(scope="module")
def serial_results():
    result = run_evaluations(n_jobs=1)
    assert len(result[2]) == 3
    return result


def test_process_backend_matches_serial(serial_results):
    assert run_evaluations(n_jobs=2) == serial_results


def test_threading_backend_matches_serial(serial_results):
    with joblib.parallel_config(backend="threading"):
        assert run_evaluations(n_jobs=2) == serial_results


def emit_warnings(task_index):
    time.sleep(0.005)  # Releases the GIL, so that worker threads overlap.
    warn(Diagnostic(f"Level {'abcd'[task_index]}.", "first_code", cli_hint="--flag"), PredictionWarning)
    if task_index == 0:
        warn(Diagnostic("Level a.", "second_code"), PredictionWarning)
    warnings.warn(f"Third-party warning {task_index}", RuntimeWarning, stacklevel=1)


def test_warnings_are_grouped_by_code_and_third_party_warnings_pass_through_threads():
    with warnings.catch_warnings(record=True, action="always") as records:
        with joblib.parallel_config(backend="threading"):
            results = parallel.run_tasks(emit_warnings, range(4), 2, "task")
        notes = parallel.reemit_warnings(results, "tasks")
    assert [record.category for record in records] == [RuntimeWarning] * 4 + [PredictionWarning] * 2
    assert [(note.code, note.fields["task_count"]) for note in notes] == [
        ("first_code", 4),
        ("second_code", 1),
    ]
    assert notes[0].cli_hint == "--flag"


def test_third_party_warnings_of_worker_processes_are_emitted_once():
    with warnings.catch_warnings(record=True, action="always") as records:
        notes = parallel.reemit_warnings(parallel.run_tasks(emit_warnings, range(4), 2, "task"), "tasks")
    assert [record.category for record in records] == [PredictionWarning, PredictionWarning, RuntimeWarning]
    assert [note.code for note in notes] == ["first_code", "second_code"]


def test_backend_without_generator_support_returns_results_in_order():
    with joblib.parallel_config(backend="multiprocessing"):
        assert [result.value for result in parallel.run_tasks(abs, [-1, -2, -3], 1, "task")] == [1, 2, 3]


def test_dask_backend_matches_serial(serial_results):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 2}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            assert run_evaluations() == serial_results
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 4


@pytest.mark.parametrize(
    ("is_terminal", "delay", "is_visible"), [(True, 0, True), (False, 0, False), (True, 60, False)]
)
def test_progress_bar_requires_terminal_and_elapsed_delay(monkeypatch, is_terminal, delay, is_visible):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(parallel, "PROGRESS_DELAY", delay)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert [
        task_result.value for task_result in parallel.run_tasks(abs, [-1, -2, -3], None, "trial", batch_size=2)
    ] == [1, 2, 3]
    assert ("trial" in stream.getvalue()) == is_visible
