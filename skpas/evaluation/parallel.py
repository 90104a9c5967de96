"""Task execution through joblib, with identical results and warnings on every backend."""

import os
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

from joblib import Parallel, delayed, parallel_config
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from skpas._diagnostics import Diagnostic, collect_diagnostics, to_diagnostic
from skpas._utils.validation import check_parameter
from skpas.evaluation.arguments import is_integer
from skpas.exceptions import DroppedRowsWarning, warn

PROGRESS_DELAY = 2.0
"""Seconds before the progress bar appears."""

# Thread limits and the capture of third-party warnings are process-wide, so worker threads hold this lock.
# sklearn.utils.parallel is unsuitable: it saves and restores the warning handler outside the lock, so under a threading
# backend it leaves another thread's capture installed, which discards all later warnings in the process.
_GLOBAL_STATE_LOCK = threading.RLock()
_get_threadpool_controller = cache(ThreadpoolController)


class TaskResult(NamedTuple):
    """The return value of one task, and the warnings that it emitted."""

    value: Any
    diagnostics: list[Diagnostic]


def run_tasks(
    function: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, unit: str, batch_size: int = 1
) -> list[TaskResult]:
    """Call `function` on each task, and return the results in task order. `unit` labels the progress bar."""
    is_valid = n_jobs is None or is_integer(n_jobs) and n_jobs != 0
    check_parameter("n_jobs", n_jobs, is_valid, "None, a number of processes or -1")
    try:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator")
    except ValueError:  # The backend, such as "multiprocessing", cannot return a generator.
        parallel = Parallel(n_jobs=n_jobs)
    config, results = get_config(), []
    batches = (tasks[start : start + batch_size] for start in range(0, len(tasks), batch_size))
    disable = False if "ipykernel" in sys.modules else None  # With None, tqdm shows the bar on a terminal only.
    with tqdm(total=len(tasks), unit=unit, delay=PROGRESS_DELAY, leave=False, disable=disable) as progress_bar:
        for batch_results in parallel(delayed(_run_batch)(function, batch, config, os.getpid()) for batch in batches):
            results += batch_results
            progress_bar.update(len(batch_results))
    return results


def _run_batch(
    function: Callable[[Any], Any], tasks: Sequence[Any], config: dict[str, Any], caller_pid: int
) -> list[TaskResult]:
    """Run `tasks` with one BLAS thread, because the order of a threaded summation changes its rounding.

    Nested joblib calls run sequentially: on Dask they would deadlock with the threads that wait for the lock.
    Third-party warnings are captured only in a worker process, because the capture would affect every other thread.
    """
    results = []
    capture: Any = (
        nullcontext([]) if os.getpid() == caller_pid else warnings.catch_warnings(record=True, action="always")
    )
    with (
        parallel_config(backend="sequential"),
        config_context(**config),
        _GLOBAL_STATE_LOCK,
        _get_threadpool_controller().limit(limits=1),
        capture as records,
    ):
        for task in tasks:
            with collect_diagnostics() as diagnostics:
                value = function(task)
            for record in records:  # A third-party warning has no code, so its source location identifies it.
                diagnostics.append(to_diagnostic(record.message).with_changes(origin=(record.filename, record.lineno)))
            results.append(TaskResult(value, diagnostics))
            records.clear()
    return results


def reemit_warnings(results: Sequence[TaskResult], unit: str) -> list[str]:
    """Emit one warning per category and code, prefixed with the number of tasks that emitted it.

    Those of skpas are returned, for the table's notes. `DroppedRowsWarning` is skipped, because only the caller can
    count each row once.
    """
    groups: dict[tuple[Any, ...], dict[int, Diagnostic]] = defaultdict(dict)
    for task_index, result in enumerate(results):
        for diagnostic in result.diagnostics:
            if diagnostic.category is not DroppedRowsWarning:
                key = diagnostic.category, diagnostic.code, diagnostic.fields.get("origin")
                groups[key].setdefault(task_index, diagnostic)
    summaries: list[str] = []
    for group in groups.values():
        first, qualifier = group[min(group)], ", for example" if len(set(group.values())) > 1 else ""
        message = f"In {len(group)} of {len(results)} {unit}{qualifier}: {first.message}"
        warn(summary := first.with_changes(message=message, task_count=len(group)))
        if "origin" not in first.fields:
            summaries.append(summary)
    return summaries
