"""Write reliability.json, with simulated ratings and other libraries' coefficients.

Run it from this directory, with irrCAC, krippendorff and pingouin installed: python reliability.py
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd


def compute_reference_values(ratings):
    import krippendorff
    import pingouin
    from irrCAC.raw import CAC

    frame, scores = pd.DataFrame(ratings), list(range(1, 9))
    fleiss = CAC(frame, categories=scores, digits=12).fleiss()["est"]
    gwet = CAC(frame, weights="ordinal", categories=scores, digits=12).gwet()["est"]
    estimates = {
        "agreement": fleiss["pa"],
        "Fleiss kappa": fleiss["coefficient_value"],
        "Krippendorff alpha": krippendorff.alpha(ratings.T, value_domain=scores, level_of_measurement="ordinal"),
        "Gwet AC2": gwet["coefficient_value"],
    }
    std_errors = {}
    if not np.isnan(ratings).any():
        long_frame = frame.reset_index().melt("index")
        estimates["ICC(2,1)"] = pingouin.intraclass_corr(long_frame, "index", "variable", "value")["ICC"][1]
        std_errors = {"Fleiss kappa": fleiss["se"], "Gwet AC2": gwet["se"]}
    rows = [[None if np.isnan(score) else int(score) for score in row] for row in ratings]
    return {"ratings": rows, "estimates": estimates, "std_errors": std_errors}


def main():
    rng, cases = np.random.default_rng(0), []
    for rater_count, gap_rate in [(2, 0), (4, 0), (5, 0.4)]:
        latent = (
            2 + 2.5 * rng.normal(size=(30, 1)) + rng.normal(size=(30, rater_count)) + rng.normal(0, 0.5, rater_count)
        )
        ratings = np.where(rng.random(latent.shape) < gap_rate, np.nan, latent.round().clip(1, 8))
        cases.append(compute_reference_values(ratings[~np.isnan(ratings).all(axis=1)]))
    Path("reliability.json").write_text(json.dumps(cases) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
