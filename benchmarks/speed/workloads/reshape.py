"""Reshaping of a wide table of 100 score columns. A size of 100,000 rows gives 10,000 patients."""

import itertools

import numpy as np
import pandas as pd

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.workload import PythonImplementation, Workload

FIELDS = {
    "consistency": ["thin", "nectar", "honey", "puree", "solid"],
    "time": ["pre", "post", "week6", "week12"],
    "trial": ["1", "2", "3", "4", "5"],
}
SCORE_NAMES = ["_".join(["PAS", *values]) for values in itertools.product(*FIELDS.values())]
OTHER_NAMES = ["id", "f1", "x1"]


def iter_workloads():
    for row_count in (10_000, 100_000, 1_000_000):
        workload = Workload(
            "reshape_scores",
            DataSpec(row_count),
            PythonImplementation("skpas", _reshape_with_skpas, _summarize_scores, _make_wide_frame),
            [PythonImplementation("pandas.melt", _reshape_with_melt, _summarize_scores, _make_wide_frame)],
        )
        yield workload if row_count <= 100_000 else workload.copy_without_peers()


def _make_wide_frame(frame):
    """Return one row for each participant, who has 10 rows in `frame`. A twentieth of the scores are missing."""
    rng, participants = np.random.default_rng(0), frame[OTHER_NAMES].drop_duplicates("id").reset_index(drop=True)
    scores = rng.choice(frame["pas"].to_numpy(dtype=float), (len(participants), len(SCORE_NAMES)))
    scores[rng.random(scores.shape) < 0.05] = np.nan
    return participants.join(pd.DataFrame(scores, columns=SCORE_NAMES))


def _reshape_with_skpas(wide):
    return skpas.reshape_scores(wide, "PAS_{consistency}_{time}_{trial}")


def _reshape_with_melt(wide):
    """Split each distinct name once, which is much faster than ``str.split`` on every row."""
    long = wide.melt(OTHER_NAMES, value_name="pas").dropna(subset="pas")
    codes, names = pd.factorize(long.pop("variable"))
    for index, field in enumerate(FIELDS, 1):
        long[field] = pd.Categorical([name.split("_")[index] for name in names], FIELDS[field]).take(codes)
    return long


def _summarize_scores(long):
    return long.groupby(list(FIELDS), observed=True)["pas"].sum().to_numpy(dtype=float)
