"""``python -m benchmarks.error_rates [TABLE ...] [--studies N] [--jobs N]``"""

import argparse

from benchmarks.error_rates import (
    assumption_tests,
    descriptive_tests,
    effect_tests,
    imputation,
    random_terms,
    reliability_intervals,
    risk_intervals,
    scheme_search,
    trial_designs,
)

MODULES = (
    effect_tests,
    random_terms,
    assumption_tests,
    descriptive_tests,
    reliability_intervals,
    risk_intervals,
    scheme_search,
    trial_designs,
    imputation,
)
TABLES = {name: print_table for module in MODULES for name, print_table in module.TABLES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.error_rates", description="Estimate type I error rates and power by simulation."
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default all")
    parser.add_argument("--studies", type=int, default=1000, help="simulated studies for each design (default 1000)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes; results do not depend on it (default 1)")
    arguments = parser.parse_args()
    if unknown_tables := [name for name in arguments.tables if name not in TABLES]:
        parser.error(f"unknown TABLE {', '.join(unknown_tables)}; choose from {', '.join(TABLES)}")
    if arguments.studies < 1:
        parser.error(f"--studies must be at least 1, got {arguments.studies}")
    print(f"{arguments.studies} simulated studies for each design, tested at 5%.")
    print("Percentages are of the studies with a p-value; [n] counts those without.")
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.studies, arguments.jobs)


if __name__ == "__main__":
    main()
