"""Inference for each coefficient of a submodel."""

import numpy as np

from skpas._design.design_matrix import DesignEncoder
from skpas._model.submodel import SubmodelResult
from skpas.inference.estimates import (
    Columns,
    LinearEstimates,
    compute_inference_columns,
    compute_linear_estimates,
    compute_odds_ratio_columns,
)
from skpas.inference.pooling import PooledEstimates, pool_over_imputations


@pool_over_imputations
def estimate_coefficients(submodel: SubmodelResult) -> LinearEstimates:
    """Estimate each coefficient: thresholds and then slopes in an ordinal model, and otherwise logit by logit.

    The labels are ``logit`` ("all" for a coefficient that the logits share), ``term``, ``label`` (the term's name for
    display) and ``row_type`` ("intercept" for baseline log odds, and otherwise "coefficient").
    """
    design_columns, is_ordinal = submodel.encoder.columns, submodel.specification.is_ordinal
    is_shared, n_logits = submodel.shared_column_mask, submodel.layout.n_logits
    pairs = [(logit, column) for column, shared in enumerate(is_shared) for logit in range(1 if shared else n_logits)]
    logit_indices, column_indices = np.array(pairs if is_ordinal else sorted(pairs)).T
    vectors = np.zeros((len(is_shared), len(pairs)))
    # A threshold is the negative of the intercept.
    vectors[column_indices, np.arange(len(pairs))] = np.where(is_ordinal & (column_indices == 0), -1, 1)
    is_estimable = np.ones(len(is_shared), dtype=bool)
    is_estimable[submodel.nonestimable_columns] = False
    terms, labels = (
        np.array(design_columns.names, dtype=object),
        np.array(_build_conditional_labels(submodel.encoder), dtype=object),
    )
    row_types = np.array(["coefficient"] * len(terms), dtype=object)
    if submodel.encoder.has_intercept:
        terms[0] = labels[0] = "Threshold" if is_ordinal else "Intercept"
        row_types[0] = "intercept"
    else:
        for column_slice, factors in design_columns.products:
            # Factors with an indicator column for every level give one intercept for each level.
            if all(
                factor.coding is not None and len(factor.coding) == factor.coding.shape[1] > 1 for factor in factors
            ):
                row_types[column_slice] = "intercept"
    return compute_linear_estimates(
        submodel,
        submodel.basis.transform_matrix(vectors),
        logit_indices,
        is_estimable[column_indices],
        logit=np.where(is_shared[column_indices], "all", np.array(submodel.logit_names, dtype=object)[logit_indices]),
        term=terms[column_indices],
        label=labels[column_indices],
        row_type=row_types[column_indices],
    )


def _build_conditional_labels(encoder: DesignEncoder) -> list[str]:
    """Return the columns' labels, with the values at which a term inside an interaction applies: "at time = pre".

    That value is zero for a number, and the reference level for a factor. A factor without one is not named.
    """
    columns, labels = encoder.columns, list(encoder.columns.labels)
    for column_slice, codings in columns.products:
        factor_indices, conditions = {coding.factor_index for coding in codings}, {}
        for _, other_codings in columns.products:
            if not (codings and factor_indices < {coding.factor_index for coding in other_codings}):
                continue
            for index, coding, *_ in other_codings:
                factor = encoder.factors[index]
                if index in factor_indices:
                    continue
                if coding is None:
                    is_boolean = not factor.expression.is_code and factor.variables[0].kind == "b"
                    conditions[factor.label] = False if is_boolean else 0
                elif coding.shape[1] > 1 and len(references := np.flatnonzero(~coding.any(axis=0))):
                    conditions[factor.label] = factor.levels[references[0]]
        if conditions:
            suffix = " and ".join(f"{name} = {value}" for name, value in conditions.items())
            labels[column_slice] = [f"{label}, at {suffix}" for label in labels[column_slice]]
    return labels


def compute_coefficient_columns(submodel: SubmodelResult, level: float, method: str = "auto") -> Columns:
    """Return the labels, `ESTIMATE_COLUMNS`, Wald χ² and odds ratio of each coefficient."""
    estimates = estimate_coefficients(submodel)
    columns = compute_inference_columns(submodel, estimates, level, method)
    if isinstance(estimates, PooledEstimates):
        columns["missing_information"] = estimates.missing_information
    wald_statistic = (columns["estimate"] / columns["std_error"]) ** 2
    return {**estimates.labels, **columns, "wald": wald_statistic, **compute_odds_ratio_columns(columns)}
