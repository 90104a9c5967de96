"""The Workload type, and the timing of implementations in Python."""

import signal
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from time import perf_counter

from benchmarks.speed.data import DataSpec


class CallTimeout(BaseException):
    """A call exceeded its timeout. Derives from BaseException so that a peer's `except Exception` cannot catch it."""


class PeerUnavailable(Exception):
    """A peer is not installed."""


@contextmanager
def enforce_timeout(seconds):
    def raise_timeout(*_):
        raise CallTimeout

    if seconds is None or not hasattr(signal, "setitimer"):
        yield
        return
    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


@dataclass
class PythonImplementation:
    """One library's implementation of a workload. Only `call` is timed.

    `call` receives `prepare(frame.copy())`. `extract_output` converts its result to the numbers to compare, and is
    None if there are none. `requires` names a module to import before timing.
    """

    name: str
    call: Callable
    extract_output: Callable | None = None
    prepare: Callable = lambda frame: frame
    requires: str | None = None
    time_multiplier = 1

    def set_up(self, frame):
        try:
            if self.requires:
                import_module(self.requires)
        except ImportError as error:
            raise PeerUnavailable from error

    def time_call(self, frame, timeout=None, return_output=False):
        """Return the duration of one call in seconds and, if `return_output`, its output."""
        call_input = self.prepare(frame.copy())
        with enforce_timeout(timeout):
            start = perf_counter()
            result = self.call(call_input)
            seconds = perf_counter() - start
        return seconds, self.extract_output(result) if return_output and self.extract_output else None

    def tear_down(self):
        pass


@dataclass
class Workload:
    """One task at one size. Workloads of one name differ only in size."""

    name: str
    data_spec: DataSpec
    skpas_implementation: PythonImplementation
    peers: list = field(default_factory=list)
    target: float = 2
    """Minimum speedup over the fastest peer."""
    peer_targets: dict = field(default_factory=dict)
    """Minimum speedups over individual peers, by peer name."""
    tolerance: float = 1e-3
    """Maximum of |actual - expected| / (1 + |expected|) at which outputs agree."""
    refit: PythonImplementation | None = None
    """The fit that a table's time is compared with."""
    memory_target: float | None = None
    """Maximum peak memory, as a multiple of the design matrix's size."""

    def copy_without_peers(self):
        """Return a copy without its peers, for a size that only measures scaling."""
        return replace(self, peers=[])

    @property
    def key(self):
        return f"{self.name} @{self.data_spec.row_count}"
