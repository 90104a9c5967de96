"""Write net_benefit.json: the net benefit from dcurves, which is not a dependency, on simulated risks.

Run from this directory, after ``pip install dcurves``.
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

if __name__ == "__main__":
    from dcurves import dca

    rng, thresholds = np.random.default_rng(0), [0.05, 0.1, 0.2, 0.35, 0.5, 0.9]
    risks = (20 * rng.beta(1.5, 3, 150)).round().clip(1, 19) / 20  # Many risks equal a threshold.
    data = pd.DataFrame({"risk": risks, "event": (rng.random(150) < risks).astype(int)})
    curves = dca(data=data, outcome="event", modelnames=["risk"], thresholds=thresholds)
    result = {"dcurves_version": version("dcurves"), "data": data.to_dict("list"), "thresholds": thresholds}
    result |= {name: curves.loc[curves["model"] == name, "net_benefit"].tolist() for name in ("risk", "all")}
    Path("net_benefit.json").write_text(json.dumps(result) + "\n", encoding="utf-8")
