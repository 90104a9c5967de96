"""Format benchmark records for the terminal and as Markdown."""

import os
import platform
from importlib import metadata
from pathlib import Path

import skpas
from benchmarks.speed import r_runner
from benchmarks.speed.groups import GROUP_PATTERNS, find_group
from benchmarks.speed.targets import (
    MAX_GROWTH_FACTOR,
    compute_speedup,
    evaluate_targets,
    format_duration,
    format_ratio,
    iter_failure_messages,
    iter_scaling_results,
)

START_MARKER, END_MARKER = "<!-- table -->", "<!-- end table -->"
PYTHON_PACKAGES = "numpy scipy pandas formulaic scikit-learn statsmodels glum mord firthmodels glmm gpboost"
R_PACKAGES = "ordinal rms nnet VGAM logistf brglm2 lme4 glmmTMB emmeans sandwich mice"


def describe_environment():
    """Describe the hardware and the versions."""
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    processor = next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.machine())
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    package_versions = {
        name: distribution.version
        for name in PYTHON_PACKAGES.split()
        for distribution in metadata.distributions(name=name)
    }
    versions = {"Python": platform.python_version(), "skpas": skpas.__version__} | package_versions
    versions |= r_runner.get_versions(R_PACKAGES.split())
    threads = "".join(f", {name}={value}" for name, value in os.environ.items() if name.endswith("_NUM_THREADS"))
    return (
        f"{processor}, {core_count} cores, {platform.system()}{threads}. {', '.join(map(' '.join, versions.items()))}."
    )


def format_record(record):
    summary_line = f"{record['name']} @{record['rows']}: "
    if "error" in record:
        return f"{summary_line}FAILED {record['error']}"
    target_result, skpas_timing = evaluate_targets(record), record["skpas"]
    summary_line += f"{format_duration(skpas_timing['seconds'])} (first {format_duration(skpas_timing['first'])})"
    if "peak" in record:
        summary_line += f", {_format_megabytes(record['peak'])}"
    if target_result.met is not None:
        summary_line += (
            f"  {target_result.ratio} {'met' if target_result.met else 'MISSED'} [{'; '.join(target_result.details)}]"
        )
    peers = ", ".join(f"{name} {_format_peer_result(entry)}" for name, entry in record["peers"].items())
    return f"{summary_line}\n    {peers}" if peers else summary_line


def _format_peer_result(entry):
    if "seconds" not in entry:
        return f">{format_duration(entry['limit'])}" if "limit" in entry else entry["status"]
    return format_duration(entry["seconds"]) + ("" if entry["status"] == "agrees" else f" ({entry['status']})")


def _format_megabytes(byte_count):
    return f"{byte_count / 1e6:,.1f} MB"


def _format_table(headers, rows):
    rows = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows)


def _format_met(met):
    return "yes" if met else "**no**"


def format_group_table(records):
    """Return the range of the ratios to the fastest peer in each group of workloads."""
    rows = []
    for group in GROUP_PATTERNS:
        members = [record for record in records if find_group(record["name"]) == group and compute_speedup(record)]
        if members:
            speedups, sizes = list(map(compute_speedup, members)), [record["rows"] for record in members]
            size_range = " to ".join(dict.fromkeys(f"{size:,}" for size in (min(sizes), max(sizes))))
            ratio_range = " to ".join(dict.fromkeys(map(format_ratio, (min(speedups), max(speedups)))))
            rows.append([group, size_range, ratio_range, f"{sum(ratio >= 2 for ratio in speedups)} of {len(members)}"])
    return _format_table(["Workloads", "Rows", "Ratio", "At least 2×"], rows) if rows else ""


def format_ratio_table(records):
    rows = []
    for record in records:
        # A large workload without a target appears only in the scaling table.
        if "error" not in record and (
            (target_result := evaluate_targets(record)).met is not None or "peak" not in record
        ):
            durations = [format_duration(record["skpas"][key]) for key in ("seconds", "first")]
            target = (
                "no peer"
                if target_result.met is None
                else f"{_format_met(target_result.met)} ({'; '.join(target_result.details)})"
            )
            rows.append([record["name"], f"{record['rows']:,}", *durations, *target_result[:3], target])
    headers = ["Workload", "Rows", "skpas", "First call", "Fastest peer", "Its time", "Ratio", "Target met"]
    return _format_table(headers, rows) if rows else ""


def format_scaling_table(records):
    rows = []
    for small, large, time_growth, memory_growth, met in iter_scaling_results(records):
        sizes, seconds = f"{small['rows']:,} to {large['rows']:,}", format_duration(large["skpas"]["seconds"])
        rows.append(
            [
                small["name"],
                sizes,
                seconds,
                format_ratio(time_growth),
                _format_megabytes(large["peak"]),
                format_ratio(memory_growth),
                _format_met(met),
            ]
        )
    headers = ["Workload", "Rows", "Time", "Its growth", "Peak memory", "Its growth", f"Within {MAX_GROWTH_FACTOR}×"]
    return _format_table(headers, rows) if rows else ""


def format_failure_list(records):
    return "\n".join(f"- {message}" for message in iter_failure_messages(records))


def write_page(path, records, environments):
    """Replace the text between START_MARKER and END_MARKER in the file at `path`."""
    before, start, rest = path.read_text(encoding="utf-8").partition(START_MARKER)
    _, end, after = rest.partition(END_MARKER)
    if not (start and end):
        raise SystemExit(f"{path} needs the markers {START_MARKER} and {END_MARKER}.")
    sections = [format_group_table(records), "## Every workload", format_ratio_table(records)]
    sections += [format_failure_list(records), format_scaling_table(records), *environments]
    path.write_text("\n\n".join([before + START_MARKER, *filter(None, sections), END_MARKER + after]), encoding="utf-8")
