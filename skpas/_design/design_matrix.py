"""The fitted mapping from encoded variables to the design matrix, for training and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from skpas._data.encoding import remap_codes
from skpas._data.variables import Variable
from skpas._design.columns import DesignColumns, FactorMetadata, build_design_columns
from skpas._design.encoded_data import EncodedData
from skpas._design.factors import EncodedValues, Factor, find_invalid_rows, fit_factor
from skpas._design.formula import FactorExpression, Term, expand_random_effects
from skpas._design.random_terms import RandomEffectTerm
from skpas.exceptions import DataError, FormulaError

MAX_CELLS = 10**9

ErrorMasks = dict[int, np.ndarray]
"""The mask of invalid rows for each factor index that has any."""


@dataclass(frozen=True)
class DesignEncoder:
    """A fitted formula. Each item of `terms` is a tuple of indices into `factors`.

    `random_effects` has such terms for each random-effect term, and `offset_indices` index `factors` too, so one
    evaluation of the factors serves the fixed effects, the random effects and the offset.
    """

    variables: dict[str, Variable]
    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]
    columns: DesignColumns
    random_effects: tuple[tuple[tuple[int, ...], ...], ...] = ()
    offset_indices: tuple[int, ...] = ()

    @property
    def random_encoders(self) -> tuple[Self, ...]:
        """The encoder of the effects of each random term."""
        return tuple(map(replace(self, random_effects=(), offset_indices=()).with_terms, self.random_effects))

    @property
    def has_intercept(self) -> bool:
        return self.terms[0] == ()

    @property
    def is_hierarchical(self) -> bool:
        """Whether the formula has an intercept and, for each term, the margin that omits any one categorical factor."""
        factor_sets = set(map(frozenset, self.terms))
        margins = (frozenset(term) - {k} for term in self.terms for k in term if self.factors[k].spans_intercept)
        return self.has_intercept and factor_sets.issuperset(margins)

    @property
    def uses_treatment_coding(self) -> bool:
        """Whether every factor's columns compare a level with a reference, as they do by default."""
        codings = [f.coding for _, product in self.columns.products for f in product if f.coding is not None]
        return all(np.count_nonzero(coding) == coding.sum() < coding.shape[1] for coding in codings)

    def with_terms(self, terms: tuple[tuple[int, ...], ...]) -> Self:
        """Return the encoder of other products of the same factors."""
        return replace(self, terms=terms, columns=build_design_columns(terms, _get_metadata(self.factors), False))

    def get_term_name(self, term_index: int) -> str:
        return ":".join(self.factors[index].expression.text for index in self.terms[term_index])

    def get_term_label(self, term_index: int) -> str:
        return ":".join(self.factors[index].label for index in self.terms[term_index])

    def find_term(self, text: str) -> int:
        """Return the index of a term, given by its name or its label with the factors in any order."""
        term_indices, key = range(self.has_intercept, len(self.terms)), _normalize_term_name(text)
        for index in term_indices:
            if key in map(_normalize_term_name, (self.get_term_name(index), self.get_term_label(index))):
                return index
        names = ", ".join(repr(self.get_term_name(index)) for index in term_indices) or "none"
        raise FormulaError(f"The formula has no term {text!r}. Its terms are {names}.", "unknown_term", term=text)

    def get_term_variables(self, term_index: int) -> set[str]:
        return {variable.name for index in self.terms[term_index] for variable in self.factors[index].variables}

    def evaluate_factors(self, values: EncodedValues, n_rows: int) -> list[np.ndarray]:
        return [factor.compute_values(values, n_rows) for factor in self.factors]

    def evaluate_with_error_mask(self, values: EncodedValues, n_rows: int) -> tuple[list[np.ndarray], ErrorMasks]:
        """Return the values of the factors, with 0 in invalid rows, and the masks of those rows."""
        factor_values, error_masks = self.evaluate_factors(values, n_rows), {}
        for index, factor in enumerate(self.factors):
            if factor.expression.is_code and (is_invalid := find_invalid_rows(factor_values[index])).any():
                error_masks[index], factor_values[index] = is_invalid, np.where(is_invalid, 0, factor_values[index])
        return factor_values, error_masks

    def build_matrix(self, values: EncodedValues, n_rows: int) -> tuple[np.ndarray, ErrorMasks]:
        """Return the design matrix of shape (n_columns, n_rows), and the masks of invalid rows."""
        factor_values, error_masks = self.evaluate_with_error_mask(values, n_rows)
        return self.assemble_matrix(factor_values, n_rows), error_masks

    def assemble_matrix(self, factor_values: list[np.ndarray], n_rows: int) -> np.ndarray:
        """Return the design matrix of shape (n_columns, n_rows): the row-wise Kronecker products of coded factors."""
        matrix = np.empty((len(self.columns.names), n_rows))
        for columns, product in self.columns.products:
            if len(product) == 1 and product[0].coding is not None:
                product[0].coding.take(factor_values[product[0].factor_index], axis=1, out=matrix[columns], mode="clip")
                continue
            blocks = [
                factor_values[index][first_column:] if coding is None else coding.take(factor_values[index], axis=1)
                for index, coding, first_column, _, _ in product
            ]
            matrix[columns] = reduce(_multiply_blocks, blocks) if blocks else 1
        return matrix

    def build_random_designs(self, values: EncodedValues, n_rows: int) -> tuple[np.ndarray, ...]:
        """Return the matrix of shape (n_effects, n_rows) of each random term. Invalid rows hold placeholders."""
        return self.assemble_random_designs(self.evaluate_with_error_mask(values, n_rows)[0], n_rows)

    def assemble_random_designs(self, factor_values: list[np.ndarray], n_rows: int) -> tuple[np.ndarray, ...]:
        return tuple(encoder.assemble_matrix(factor_values, n_rows) for encoder in self.random_encoders)

    def assemble_offset(self, factor_values: list[np.ndarray]) -> np.ndarray | None:
        """Return the sum of the offsets, of shape (n_rows,), or None."""
        if not self.offset_indices:
            return None
        return np.sum([factor_values[index][0] for index in self.offset_indices], axis=0)

    def build_matrix_with_remapped_levels(
        self, values: EncodedValues, variables: dict[str, Variable], n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the matrix for values encoded under `variables`, and the mask of rows that this encoder rejects."""
        remapped_values, masks = dict(values), []
        for name, variable in self.variables.items():
            if variable.levels != variables[name].levels:
                codes = remap_codes(values[name], variables[name].levels, variable.levels)
                masks.append(codes < 0)
                remapped_values[name] = np.maximum(codes, 0)
        matrix, error_masks = self.build_matrix(remapped_values, n_rows)
        masks += error_masks.values()
        return matrix, np.logical_or.reduce(masks) if masks else None


def _multiply_blocks(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (right[:, None] * left).reshape(len(left) * len(right), left.shape[1])


def _get_metadata(factors: tuple[Factor, ...]) -> tuple[FactorMetadata, ...]:
    return tuple(
        FactorMetadata(f.expression, f.label, f.levels, repr(f.levels), f.fields, f.spans_intercept) for f in factors
    )


def _normalize_term_name(term: str) -> list[str]:
    return sorted(term.replace("`", "").replace(" ", "").replace('"', "'").split(":"))


def fit_design_encoder(
    terms: tuple[Term, ...],
    data: EncodedData,
    reference_encoder: DesignEncoder | None = None,
    random_terms: Sequence[RandomEffectTerm] = (),
    offsets: Sequence[FactorExpression] = (),
) -> tuple[DesignEncoder, list[np.ndarray]]:
    """Fit levels and transforms to `data`. Also return the values of the factors, for `assemble_matrix`.

    `reference_encoder` was fitted to a superset of the rows. Its transform states are reused, so that a column has the
    same meaning in both, and the first level replaces a reference level that `data` lacks.
    """
    factor_indices: dict = {}

    def index_factors(terms: tuple[Term, ...]) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(factor_indices.setdefault(f, len(factor_indices)) for f in term) for term in terms)

    indexed_terms = index_factors(terms)
    random_effects = tuple(index_factors(expand_random_effects(term)) for term in random_terms)
    (offset_indices,) = index_factors((tuple(offsets),))
    states = {factor.expression: factor.states for factor in reference_encoder.factors} if reference_encoder else {}
    fitted_factors = [fit_factor(expression, data, states.get(expression)) for expression in factor_indices]
    factors = tuple(factor for factor, _ in fitted_factors)
    for factor in (factors[index] for index in offset_indices):
        if factor.levels or len(factor.fields) > 1:
            message = f"The term {factor.expression.text} must evaluate to one number for each row."
            raise FormulaError(message, "invalid_term", term=factor.expression.text)
    columns = build_design_columns(indexed_terms, _get_metadata(factors), reference_encoder is None)
    if len(columns.names) * len(data) > MAX_CELLS:
        message = f"The design matrix is {len(data):,} by {len(columns.names)}, and the limit is {MAX_CELLS:,} cells."
        raise DataError(message, "size_limit", "Use fewer predictors, or round the numeric ones so that rows repeat.")
    encoder = DesignEncoder(data.variables, factors, indexed_terms, columns, random_effects, offset_indices)
    return encoder, [values for _, values in fitted_factors]


def copy_variable_arrays(encoder: DesignEncoder, values: EncodedValues, matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Return values that share no memory with the caller's frame. An untransformed number is a view of `matrix`."""
    views = {}
    for columns, product in encoder.columns.products:
        if len(product) == 1 and product[0].coding is None:
            views[encoder.factors[product[0].factor_index].expression] = matrix[columns.start]
    return {name: views[key] if (key := FactorExpression(name)) in views else values[name].copy() for name in values}
