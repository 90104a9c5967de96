"""Descriptive statistics that allow for participants: rank tests, frequencies, Table 1 and agreement."""

import numpy as np
import pandas as pd
from statsmodels.stats.inter_rater import cohens_kappa

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

ROW_COUNTS = (2_400, 100_000, 1_000_000)
RESAMPLE_COUNT = 199


def iter_workloads():
    for row_count in ROW_COUNTS:
        for name, (implementation, *peers) in _make_implementations().items():
            yield Workload(name, DataSpec(row_count), implementation, [] if row_count == ROW_COUNTS[-1] else peers)


def _add_age(frame):
    return frame.assign(age=50 + frame["id"] * 7 % 41)


def _make_ratings(frame):
    """Return three raters' scores of a third of the participants. Two differ from the first by up to one step."""
    frame = frame[frame["id"] < frame["id"].nunique() // 3]
    errors = np.random.default_rng(0).integers(-1, 2, (3, len(frame))) * [[0], [1], [1]]
    scores = np.clip(frame["pas"].to_numpy() + errors, 1, 8)
    raters, videos = np.indices(scores.shape).reshape(2, -1)
    return pd.DataFrame({"id": frame["id"].to_numpy()[videos], "video": videos, "rater": raters, "pas": scores.ravel()})


def _bootstrap_alpha(ratings):
    """Return Krippendorff's alpha and its values in resamples of participants."""
    import krippendorff

    scores = ratings.pivot(index=["id", "video"], columns="rater", values="pas").to_numpy()
    blocks, rng = scores.reshape(ratings["id"].nunique(), -1, 3), np.random.default_rng(0)
    samples = [blocks, *(rng.choice(blocks, len(blocks)) for _ in range(RESAMPLE_COUNT))]
    return [krippendorff.alpha(sample.reshape(-1, 3).T, level_of_measurement="ordinal") for sample in samples]


def _add_second_rating(frame):
    return frame.assign(second=np.clip(frame["pas"] + np.random.default_rng(0).integers(-1, 2, len(frame)), 1, 8))


def _bootstrap_kappas(frame):
    """Return Cohen's three kappas, and their values in resamples of participants."""
    participant_count, rng = frame["id"].max() + 1, np.random.default_rng(0)
    cell_codes = 64 * frame["id"] + 8 * (frame["pas"] - 1) + frame["second"] - 1
    tables = np.bincount(cell_codes, minlength=64 * participant_count).reshape(-1, 64)
    weights = rng.multinomial(participant_count, np.full(participant_count, 1 / participant_count), RESAMPLE_COUNT)
    samples = np.vstack([tables.sum(axis=0), weights @ tables.astype(float)]).reshape(-1, 8, 8)
    weightings = None, "linear", "quadratic"
    return [[cohens_kappa(table, wt=weighting, return_results=False) for weighting in weightings] for table in samples]


def _make_implementations():
    """Return skpas's implementation and then its peers, by workload name."""
    return {
        "mann_whitney, repeated": [PythonImplementation("skpas", lambda frame: skpas.mann_whitney(frame, "pas", "f1"))],
        "kruskal_wallis, repeated": [
            PythonImplementation("skpas", lambda frame: skpas.kruskal_wallis(frame, "pas", "f2"))
        ],
        "spearman, repeated": [PythonImplementation("skpas", lambda frame: skpas.spearman(frame, "pas", "x1"))],
        "frequency_table, repeated": [
            PythonImplementation("skpas", lambda frame: skpas.frequency_table(frame, by="f2"))
        ],
        "describe_participants": [
            PythonImplementation(
                "skpas",
                lambda frame: skpas.describe_participants(frame, "f1", "age"),
                lambda table: table.to_frame()[["mean", "sd", "median"]],
                _add_age,
            ),
            PythonImplementation(
                "pandas",
                lambda frame: frame.drop_duplicates("id").groupby("f1", observed=True)["age"].describe(),
                lambda result: result[["mean", "std", "50%"]],
                _add_age,
            ),
        ],
        "count_participants": [
            PythonImplementation(
                "skpas",
                lambda frame: skpas.count_participants(frame, ["f1", "f2"]),
                lambda table: table.to_frame()[["participants", "swallows"]],
            ),
            PythonImplementation(
                "pandas",
                lambda frame: (
                    frame.dropna(subset="pas").groupby(["f1", "f2"], observed=False)["id"].agg(["nunique", "size"])
                ),
                lambda result: result,
            ),
        ],
        "aggregate": [
            PythonImplementation("skpas", lambda frame: skpas.aggregate(frame, by="f2"), lambda result: result["pas"]),
            PythonImplementation(
                "pandas",
                lambda frame: frame.groupby(["id", "f2"], observed=True, as_index=False)["pas"].max(),
                lambda result: result["pas"],
            ),
            RImplementation("aggregate", "aggregate(pas ~ f2 + id, d, max)", "result$pas"),
        ],
        "agreement": [
            PythonImplementation(
                "skpas",
                lambda frame: skpas.agreement(
                    frame["pas"], frame["second"], participant=frame["id"], n_resamples=RESAMPLE_COUNT
                ),
                lambda table: table.to_frame()["estimate"][1:],
                _add_second_rating,
            ),
            PythonImplementation("statsmodels", _bootstrap_kappas, lambda values: values[0], _add_second_rating),
        ],
        "compute_reliability": [
            PythonImplementation(
                "skpas",
                lambda frame: skpas.compute_reliability(frame, item="video", rater="rater", n_resamples=RESAMPLE_COUNT),
                lambda table: table.to_frame()["estimate"][2],
                _make_ratings,
            ),
            PythonImplementation(
                "krippendorff", _bootstrap_alpha, lambda values: values[0], _make_ratings, "krippendorff"
            ),
        ],
    }
