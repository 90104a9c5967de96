"""Tests of the speed benchmark's harness. No assertion depends on timing."""

import json
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    import benchmarks.speed.__main__

    return benchmarks.speed


def make_record(seconds, status="agrees"):
    peers = {"glm": {"seconds": 0.01, "status": status, "difference": 0.5}, "lrm": {"status": "skipped"}}
    skpas_timing = {"seconds": seconds, "first": 0.02}
    return {"name": "fit", "rows": 240, "target": 2, "targets": {}, "skpas": skpas_timing, "peers": peers}


def save_results(path, *records):
    path.write_text(json.dumps({"environment": "Two cores.", "records": records}))
    return str(path)


def test_workload_keys_are_unique(speed):
    keys = [workload.key for workload in speed.registry.select_workloads()]
    assert len(keys) == len(set(keys))


def test_prepare_returns_a_new_frame_for_each_call(speed):
    prepare, call = speed.registry.get_skpas_call("ordinal fit, 5 mixed", 240)
    assert prepare() is not prepare()
    assert len(call(prepare()).categories_) == 8


@pytest.mark.parametrize("actual", [[1.0], [1.0, np.nan], [1.0, 2.1]])
def test_wrong_length_nan_or_unequal_output_exceeds_tolerance(speed, actual):
    assert speed.measurement.compute_max_difference(actual, [1.0, 2.0]) > 1e-3


def test_write_uses_last_result_and_replaces_only_marked_section(speed, tmp_path):
    page = tmp_path / "speed.md"
    page.write_text("Above\n<!-- table -->\nstale\n<!-- end table -->\nBelow\n")
    result_paths = [
        save_results(tmp_path / "slow.json", make_record(0.01)),
        save_results(tmp_path / "fast.json", make_record(0.002)),
    ]
    assert speed.__main__.main(["--from-json", *result_paths, "--write", str(page)]) == 0
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Above\n")
    assert text.endswith("\nBelow\n")
    assert "stale" not in text
    assert "| fit | 240 | 2 ms | 20 ms | glm | 10 ms | 5.0× | yes (≥2×) |" in text


def test_disagreement_with_all_peers_returns_exit_code_1(speed, tmp_path):
    assert (
        speed.__main__.main(["--from-json", save_results(tmp_path / "run.json", make_record(0.002, "disagrees"))]) == 1
    )
