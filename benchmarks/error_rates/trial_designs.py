"""`power` for each design: at an odds ratio of 1, and against a plain loop over the public estimator."""

import warnings

from joblib import Parallel, delayed

import skpas
from skpas.exceptions import FitError

BASELINE = (40, 17, 14, 4, 8, 3, 6, 8)
ODDS_RATIO, SCHEME = 0.3, "depth"
OPTIONS = {"participants": 24, "swallows": 4, "allocation": 2, "dropout": 0.15}
DESIGNS = {
    "parallel": ("pas ~ group + (1 | id)", "group", 0),
    "pre-post": ("pas ~ group * time + (1 | id)", "group", 1),
    "crossover": ("pas ~ period + treatment + (1 | id)", "treatment", 1),
}


def is_significant(design, seed):
    formula, factor, change_sd = DESIGNS[design]
    trial = skpas.simulate_trial(BASELINE, ODDS_RATIO, design=design, change_sd=change_sd, random_state=seed, **OPTIONS)
    with warnings.catch_warnings(action="ignore"):
        try:
            model = skpas.OrdinalPAS(formula, scheme=SCHEME).fit(trial)
        except FitError:
            return False
        options = {"by": "time", "interaction": True} if design == "pre-post" else {}
        return model.contrasts(factor, **options).to_frame()["p_value"].item() < 0.05


def print_design_table(study_count, job_count):
    print("\n| design | power at an odds ratio of 1 | power at 0.3 | plain loop at 0.3 |\n|---|---|---|---|")
    for design, (_, _, change_sd) in DESIGNS.items():
        options = {"design": design, "change_sd": change_sd, "schemes": SCHEME, "analyses": "every swallow", **OPTIONS}
        with warnings.catch_warnings(action="ignore"):
            table = skpas.power(
                BASELINE, [1, ODDS_RATIO], trials=study_count, n_jobs=job_count, random_state=0, **options
            )
        rejections = Parallel(job_count)(delayed(is_significant)(design, seed) for seed in range(study_count))
        rates = [*table.to_frame()["estimate"], sum(rejections) / study_count]
        print(f"| {design} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |", flush=True)


TABLES = {"designs": print_design_table}
