"""``python -m benchmarks.summary_times [--studies N]``: no summary of a study under 1,000 swallows may take over 3 s.

Each seeded study is unbalanced and sparse. The time is the process CPU time of the first ``summary()`` after a fit.
"""

import argparse
import time
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.invariance import TERMS, simulate_sparse_study
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas.exceptions import SkpasError

SEED, MAX_SECONDS = 2018, 3.0
INTERCEPT_TERMS = ["", " + (1 | id)"]
RANDOM_TERMS = [
    *INTERCEPT_TERMS,
    " + (1 + volume | id)",
    " + (1 + bolus | id)",
    " + (1 + bolus || id)",
    " + (1 | id) + (1 | rater)",
    " + (1 | id/session)",
]
FAMILIES = [
    (BinaryPAS, {"scheme": "unsafe"}, RANDOM_TERMS),
    (OrdinalPAS, {}, RANDOM_TERMS),
    (OrdinalPAS, {"logits": "adjacent"}, RANDOM_TERMS),
    (OrdinalPAS, {"scheme": "three-level", "nonproportional": ["group"]}, RANDOM_TERMS),
    (OrdinalPAS, {"logits": "adjacent", "nonproportional": ["group"]}, RANDOM_TERMS),
    (SequentialPAS, {}, RANDOM_TERMS),
    (MultinomialPAS, {"scheme": "three-level"}, INTERCEPT_TERMS),
    (MultinomialPAS, {"scheme": "depth"}, INTERCEPT_TERMS),
    (MultinomialPAS, {"scheme": "1|2|3|4-5|6-8"}, INTERCEPT_TERMS),
    (MultinomialPAS, {"scheme": "1|2|3|4-5|6-7|8"}, INTERCEPT_TERMS),
    (MultinomialPAS, {}, [""]),
]
MODELS = [(estimator, options, term) for estimator, options, terms in FAMILIES for term in terms]
SEPARATION_PROBABILITY = 0.3
"""The probability that every score with one bolus is set to 1. Small studies are often separated without that."""
SITE_COUNTS = {1: 0.7, 2: 0.15, 5: 0.1, 15: 0.05}
"""The probability of each number of sites. A site has 6 to 14 participants."""
SCORE_REPLACEMENTS = {1: [1, 1, 1, 2], 3: [3, 3, 5], 8: [6, 7, 8, 8]}


class Timing(NamedTuple):
    """The CPU seconds of one study's summary and fit."""

    summary_seconds: float
    fit_seconds: float
    description: str


def simulate_study(rng: np.random.Generator) -> pd.DataFrame:
    """Return at most 999 swallows with seven possible scores, four raters and two sessions."""
    sites = [simulate_sparse_study(rng) for _ in range(rng.choice(list(SITE_COUNTS), p=list(SITE_COUNTS.values())))]
    frame = pd.concat([site.assign(id=f"S{index}" + site["id"]) for index, site in enumerate(sites)]).head(999)
    scores = np.array([rng.choice(SCORE_REPLACEMENTS[score]) for score in frame["pas"]])
    if rng.random() < SEPARATION_PROBABILITY:
        scores[frame["bolus"] == "puree"] = 1
    raters, sessions = rng.choice(list("ABCD"), len(frame)), rng.choice(["pre", "post"], len(frame))
    return frame.assign(pas=scores, rater=raters, session=sessions).reset_index(drop=True)


def build_study(study_index: int) -> tuple[object, pd.DataFrame]:
    """Return an unfitted estimator and its data. The model cycles with `study_index`."""
    rng = np.random.default_rng([SEED, study_index])
    estimator, options, random_terms = MODELS[study_index % len(MODELS)]
    return estimator(f"pas ~ {rng.choice(TERMS)}{random_terms}", **options), simulate_study(rng)


def time_summary(study_index: int) -> Timing | str:
    """Fit and summarize one study. Return the error code if the fit is refused."""
    estimator, frame = build_study(study_index)
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        try:
            estimator.fit(frame)
        except SkpasError as error:
            return error.code
        fit_end = time.process_time()
        estimator.summary()
    description = f"study {study_index}, {len(frame)} rows, {' '.join(repr(estimator).split())}"
    return Timing(time.process_time() - fit_end, fit_end - start, description)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.summary_times", description=__doc__)
    parser.add_argument("--studies", type=int, default=3000, help="simulated studies (default 3000)")
    timings, error_counts = [], Counter()
    for timing in map(time_summary, range(parser.parse_args().studies)):
        if isinstance(timing, str):
            error_counts[timing] += 1
            continue
        timings.append(timing)
        if timing.summary_seconds > MAX_SECONDS / 3:
            print("summary {:.1f} s, fit {:.1f} s: {}".format(*timing), flush=True)
    seconds = np.array([timing.summary_seconds for timing in timings])
    print(
        f"{len(timings)} summaries of {len(MODELS)} models. Median {np.median(seconds):.3f} s, "
        f"99th percentile {np.quantile(seconds, 0.99):.2f} s, maximum {seconds.max():.2f} s; "
        f"{(seconds > MAX_SECONDS).sum()} over {MAX_SECONDS:g} s."
    )
    for code, count in error_counts.most_common():
        print(f"{count} fits refused with the error code {code}.")
    raise SystemExit(int(seconds.max() > MAX_SECONDS))


if __name__ == "__main__":
    main()
