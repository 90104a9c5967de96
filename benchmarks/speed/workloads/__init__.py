"""The workloads. Each module defines `iter_workloads()` and is listed in `registry.WORKLOAD_MODULES`."""
