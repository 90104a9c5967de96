"""`read_table`. It has no peer: other readers neither find the header nor check the rows, levels and scores."""

from functools import partial

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.r_runner import get_temporary_directory
from benchmarks.speed.workload import PythonImplementation, Workload

COLUMNS = ["id", "f1", "f2", "x1", "pas"]
WRITE_METHODS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


def iter_workloads():
    for extension in WRITE_METHODS:
        implementation = PythonImplementation("skpas", _read_file, prepare=partial(_write_file, extension))
        for row_count in (10_000, 100_000):
            yield Workload(f"read_table, {extension}", DataSpec(row_count), implementation)


def _write_file(extension, frame):
    """Write each file once, because writing a workbook is slower than reading it."""
    path = get_temporary_directory() / f"swallows-{len(frame)}.{extension}"
    if not path.exists():
        getattr(frame[COLUMNS].round(2), WRITE_METHODS[extension])(path, index=False)
    return path


def _read_file(path):
    return skpas.read_table(path, COLUMNS, scores="pas")
