"""Evaluate benchmark records against the speed, memory and scaling targets."""

from typing import NamedTuple

MAX_GROWTH_FACTOR = 12  # Of time and memory, for ten times the rows.
MAX_REFIT_RATIO = 5  # A table's time divided by the time of its fit.


class TargetResult(NamedTuple):
    peer: str
    time: str
    ratio: str
    met: bool | None
    details: list


def format_duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def format_ratio(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def _get_time_lower_bound(entry):
    """Return a peer's time, or its timeout if it timed out."""
    return entry.get("seconds", entry.get("limit"))


def _format_bound_prefix(entry):
    return "" if "seconds" in entry else ">"


def _find_fastest_peer(record):
    """Return the name of the fastest peer that finished or, if none did, that timed out; None without either."""
    peers = {name: entry for name, entry in record.get("peers", {}).items() if _get_time_lower_bound(entry)}
    return min(peers, key=lambda name: ("seconds" not in peers[name], _get_time_lower_bound(peers[name])), default=None)


def compute_speedup(record):
    """Return the fastest peer's time over skpas's, or None if no peer was timed."""
    name = _find_fastest_peer(record)
    return name and _get_time_lower_bound(record["peers"][name]) / record["skpas"]["seconds"]


def evaluate_targets(record):
    """Compare skpas's time with the fastest peer's, whether or not their outputs agree, and check other targets."""
    skpas_seconds, checks, details = record["skpas"]["seconds"], [], []
    timed_peers = {name: entry for name, entry in record["peers"].items() if _get_time_lower_bound(entry)}
    peer = time = ratio = ""
    if name := _find_fastest_peer(record):
        entry = timed_peers[name]
        peer = name + (f" ({entry['status']})" if entry["status"] in ("disagrees", "unchecked") else "")
        prefix, peer_seconds = _format_bound_prefix(entry), _get_time_lower_bound(entry)
        time, ratio = prefix + format_duration(peer_seconds), prefix + format_ratio(peer_seconds / skpas_seconds)
        checks.append(peer_seconds / skpas_seconds >= record["target"])
        details.append(f"≥{record['target']}×")
    for name, target in record["targets"].items():
        if name in timed_peers:
            speedup = _get_time_lower_bound(timed_peers[name]) / skpas_seconds
            checks.append(speedup >= target)
            details.append(f"≥{target}× {name}: {_format_bound_prefix(timed_peers[name])}{format_ratio(speedup)}")
    if "refit" in record:
        checks.append((refit_ratio := skpas_seconds / record["refit"]["seconds"]) <= MAX_REFIT_RATIO)
        details.append(f"≤{MAX_REFIT_RATIO} refits: {refit_ratio:.1f}")
    if "memory" in record:
        checks.append((memory_ratio := record["peak"] / record["memory"]["matrix"]) <= record["memory"]["target"])
        details.append(f"memory ≤{record['memory']['target']}× the matrix: {format_ratio(memory_ratio)}")
    return TargetResult(peer, time, ratio, all(checks) if checks else None, details)


def iter_scaling_results(records):
    """Yield each pair of records ten times apart in size, with the growth of time and memory and whether it is met."""
    traced_records = {(record["name"], record["rows"]): record for record in records if "peak" in record}
    for (name, row_count), small in traced_records.items():
        if large := traced_records.get((name, 10 * row_count)):
            time_growth, memory_growth = (
                large["skpas"]["seconds"] / small["skpas"]["seconds"],
                large["peak"] / small["peak"],
            )
            yield small, large, time_growth, memory_growth, max(time_growth, memory_growth) <= MAX_GROWTH_FACTOR


def has_failed(record):
    """Return whether skpas raised an exception, or disagrees with every peer that has an output."""
    statuses = {entry["status"] for entry in record.get("peers", {}).values()}
    return "error" in record or ("disagrees" in statuses and "agrees" not in statuses)


def iter_failure_messages(records):
    """Yield a message for each failure and disagreement."""
    for record in records:
        workload_label = f"{record['name']}, {record['rows']:,} rows"
        if "error" in record:
            yield f"{workload_label}: skpas failed ({record['error']})."
        for name, entry in record.get("peers", {}).items():
            if entry["status"] == "disagrees":
                yield f"{workload_label}: {name} differs from skpas by {entry['difference']:.2g}."
            elif entry["status"] == "failed":
                yield f"{workload_label}: {name} failed ({entry['error']})."
