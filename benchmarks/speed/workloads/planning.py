"""Power, sample size and simulation."""

import json
from pathlib import Path

import numpy as np

import skpas
from benchmarks.speed.data import SCORE_PROBABILITIES, DataSpec
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

TRIAL_COUNT, R_TRIAL_COUNT = 1_000, 50
ODDS_RATIO, SD = 0.3, 1.0
VISIT_COUNTS = {"parallel": 1, "pre-post": 2, "crossover": 2}
R_SCRIPT = Path(__file__).parents[1] / "power_peer.R"


def iter_workloads():
    for design in VISIT_COUNTS:
        yield _make_power_workload(design, DataSpec(240), TRIAL_COUNT, with_peers=True)
    yield Workload("find_sample_size, pre-post", DataSpec(240), PythonImplementation("skpas", _find_sample_size))
    for row_count in (100_000, 1_000_000):
        yield _make_power_workload("parallel", DataSpec(row_count), trials=2)
        yield Workload("simulate_trial", DataSpec(row_count), PythonImplementation("skpas", _simulate_trial))


def _simulate_trial(frame):
    return skpas.simulate_trial(SCORE_PROBABILITIES, ODDS_RATIO, len(frame) // 10, 10, random_state=0)


def _find_sample_size(frame):
    """The answer is about 40 participants. The frame is ignored."""
    return skpas.find_sample_size(SCORE_PROBABILITIES, 0.22, design="pre-post", n_jobs=2, random_state=0)


def _make_power_workload(design, data_spec, trials, with_peers=False):
    """Each implementation simulates its own trials and ignores the frame. Outputs agree within Monte Carlo error."""
    participant_count = data_spec.row_count // data_spec.swallows_per_participant
    swallow_count = data_spec.swallows_per_participant // VISIT_COUNTS[design]

    def run_skpas(frame):
        options = {"design": design, "analyses": "every swallow", "trials": trials, "random_state": 0}
        return skpas.power(SCORE_PROBABILITIES, ODDS_RATIO, participant_count, swallow_count, SD, "depth", **options)

    probabilities = [SCORE_PROBABILITIES[np.array(group) - 1].sum() for group in skpas.SCHEMES["depth"].groups]
    call = (
        f"estimate_design_power('{design}', c({', '.join(map(str, probabilities))}), {ODDS_RATIO}, "
        f"{participant_count}, {swallow_count}, {SD}, {R_TRIAL_COUNT})"
    )
    prepare = f"source({json.dumps(str(R_SCRIPT))}); set.seed(0)"
    clmm = RImplementation("clmm", call, "result", prepare, "ordinal", time_multiplier=trials / R_TRIAL_COUNT)
    return Workload(
        f"power, {trials:,} {design} trials",
        data_spec,
        PythonImplementation("skpas", run_skpas, lambda table: table.to_frame()["estimate"]),
        [clmm] if with_peers else [],
        target=20,
        tolerance=0.15,
    )
