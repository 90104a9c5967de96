"""The file format of the fitted state of ``center``, ``scale``, ``poly`` and the splines."""

from typing import Any

import numpy as np

from skpas._design.columns import MAX_COLUMNS
from skpas.persistence.allowlist import MAX_DEGREE, TransformCall
from skpas.persistence.fields import Field, serialize_array

_SCALING_TRANSFORMS = ("center", "scale", "standardize")


def serialize_transform(call: TransformCall, state: dict[str, Any]) -> dict[str, Any]:
    if call.name in _SCALING_TRANSFORMS:
        values = {"center": state["center"], "scale": state["scale"]}
    elif call.name == "poly":
        alphas, norms = ([value for _, value in sorted(state.get(key, {}).items())] for key in ("alpha", "norms2"))
        values = {"alphas": alphas, "squared_norms": norms}
    else:
        values = {key: state[key] for key in ("lower_bound", "upper_bound", "knots")}
        if call.name != "bs":
            values["constraints"] = state["constraints"]
    return {"name": call.name} | {key: serialize_array(value) for key, value in values.items()}


def read_transform(field: Field, call: TransformCall) -> dict[str, Any]:
    """Return formulaic's state. Every key is set, because formulaic would fit a missing one to the new data."""
    field["name"].read_choice([call.name])
    if call.name in _SCALING_TRANSFORMS:
        field.check_keys("name", "center", "scale")
        return {key: field[key].read_optional(Field.read_number) for key in ("center", "scale")}
    if call.name == "poly":
        field.check_keys("name", "alphas", "squared_norms")
        degree = 0 if call.arguments.get("raw") else call.arguments.get("degree", 1)
        alphas = field["alphas"].read_array(degree)
        norms = field["squared_norms"].read_array(degree + 1 if degree else 0, minimum=1e-300)
        return {"alpha": dict(enumerate(alphas)), "norms2": dict(enumerate(norms))}
    field.check_keys("name", "lower_bound", "upper_bound", "knots", *["constraints"] * (call.name != "bs"))
    lower_bound, knots = field["lower_bound"].read_number(), field["knots"].read_array(None)
    is_valid = 2 <= len(knots) <= MAX_COLUMNS + MAX_DEGREE + 2 and (np.diff(knots) >= 0).all()
    field["knots"].check_condition(is_valid, f"an ascending list for at most {MAX_COLUMNS} design columns")
    state: dict[str, Any] = {"lower_bound": lower_bound, "upper_bound": field["upper_bound"].read_number(lower_bound)}
    if call.name != "bs":
        state["cyclic"] = is_cyclic = call.name == "cc"
        n_columns = len(knots) - is_cyclic
        state["constraints"] = constraints = field["constraints"].read_optional(lambda f: f.read_array(None, n_columns))
        field["constraints"].check_condition(constraints is None or len(constraints) < n_columns, "shorter than knots")
    return state | {"knots": knots.tolist()}
