"""Pairwise contrasts between the levels of a predictor, as odds ratios or comparisons of risks."""

import math
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from skpas._design.reference_grid import expand_grid, order_reference_first, parse_grid_axes
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import FormulaError, SkpasError
from skpas.inference.estimates import (
    Columns,
    LinearEstimates,
    compute_inference_columns,
    compute_linear_estimates,
    compute_odds_ratio_columns,
    compute_wald_columns,
    concatenate_columns,
)
from skpas.inference.margins import GridAxes, estimate_marginal_means
from skpas.inference.nesting import find_nested_factors
from skpas.inference.noninferiority import compute_matching_noninferiority_columns, compute_noninferiority_columns
from skpas.inference.pooling import pool_over_imputations
from skpas.inference.risk_differences import compute_mover_columns

MAX_CONTRASTS = 5000


class LevelPair(NamedTuple):
    """The contrast of `level` minus `reference`."""

    level: Any
    reference: Any


class ContrastGrid(NamedTuple):
    """Contrasts between the points of a reference grid.

    Attributes
    ----------
    factor : str
        The predictor whose levels are compared. It is the last of `axes`.
    axes : dict of str to list
        The encoded values of each predictor in the grid.
    weights : ndarray of shape (n_contrasts, n_points)
    labels : dict of str to tuple
        For each predictor and contrast, a `LevelPair` or the level at which the predictor is fixed.
    is_interaction : bool
        Whether the contrasts are themselves compared between the levels of the other predictors.
    """

    factor: str
    axes: GridAxes
    weights: np.ndarray
    labels: dict[str, tuple[Any, ...]]
    is_interaction: bool


def build_contrast_grid(result: FitResult, factor: Any, by: Any, interaction: bool) -> ContrastGrid:
    """Contrast each level of `factor` with each earlier level, within or between the levels of `by`."""
    encoder = result.encoder
    reference_values = order_reference_first(encoder, result.submodels[0].reference_values)
    factor_axes, by_axes = (parse_grid_axes(value, encoder, reference_values) for value in (factor, by))
    if len(factor_axes) != 1 or factor_axes.keys() & by_axes.keys():
        message = f"factor must name one predictor that is not in by, but factor={factor!r} and by={by!r}."
        raise FormulaError(message, "invalid_parameter", 'Write contrasts("group", by="time").', "", parameter="factor")
    if interaction and not by_axes:
        message = "interaction=True compares contrasts between the levels of by. Name a predictor in by."
        raise FormulaError(message, "invalid_parameter", parameter="by")
    axes = by_axes | factor_axes
    blocks, labels = [], []
    for name, encoded_values in axes.items():
        levels, identity = list(map(encoder.variables[name].decode_value, encoded_values)), np.eye(len(encoded_values))
        if name in by_axes and not interaction:
            blocks.append(identity)
            labels.append(levels)
        elif pairs := list(combinations(range(len(levels)), 2)):
            blocks.append(identity[[j for _, j in pairs]] - identity[[i for i, _ in pairs]])
            labels.append([LevelPair(levels[j], levels[i]) for i, j in pairs])
        else:
            message = f"{name!r} has only the value {levels[0]!r}, but a contrast needs at least two values."
            raise FormulaError(message, "single_level", column=name)
    if (n_contrasts := math.prod(map(len, labels))) > MAX_CONTRASTS:
        message = f"The levels of {', '.join(axes)} give {n_contrasts} contrasts, but the limit is {MAX_CONTRASTS}."
        raise FormulaError(message, "too_many_contrasts", "Pass a dict that lists fewer levels.", "")
    weights = blocks[0]
    for block in blocks[1:]:  # The Kronecker product, without the call overhead of np.kron.
        weights = (weights[:, None, :, None] * block[:, None]).reshape(len(weights) * len(block), -1)
    label_columns = dict(zip(axes, zip(*product(*labels), strict=True), strict=True))
    return ContrastGrid(next(iter(factor_axes)), axes, weights, label_columns, interaction)


@pool_over_imputations
def estimate_log_odds_ratios(result: FitResult, submodel: SubmodelResult, grid: ContrastGrid) -> LinearEstimates:
    """Estimate each contrast in each logit of `submodel`, or once if the logits share the coefficients involved.

    The labels are ``contrast_index``, a row of ``grid.weights``, ``logit`` and ``hypothesis_index``. The last is the
    first row that estimates the same quantity, as a contrast does at each level of a factor without an interaction.
    """
    means, unseen_mask = _compute_design_means(result, submodel, grid)
    vectors = means @ grid.weights.T
    vectors[np.abs(vectors) < 1e-12 * (np.abs(means) @ np.abs(grid.weights.T))] = 0  # Remove cancellation error.
    is_estimable = submodel.basis.is_estimable(vectors) & ~grid.weights[:, unseen_mask].any(axis=1)
    is_shared = submodel.shared_column_mask.any() and not vectors[~submodel.shared_column_mask].any()
    logit_names = np.array(["all"] if is_shared else submodel.logit_names, dtype=object)
    contrast_indices, logit_indices = np.divmod(np.arange(len(grid.weights) * len(logit_names)), len(logit_names))
    columns = submodel.basis.transform_matrix(vectors)[:, contrast_indices]
    labels = {"contrast_index": contrast_indices, "logit": logit_names[logit_indices]}
    first_indices = _find_first_equal_columns(np.vstack([vectors, is_estimable]))
    labels["hypothesis_index"] = first_indices[contrast_indices] * len(logit_names) + logit_indices
    return compute_linear_estimates(submodel, columns, logit_indices, is_estimable[contrast_indices], **labels)


def _find_first_equal_columns(matrix: np.ndarray) -> np.ndarray:
    """Return, for each column, the index of the first that equals it in single precision."""
    first_indices: dict[tuple[float, ...], int] = {}
    columns = map(tuple, matrix.T.astype(np.float32).tolist())
    return np.array([first_indices.setdefault(column, index) for index, column in enumerate(columns)])


def _compute_design_means(
    result: FitResult, submodel: SubmodelResult, grid: ContrastGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Average the design columns over the levels of the other factors, at each grid point.

    A nested factor is averaged over the levels that were observed with each level of its parents.

    Returns
    -------
    means : ndarray of shape (n_columns, n_points)
        Zero for the terms without ``grid.factor``, which cancel in every contrast.
    unseen_mask : ndarray of shape (n_points,)
        Whether the point involves a level that the submodel was not fitted to.
    """
    encoder, n_points = submodel.encoder, grid.weights.shape[1]
    term_indices = np.array(encoder.columns.term_indices)
    means, unseen_mask = np.zeros((len(term_indices), n_points)), np.zeros(n_points, dtype=bool)
    # A later stage averages over the factor levels that it observed, but uses the first stage's numeric means.
    fixed_values = {name: reference.fixed_values for name, reference in submodel.reference_values.items()}
    for name, reference in result.submodels[0].reference_values.items():
        if reference.fixed_values != reference.levels:
            fixed_values[name] = reference.fixed_values
    variables = encoder.variables | {name: result.encoder.variables[name] for name in grid.axes}
    other_axes = {name: values for name, values in fixed_values.items() if name not in grid.axes}
    nested_factors = [factor for factor in find_nested_factors(submodel) if factor.name not in grid.axes]
    for term_index in range(len(encoder.terms)):
        if grid.factor not in (term_variables := encoder.get_term_variables(term_index)):
            continue
        term_axes = {name: values if name in term_variables else values[:1] for name, values in other_axes.items()}
        points = expand_grid(grid.axes | term_axes)
        n_rows, column_mask = len(points[grid.factor]), term_indices == term_index
        matrix, unseen_rows = encoder.build_matrix_with_remapped_levels(points, variables, n_rows)
        weights = np.ones((n_points, n_rows // n_points))
        for factor in nested_factors:
            if factor.name in term_variables:
                weights *= factor.compute_weights(points, variables).reshape(weights.shape)
        totals = weights.sum(axis=1)
        unseen_mask |= totals == 0
        means[column_mask] = np.vecdot(matrix[column_mask].reshape(-1, *weights.shape), weights) / totals.clip(1e-300)
        if unseen_rows is not None:
            unseen_mask |= unseen_rows.reshape(n_points, -1).any(axis=1)
    return means, unseen_mask


def compute_odds_ratio_contrasts(
    result: FitResult, grid: ContrastGrid, level: float, margin: float | None = None
) -> Columns:
    """Return the labels, `ESTIMATE_COLUMNS` and odds ratios of all submodels, sorted by ``contrast_index``.

    With `margin`, each test is one-sided, of the null hypothesis that the odds ratio is at least `margin`.
    """
    term_variables = map(result.encoder.get_term_variables, range(len(result.encoder.terms)))
    if grid.is_interaction and not any(variables >= grid.axes.keys() for variables in term_variables):
        term = ":".join(grid.axes)
        message = f"The model has no interaction of {' and '.join(grid.axes)}, so it assumes equal odds ratios."
        raise FormulaError(message, "missing_interaction", f"Add {term} to the formula.", term=term)
    blocks, row_count = [], 0
    for submodel in result.submodels:
        estimates = estimate_log_odds_ratios(result, submodel, grid)
        columns = compute_inference_columns(submodel, estimates, level)
        if margin is not None:
            columns |= compute_matching_noninferiority_columns(submodel, estimates, columns, level, math.log(margin))
        columns["hypothesis_index"] = estimates.labels["hypothesis_index"] + row_count
        row_count += len(estimates.estimate)
        blocks.append({**estimates.labels, **columns, **compute_odds_ratio_columns(columns)})
    columns = concatenate_columns(blocks)
    order = columns["contrast_index"].argsort(kind="stable")
    return {name: column[order] for name, column in columns.items()}


@np.errstate(divide="ignore", over="ignore")
def compute_risk_contrasts(
    result: FitResult,
    grid: ContrastGrid,
    at_least: Any,
    level: float,
    measure: str = "difference",
    margin: float | None = None,
) -> Columns:
    """Return ``contrast_index``, ``hypothesis_index`` and `ESTIMATE_COLUMNS` for contrasts of P(outcome ≥ `at_least`).

    The estimate is a difference of marginal risks or, for the `measure` "ratio", of their logarithms. "nnt" adds -1
    over the difference and over each limit. With `margin`, each test is of the null hypothesis that the contrast is at
    least it, and a difference has the MOVER interval and its test.
    """
    is_ratio = measure == "ratio"
    columns = compute_wald_columns(estimate_marginal_means(result, grid.axes, at_least, grid.weights, is_ratio), level)
    if margin is not None and is_ratio:
        columns |= compute_noninferiority_columns(columns, math.log(margin))
    elif margin is not None:
        estimate_risks = partial(estimate_marginal_means, result, grid.axes, at_least)
        columns |= compute_mover_columns(estimate_risks, grid.weights, columns, level, margin)
    if is_ratio:
        columns |= zip(("risk_ratio", "rr_low", "rr_high"), compute_odds_ratio_columns(columns).values(), strict=True)
    else:
        bound = 2 if grid.is_interaction else 1
        columns |= {name: columns[name].clip(-bound, bound) for name in ("conf_low", "conf_high")}
    if measure == "nnt":
        sources = {"nnt": "estimate", "nnt_low": "conf_low", "nnt_high": "conf_high"}
        columns |= {name: -1 / columns[source] for name, source in sources.items()}
    indices = np.arange(len(grid.weights))
    return {"contrast_index": indices, "hypothesis_index": indices, **columns}


def adjust_p_values(p_values: np.ndarray, method: str) -> np.ndarray:
    """Adjust the p-values that are not NaN as one family, by a `method` of statsmodels' ``multipletests``."""
    adjusted, indices = p_values.copy(), np.flatnonzero(~np.isnan(p_values))
    if method == "holm":  # statsmodels runs the garbage collector for this method, which takes longer than most fits.
        indices = indices[p_values[indices].argsort()]
        adjusted[indices] = np.maximum.accumulate(p_values[indices] * np.arange(len(indices), 0, -1)).clip(max=1)
        return adjusted
    from statsmodels.stats.multitest import multipletests

    try:
        # The placeholder p-value validates `method` when the family is empty.
        adjusted[indices] = multipletests(p_values[indices] if len(indices) else [1.0], method=method)[1]
    except (ValueError, AttributeError):
        message = f'Unknown adjust={method!r}. Use "holm", "bonferroni", "fdr_bh" or None.'
        raise SkpasError(message, "invalid_parameter", parameter="adjust") from None
    return adjusted
