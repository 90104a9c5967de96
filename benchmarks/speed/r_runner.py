"""Implementations in R. Each package runs in a separate process, so that none masks another."""

import atexit
import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

import pandas as pd

from benchmarks.speed.workload import CallTimeout, PeerUnavailable

SCRIPT_DIRECTORY = Path(__file__).parent
RSCRIPT = shutil.which("Rscript")
_sessions = {}


@cache
def get_temporary_directory():
    """Return a temporary directory that is removed at exit."""
    path = tempfile.mkdtemp(prefix="skpas-speed-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


class RSession:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen([RSCRIPT, "--vanilla", SCRIPT_DIRECTORY / "session.R"], text=True, **pipes)
        self.replies = SimpleQueue()
        Thread(target=self._read_replies, daemon=True).start()
        atexit.register(self.close)
        self.evaluate_code(f"source({json.dumps(str(SCRIPT_DIRECTORY / 'peer_functions.R'))}); NULL")

    def _read_replies(self):
        for line in self.process.stderr:
            if line.startswith("@reply"):
                self.replies.put(line.split()[1:])
        self.replies.put(["error", "the R process exited"])

    @property
    def is_running(self):
        return self.process.poll() is None

    def evaluate_code(self, code, timeout=None):
        """Evaluate one line of R and return its numbers. A timeout kills R, since compiled code is uninterruptible."""
        print(code, file=self.process.stdin, flush=True)
        try:
            status, *tokens = self.replies.get(timeout=timeout)
        except Empty:
            self.close()
            raise CallTimeout from None
        if status != "ok":
            raise RuntimeError(" ".join(tokens))
        return [float(token.replace("NA", "nan")) for token in tokens]

    def close(self):
        self.process.kill()
        self.process.wait()


def get_session(packages):
    if RSCRIPT is None:
        raise PeerUnavailable
    if packages not in _sessions or not _sessions[packages].is_running:
        _sessions[packages] = RSession()
    if not all(_sessions[packages].evaluate_code(f"require({name})")[0] for name in packages.split()):
        raise PeerUnavailable
    return _sessions[packages]


def get_versions(packages):
    """Return the versions of R and of the installed `packages`."""
    if RSCRIPT is None:
        return {}
    version_by_name = {
        "R": ".".join(f"{part:.0f}" for part in get_session("stats").evaluate_code("unlist(getRversion())"))
    }
    for name in packages:
        if parts := get_session("stats").evaluate_code(
            f"tryCatch(unlist(packageVersion('{name}')), error = function(e) NULL)"
        ):
            version_by_name[name] = ".".join(f"{part:.0f}" for part in parts)
    return version_by_name


def send_frame(frame, session):
    """Copy a frame to R, bit for bit, as `swallows`. Everything but `pas` and the numeric predictors is a factor."""
    path, levels, string_columns = get_temporary_directory() / "swallows.bin", [], []
    with path.open("wb") as file:
        for name, values in frame.items():
            labels = "NULL"
            if values.dtype.kind != "f" and name != "pas":
                if values.dtype.kind == "O" and values.dtype != "category":
                    string_columns.append(name)
                values, uniques = pd.factorize(values, sort=True)
                labels = _format_r_vector(uniques)
            levels.append(f"{name} = {labels}")
            pd.Series(values).to_numpy(float).tofile(file)
    arguments = f"{json.dumps(str(path))}, {len(frame)}, list({', '.join(levels)}), {_format_r_vector(string_columns)}"
    session.evaluate_code(f"swallows <- read_swallows({arguments}); NULL")
    path.unlink()


def _format_r_vector(values):
    return f"c({', '.join(json.dumps(str(value)) for value in values)})"


@dataclass
class RImplementation:
    """The R counterpart of `PythonImplementation`. In its code, `d` is the frame and `result` is the value of `call`.

    `time_multiplier` extrapolates the time of a call that runs a fraction of the workload.
    """

    name: str
    call: str
    extract_output: str | None = None
    prepare: str = "NULL"
    requires: str = "stats"
    time_multiplier: float = 1

    def set_up(self, frame):
        self.session = get_session(self.requires)
        send_frame(frame, self.session)

    def time_call(self, frame, timeout=None, return_output=False):
        self.session.evaluate_code(f"result <- NULL; d <- copy_frame(swallows); {self.prepare}; NULL")
        (seconds,) = self.session.evaluate_code(f"time_expression(quote({{{self.call}}}))", timeout)
        return seconds * self.time_multiplier, self.session.evaluate_code(
            self.extract_output
        ) if return_output and self.extract_output else None

    def tear_down(self):
        if hasattr(self, "session") and self.session.is_running:
            self.session.evaluate_code(
                "large <- nrow(swallows) > 1e4; swallows <- d <- result <- fit <- NULL; if (large) gc()"
            )
