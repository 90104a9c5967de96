"""Chained equations, with conditional models that allow for participants.

scikit-learn's ``IterativeImputer`` is experimental, and passes its regressor neither the variable nor the participants.
"""

import numpy as np

from skpas.imputation.imputation_data import ImputationData, IncompleteVariable, expand_levels
from skpas.imputation.matching import compute_group_means, draw_donors

N_ITERATIONS = 5


def draw_source_rows(data: ImputationData, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return one imputation: for each incomplete variable, the row of the frame that supplies each scored row."""
    source_rows = {variable.name: variable.source_rows for variable in data.incomplete}
    variables = [variable for variable in data.incomplete if variable.name not in data.complete_columns]
    variables.sort(key=lambda variable: np.isnan(variable.values).sum())
    columns = {v.name: expand_levels(np.nan_to_num(v.values, nan=np.nanmedian(v.values)), v.levels) for v in variables}
    for target in variables * (N_ITERATIONS if len(variables) > 1 else 1):
        other_columns = {name: column for name, column in columns.items() if name != target.name}
        donors = _draw_variable(data, target, data.complete_columns | other_columns, rng)
        columns[target.name] = expand_levels(target.values[donors], target.levels)
        source_rows[target.name] = target.source_rows[donors]
    return source_rows


def _draw_variable(
    data: ImputationData, target: IncompleteVariable, columns: dict[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return the index of the scored row whose value of `target` each row gets."""
    codes, n_rows = data.participant_codes, len(data.rows)
    n_participants, is_observed, donors = codes.max() + 1, ~np.isnan(target.values), np.arange(n_rows)
    # An interaction with a partner means that the target's association with the outcome depends on that partner.
    products = [(columns[name][:, :, None] * data.outcomes[:, None]).reshape(n_rows, -1) for name in target.partners]
    predictors = np.hstack([data.outcomes, *products, *columns.values(), data.derived_columns])
    targets = expand_levels(target.values, target.levels)
    means = predictors if n_participants == n_rows else compute_group_means(predictors, codes, n_participants)
    if not target.is_participant_level:
        donors[~is_observed] = draw_donors(np.hstack([predictors, means[codes]]), targets, is_observed, codes, rng)
        return donors
    rows = np.empty(n_participants, dtype=np.intp)
    rows[codes] = donors
    rows[~is_observed[rows]] = rows[draw_donors(means, targets[rows], is_observed[rows], None, rng)]
    return np.where(is_observed, donors, rows[codes])
