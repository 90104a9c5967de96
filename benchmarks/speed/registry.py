"""The registry of workloads, and selection by name and size."""

from importlib import import_module
from pkgutil import iter_modules

from benchmarks.speed import workloads
from benchmarks.speed.data import simulate_swallows

WORKLOAD_MODULES = [import_module(f"{workloads.__name__}.{module.name}") for module in iter_modules(workloads.__path__)]
"""Every module of the `workloads` package defines ``iter_workloads()``."""


def select_workloads(only=(), max_rows=None):
    """Return the workloads whose "name @rows" contains any string in `only`. Sizes ascend within each name."""
    return [
        workload
        for module in WORKLOAD_MODULES
        for workload in module.iter_workloads()
        if (not only or any(substring in f"{workload.key} " for substring in only))
        and (max_rows is None or workload.data_spec.row_count <= max_rows)
    ]


def get_skpas_call(substring, row_count, seed=0):
    """Return skpas's `prepare` and `call` for the first matching workload. Profile ``call(prepare())``."""
    for workload in select_workloads([substring]):
        if workload.data_spec.row_count == row_count:
            frame, implementation = simulate_swallows(workload.data_spec, seed), workload.skpas_implementation
            prepare = implementation.prepare
            return lambda frame=frame, prepare=prepare: prepare(frame.copy()), implementation.call
    raise LookupError(
        f"No workload matches {substring!r} at {row_count} rows. See `python -m benchmarks.speed --list`."
    )
