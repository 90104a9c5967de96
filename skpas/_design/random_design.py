"""Checks that the data identify the random-effect terms, and limits on their size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData
from skpas._design.random_terms import RandomEffectTerm
from skpas.exceptions import FormulaError

MAX_EFFECTS_PER_GROUP = 8


def check_random_terms(encoder: DesignEncoder, data: EncodedData, terms: Sequence[RandomEffectTerm]) -> None:
    """Raise for a term that exceeds a limit or that `data` cannot identify. The limits are checked first."""
    groupings = _group_terms(data.group_codes)
    _check_sizes(encoder, terms, groupings)
    if len(terms) == 1 and terms[0].is_intercept:
        return
    designs = encoder.build_random_designs(data.values, len(data))
    for term_indices in groupings:
        codes = data.group_codes[term_indices[0]]
        n_groups, n_effects = _count_groups(codes), 0
        for position, index in enumerate(term_indices):
            term, n_effects = terms[index], n_effects + len(designs[index])
            if n_groups < 2:
                raise _make_term_error(term, f"{term.grouping_name!r} has one level", "Remove the term.")
            _check_slopes_vary(term, encoder.random_encoders[index], designs[index], codes)
            if _compute_rank(np.vstack([designs[k] for k in term_indices[: position + 1]])) < n_effects:
                others = " and ".join(terms[k].text for k in term_indices[:position])
                cause = f"its effects repeat those of {others}" if others else "its effects are linearly dependent"
                raise _make_term_error(term, cause, "Remove the redundant effect, or combine the terms into one.")
            if n_groups * n_effects >= data.weights.sum():
                cause = f"it needs {n_groups * n_effects:,} random effects for {data.weights.sum():,g} swallows"
                raise _make_term_error(term, cause, "Remove a slope or the term.")


def _count_groups(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _group_terms(group_codes: tuple[np.ndarray, ...]) -> list[list[int]]:
    """Return the indices of the terms that have each distinct partition of the rows."""
    if len(group_codes) == 1:
        return [[0]]
    partitions: dict[bytes, list[int]] = {}
    for index, codes in enumerate(group_codes):
        partitions.setdefault(pd.factorize(codes)[0].tobytes(), []).append(index)
    return list(partitions.values())


def _check_sizes(encoder: DesignEncoder, terms: Sequence[RandomEffectTerm], groupings: list[list[int]]) -> None:
    for term_indices in groupings:
        n_effects = sum(len(encoder.random_encoders[index].columns.names) for index in term_indices)
        if n_effects > MAX_EFFECTS_PER_GROUP:
            text = " + ".join(terms[index].text for index in term_indices)
            message = f"{text} has {n_effects} effects for each group, and the limit is {MAX_EFFECTS_PER_GROUP}."
            raise FormulaError(message, "size_limit", "Remove a slope, or merge the levels of a factor.", term=text)


def _check_slopes_vary(term: RandomEffectTerm, encoder: DesignEncoder, design: np.ndarray, codes: np.ndarray) -> None:
    representative_rows = np.empty(codes.max() + 1, dtype=np.intp)
    representative_rows[codes] = np.arange(len(codes))
    is_varying = (design != design[:, representative_rows[codes]]).any(axis=1)
    for label, term_index, varies in zip(encoder.columns.labels, encoder.columns.term_indices, is_varying, strict=True):
        if encoder.terms[term_index] and not varies:
            cause = f"{label!r} is constant within each {term.grouping_name!r}"
            raise _make_term_error(term, cause, f"Keep {encoder.get_term_label(term_index)} as a fixed effect only.")


def _compute_rank(design: np.ndarray) -> int:
    norms = np.linalg.norm(design, axis=1, keepdims=True)
    return int(np.linalg.matrix_rank(design / np.where(norms, norms, 1), tol=1e-9))


def _make_term_error(term: RandomEffectTerm, cause: str, hint: str) -> FormulaError:
    message = f"The data cannot identify the random term {term.text}: {cause}."
    return FormulaError(message, "unidentified_random_term", hint, term=term.text)
