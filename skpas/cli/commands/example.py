"""The ``skpas example`` command."""

import os
import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from skpas._utils.files import write_atomically
from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.cli.output import write_notes
from skpas.datasets import make_swallows
from skpas.exceptions import DataError

_MISSING_AGE_CODE = 999


def run_command(arguments: Namespace) -> None:
    """Write the simulated trial. An existing file is never replaced, because it may hold real data."""
    path = Path(arguments.output).expanduser()
    if path.suffix.lower() not in (".csv", ".xlsx"):
        message = f"Cannot write {arguments.output!r}. Use the extension .csv or .xlsx."
        raise DataError(message, "unsupported_output_format", parameter="FILE")
    if os.path.lexists(path):
        raise DataError(f"{arguments.output!r} already exists. Choose another name.", "output_exists", parameter="FILE")
    frame = _build_wide_sheet(make_swallows()) if arguments.wide else make_swallows()
    with write_atomically(path) as file:
        if path.suffix.lower() == ".csv":
            frame.to_csv(file, index=False)
        else:
            import_optional_dependency("openpyxl")
            frame.to_excel(file, sheet_name="Simulated", index=False, engine="openpyxl")
    write_notes([f"Wrote {arguments.output}: a simulated trial of {frame['id'].nunique()} participants."], sys.stdout)


def _build_wide_sheet(swallows: pd.DataFrame) -> pd.DataFrame:
    """Return one row per participant as a clinic would keep it, with three dropouts and one age coded as missing."""
    swallows = swallows[(swallows["time"] == "baseline") | ~swallows["id"].isin([7, 18, 33])]
    time = swallows["time"].map({"baseline": "pre", "later": "post"}).astype(str)
    consistency = swallows["consistency"].astype(str).replace("mildly thick", "thick")
    names = "PAS_" + consistency + "_" + time + "_" + swallows["volume"].astype(str)
    scores = swallows.assign(name=names).pivot(index="id", columns="name", values="pas")[names.unique()]
    participants = swallows.groupby("id")[["group", "age"]].first()
    participants.loc[12, "age"] = _MISSING_AGE_CODE
    return participants.join(scores.astype("Int64")).reset_index()
