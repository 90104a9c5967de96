"""The columns of a design matrix: their factor codings, names and labels.

These depend only on the terms and the levels, so they are cached on those.
"""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from skpas._design.formula import FactorExpression
from skpas._design.formulaic_compat import build_contrast_coding, find_full_rank_products
from skpas.exceptions import FormulaError

MAX_LEVELS = 200
MAX_COLUMNS = 500


class FactorMetadata(NamedTuple):
    """The properties of a factor that determine its columns. `levels_repr` separates 1, 1.0 and True in the cache."""

    expression: FactorExpression
    label: str
    levels: tuple[Any, ...]
    levels_repr: str
    fields: tuple[str, ...]
    spans_intercept: bool


class FactorCoding(NamedTuple):
    """One factor in a product: a `coding` of shape (n_columns, n_levels), or numeric columns from `first_column` on."""

    factor_index: int
    coding: np.ndarray | None
    first_column: int
    names: tuple[str, ...]
    labels: tuple[str, ...]


class DesignColumns(NamedTuple):
    """Each column's formulaic name, display label and term index, and the product of factors in each column slice."""

    names: tuple[str, ...]
    labels: tuple[str, ...]
    term_indices: tuple[int, ...]
    products: tuple[tuple[slice, tuple[FactorCoding, ...]], ...]


@lru_cache(maxsize=256)
def build_design_columns(
    terms: tuple[tuple[int, ...], ...], factors: tuple[FactorMetadata, ...], require_reference: bool
) -> DesignColumns:
    """Return the columns of `terms`. Unless `require_reference`, the first level replaces an unobserved reference."""
    for factor in factors:
        if len(factor.levels) > MAX_LEVELS:
            message = f"{factor.label!r} has {len(factor.levels)} levels, and the limit is {MAX_LEVELS}."
            hint = f"If it identifies participants, write (1 | {factor.label}) instead, or pass "
            hints = f"{hint}cluster={factor.label!r}.", f"{hint}--cluster {factor.label!r}."
            raise FormulaError(message, "too_many_levels", *hints, term=factor.label)
    if len(terms) > MAX_COLUMNS:
        message = f"With {len(terms):,} terms, the model exceeds the limit of {MAX_COLUMNS} design columns."
        raise FormulaError(message, "too_many_columns", "Use fewer predictors or interactions.")
    names: list[str] = []
    labels: list[str] = []
    term_indices: list[int] = []
    products = []
    for term_index, scoped_factors in find_full_rank_products(terms, tuple(f.spans_intercept for f in factors)):
        codings = tuple(_build_coding(i, factors[i], is_reduced, require_reference) for i, is_reduced in scoped_factors)
        n_columns = math.prod(len(coding.names) for coding in codings)
        if len(names) + n_columns > MAX_COLUMNS:
            term = ":".join(factors[index].label for index in terms[term_index])
            message = f"With the term {term}, the model exceeds the limit of {MAX_COLUMNS} design columns."
            raise FormulaError(message, "too_many_columns", "Use fewer predictors, interactions or levels.", term=term)
        products.append((slice(len(names), len(names) + n_columns), codings))
        names += _join_products(":", [coding.names for coding in codings])
        labels += _join_products(" × ", [coding.labels for coding in codings])
        term_indices += [term_index] * n_columns
    return DesignColumns(tuple(names), tuple(labels), tuple(term_indices), tuple(products))


def _join_products(separator: str, factor_names: list[tuple[str, ...]]) -> list[str]:
    """Return the name of each column in a product of factors. The first factor varies fastest."""
    return [separator.join(reversed(names)) or "Intercept" for names in product(*reversed(factor_names))]


def _build_coding(index: int, factor: FactorMetadata, is_reduced: bool, require_reference: bool) -> FactorCoding:
    name, label, levels = factor.expression.text, factor.label, list(factor.levels)
    if not levels:
        name, suffixes = f"`{name}`" if name in ("Intercept", "Threshold") else name, factor.fields[is_reduced:]
        names, labels = tuple(name + suffix for suffix in suffixes), tuple(label + suffix for suffix in suffixes)
        return FactorCoding(index, None, int(is_reduced), names, labels)
    if is_reduced and len(levels) == 1:
        return FactorCoding(index, np.zeros((1, 1)), 0, (name,), (label,))
    contrasts = factor.expression.compile_code().get_coding_arguments()[0] if factor.expression.is_code else None
    if isinstance(contrasts, str | int | float):
        message = f"To set the reference level in {name}, write contr.treatment({contrasts!r}) there."
        raise FormulaError(message, "invalid_coding", term=name)
    try:
        coding, fields, template, is_treatment = build_contrast_coding(contrasts, levels, is_reduced, require_reference)
    except (ValueError, TypeError) as error:
        message = f"The coding in {name} is invalid for the levels {levels}: {str(error).rstrip('.')}."
        raise FormulaError(message, "invalid_coding", "Spell levels exactly as in the data.", term=name) from error
    names, labels = (tuple(template.format(name=text, field=field) for field in fields) for text in (name, label))
    if is_treatment:
        reference_suffix = f" vs {levels[int(coding.sum(axis=0).argmin())]}" if is_reduced else ""
        labels = tuple(f"{label}: {field}{reference_suffix}" for field in fields)
    return FactorCoding(index, coding, 0, names, labels)
