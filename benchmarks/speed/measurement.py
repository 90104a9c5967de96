"""Time skpas and its peers on one workload, and compare their outputs."""

import gc
import sys
import tracemalloc
from statistics import median
from time import perf_counter, process_time, thread_time

import numpy as np

from benchmarks.speed.data import simulate_swallows
from benchmarks.speed.workload import CallTimeout, PeerUnavailable

MIN_TIMEOUT, MAX_TIMEOUT = 1.5, 60.0  # Bounds on the timeout of a peer's call, in seconds.
MAX_SLOWDOWN = 3  # A peer this many times slower than the fastest times out, and is skipped at larger sizes.
MIN_RELIABLE_SECONDS = 0.25  # Shorter times are dominated by overhead, and do not predict times at larger sizes.
MAX_REPEATED_SECONDS = 3.0  # A slower call is timed once.
MAX_ROUNDS = 7
ROUND_SECONDS = 0.02  # Minimum duration of each implementation's round.
TIME_BUDGET = 1.0  # Seconds per implementation above which it runs only three rounds.
MIN_TRACED_ROWS = 10_000  # Peak memory is measured from this row count.


def measure_workload(workload, seed, previous_record=None, skpas_only=False):
    """Return a workload's record. `previous_record` is its record at a smaller size."""
    frame, skpas_implementation = simulate_swallows(workload.data_spec, seed), workload.skpas_implementation
    clear_caches()
    wait_for_idle_threads()
    first_call_seconds, expected = skpas_implementation.time_call(frame, return_output=True)
    record = {
        "name": workload.name,
        "rows": workload.data_spec.row_count,
        "target": workload.target,
        "targets": workload.peer_targets,
        "skpas": {"first": first_call_seconds, "seconds": first_call_seconds},
        "peers": {},
    }
    previous_peers, peers = previous_record["peers"] if previous_record else {}, record["peers"]
    active_entries = [(skpas_implementation, record["skpas"])]
    try:
        for peer in sorted(
            [] if skpas_only else workload.peers, key=lambda peer: _get_seconds(previous_peers.get(peer.name))
        ):
            target_seconds = 1.1 * workload.peer_targets.get(peer.name, 0) * first_call_seconds
            if not target_seconds and _should_skip(previous_peers.get(peer.name), previous_peers):
                peers[peer.name] = {"status": "skipped"}
                continue
            timeout = min(MAX_TIMEOUT, max(MIN_TIMEOUT, MAX_SLOWDOWN * _get_fastest_seconds(peers), target_seconds))
            peers[peer.name] = _run_first_call(peer, frame, timeout, expected, workload.tolerance)
            if "seconds" in peers[peer.name]:
                active_entries.append((peer, peers[peer.name]))
        if workload.refit:
            record["refit"] = {"seconds": workload.refit.time_call(frame)[0]}
            active_entries.append((workload.refit, record["refit"]))
        _run_interleaved_rounds(active_entries, frame, peers)
    finally:
        for peer in workload.peers:
            peer.tear_down()
    if len(frame) >= MIN_TRACED_ROWS:
        record["peak"] = measure_peak_memory(skpas_implementation, frame)
        if workload.memory_target:
            record["memory"] = {
                "matrix": 8 * len(frame) * workload.data_spec.column_count,
                "target": workload.memory_target,
            }
    return record


def clear_caches():
    """Empty skpas's caches of formulas and encodings, so that each workload's first call has a cold cache."""
    for name, module in list(sys.modules.items()):
        if name.startswith("skpas."):
            for value in list(vars(module).values()):
                if hasattr(value, "cache_clear"):
                    value.cache_clear()
    gc.collect()


def wait_for_idle_threads():
    """Wait for other threads to go idle: BLAS threads spin after a call, and would slow the next one.

    This is a busy wait, because the CPU runs slower for a short time after a sleep.
    """
    for _ in range(20):
        start_cpu_seconds, deadline = process_time() - thread_time(), perf_counter() + 0.02
        while perf_counter() < deadline:
            pass
        if process_time() - thread_time() - start_cpu_seconds < 0.005:
            return


def measure_peak_memory(implementation, frame):
    """Return the peak bytes allocated during a call, excluding its input."""
    call_input = implementation.prepare(frame.copy())
    tracemalloc.start()
    try:
        implementation.call(call_input)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compute_max_difference(actual, expected):
    """Return max(|actual - expected| / (1 + |expected|)), or infinity for NaN, empty or mismatched arrays."""
    actual, expected = (np.asarray(values, dtype=float).ravel() for values in (actual, expected))
    if actual.shape != expected.shape or not actual.size:
        return np.inf
    return float(np.nan_to_num(np.abs(actual - expected) / (1 + np.abs(expected)), nan=np.inf).max())


def _run_first_call(peer, frame, timeout, expected, tolerance):
    try:
        peer.set_up(frame)
        wait_for_idle_threads()
        seconds, actual = peer.time_call(frame, timeout, return_output=True)
    except PeerUnavailable:
        return {"status": "not installed"}
    except CallTimeout:
        return {"status": "stopped", "limit": timeout * peer.time_multiplier}
    except Exception as error:
        return {"status": "failed", "error": f"{type(error).__name__}: {error}"[:200]}
    entry = {"first": seconds, "seconds": seconds, "status": "unchecked"}
    if actual is not None:
        difference = compute_max_difference(actual, expected)
        entry |= {"difference": difference, "status": "agrees" if difference <= tolerance else "disagrees"}
    return entry


def _run_interleaved_rounds(active_entries, frame, peers):
    """Repeat the calls in rounds, so that drift in the machine's speed affects all implementations equally."""
    active_entries = [
        (implementation, entry, [])
        for implementation, entry in active_entries
        if entry["seconds"] < MAX_REPEATED_SECONDS
    ]
    for round_index in range(MAX_ROUNDS):
        for implementation, entry, durations in active_entries:
            is_slow = "status" in entry and entry["seconds"] > max(
                MAX_SLOWDOWN * _get_fastest_seconds(peers), MIN_RELIABLE_SECONDS / 10
            )
            if round_index >= (1 if is_slow else 3 if sum(durations) > TIME_BUDGET else MAX_ROUNDS):
                continue
            wait_for_idle_threads()
            deadline = perf_counter() + ROUND_SECONDS
            while perf_counter() < deadline:
                durations.append(implementation.time_call(frame)[0])
            entry |= {"seconds": median(durations), "repeats": len(durations)}


def _get_fastest_seconds(peers):
    return min((entry["seconds"] for entry in peers.values() if entry["status"] == "agrees"), default=np.inf)


def _get_seconds(entry):
    return (entry or {}).get("seconds", np.inf)


def _should_skip(entry, peers):
    if entry is None:
        return False
    is_slow = entry.get("seconds", 0) > max(MIN_RELIABLE_SECONDS, MAX_SLOWDOWN * _get_fastest_seconds(peers))
    return is_slow or entry["status"] in ("skipped", "stopped")
