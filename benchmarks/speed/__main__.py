"""Time skpas against its peers in Python and, if Rscript is on the PATH, in R."""

import argparse
import json
import sys
import warnings
from pathlib import Path
from time import perf_counter

from benchmarks.speed import reporting
from benchmarks.speed.measurement import measure_workload
from benchmarks.speed.registry import select_workloads
from benchmarks.speed.targets import evaluate_targets, has_failed


def build_parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add_argument = parser.add_argument
    add_argument(
        "--only",
        action="append",
        metavar="SUBSTRING",
        help='run the workloads whose "name @rows " contains SUBSTRING; repeatable',
    )
    add_argument("--max-rows", type=int, metavar="N", help="skip workloads with more than N rows")
    add_argument("--skpas-only", action="store_true", help="skip the peers")
    add_argument("--seed", type=int, default=0, help="random seed of the simulated data")
    add_argument("--list", action="store_true", help="list the workloads and exit")
    add_argument("--json", type=Path, metavar="PATH", help="save the raw results")
    add_argument(
        "--from-json",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="load saved results instead of running; later files override earlier ones",
    )
    add_argument("--write", type=Path, metavar="PAGE", help="write the tables between the markers of a Markdown page")
    return parser


def run_workloads(workloads, options):
    results, previous_records = (
        {"environment": reporting.describe_environment(), "seed": options.seed, "records": []},
        {},
    )
    print(results["environment"], flush=True)
    for workload in workloads:
        start = perf_counter()
        try:
            record = measure_workload(workload, options.seed, previous_records.get(workload.name), options.skpas_only)
            previous_records[workload.name] = record
        except Exception as error:
            record = {
                "name": workload.name,
                "rows": workload.data_spec.row_count,
                "error": f"{type(error).__name__}: {error}",
            }
        results["records"].append(record | {"elapsed": perf_counter() - start})
        print(reporting.format_record(record), flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    return results


def main(arguments=None):
    options = build_parser().parse_args(arguments)
    if options.from_json:
        runs = [json.loads(path.read_text()) for path in options.from_json]
    elif not (workloads := select_workloads(options.only, options.max_rows)):
        raise SystemExit(f"No workload matches --only={options.only} and --max-rows={options.max_rows}. See --list.")
    elif options.list:
        for workload in workloads:
            print(f"{workload.key}: {', '.join(peer.name for peer in workload.peers) or 'no peer'}")
        return 0
    else:
        with warnings.catch_warnings(action="ignore"):
            runs = [run_workloads(workloads, options)]

    records = list({(record["name"], record["rows"]): record for run in runs for record in run["records"]}.values())
    missed_records = [record for record in records if "error" not in record and evaluate_targets(record).met is False]
    sections = [
        reporting.format_scaling_table(records),
        reporting.format_ratio_table(missed_records),
        reporting.format_failure_list(records),
    ]
    print("", *filter(None, sections), f"{len(missed_records)} of {len(records)} workloads miss a target.", sep="\n\n")
    if options.write:
        reporting.write_page(options.write, records, dict.fromkeys(run["environment"] for run in runs))
    return int(any(map(has_failed, records)))


if __name__ == "__main__":
    sys.exit(main())
