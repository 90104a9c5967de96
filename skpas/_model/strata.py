"""Error strata: the contrasts that rest on the random effects of one grouping, with their degrees of freedom."""

import math
from typing import NamedTuple

import numpy as np

from skpas._core.mixed.sparsity_pattern import find_parent_groups
from skpas._core.problem import EstimationProblem
from skpas._model.specification import ModelSpecification
from skpas._model.within_participant import WithinParticipantClassifier, build_classifier

_MIN_SPANNED_RATIO = 1e6


class Stratum(NamedTuple):
    """The contrasts that `classifier` does not find within the `n_groups` groups of the grouping `name`.

    With `is_slope` they are the effects that have a random slope, and otherwise those between the groups.
    """

    name: str
    n_groups: int
    is_slope: bool
    classifier: WithinParticipantClassifier

    @property
    def df(self) -> float:
        """G - b, for G groups and b dimensions between them; NaN unless that is positive."""
        df = self.n_groups - self.classifier.n_between
        return float(df) if df > 0 else math.nan

    @property
    def variance_factor(self) -> float:
        """The factor on the model-based variance of the stratum's contrasts."""
        return 1.0 if self.is_slope else self.n_groups / self.df


def build_strata(problem: EstimationProblem, specification: ModelSpecification) -> list[Stratum]:
    """Return the strata of each grouping that is not strictly nested in the participants.

    Under `cluster` the participants have none. The order is that in which a joint hypothesis is decomposed, and does
    not depend on the order of the terms.
    """
    arrays, participant_name = problem.arrays, specification.participant_name
    assert arrays.cluster_codes is not None
    groupings: list[tuple[str, np.ndarray, list[np.ndarray]]] = []
    for index, (term, codes) in enumerate(zip(specification.random_terms, arrays.group_codes, strict=True)):
        design = arrays.effect_designs[index] if arrays.effect_designs else np.ones((1, len(arrays)))
        if designs := next((item[2] for item in groupings if _is_same_partition(item[1], codes)), None):
            designs.append(design)
        else:
            groupings.append((term.grouping_name, codes, [design]))
    strata = []
    for name, codes, designs in groupings:
        if codes is arrays.cluster_codes or _is_same_partition(codes, arrays.cluster_codes):
            if not specification.is_clustered:
                strata += _build_grouping_strata(problem, participant_name or name, codes, designs, True)
        elif find_parent_groups(codes, arrays.cluster_codes) is None:
            strata += _build_grouping_strata(problem, name, codes, designs, False)
    return sort_strata(strata)


def sort_strata(strata: list[Stratum]) -> list[Stratum]:
    """Order `strata` by decreasing variance factor, and then by name. An undefined factor is the largest."""
    return sorted(strata, key=lambda item: (-item.variance_factor if item.df > 0 else -math.inf, item.name))


def _is_same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    return find_parent_groups(first, second) is not None and find_parent_groups(second, first) is not None


def _build_grouping_strata(
    problem: EstimationProblem, name: str, codes: np.ndarray, designs: list[np.ndarray], is_participant: bool
) -> list[Stratum]:
    """Return the stratum between the groups and, if `designs` has slopes, the stratum of the effects that they span.

    Participants have only the first, because robust errors allow for their slopes. For other groupings the overall mean
    is in neither. Without a random intercept the first stratum is empty.
    """
    arrays, effects, n_groups = problem.arrays, np.vstack(designs), int(np.count_nonzero(np.bincount(codes)))
    design = arrays.design
    if not is_participant:
        design = design - np.average(design, axis=1, weights=arrays.weights)[:, None]
    between = build_classifier(problem, compute_projection_root(design, arrays.weights, codes))
    between = between._replace(n_between=between.n_between + (not is_participant))
    if len(effects) == 1 and (effects == 1).all():
        return [Stratum(name, n_groups, False, between)]
    basis = np.linalg.qr(effects.T).Q.T
    if not math.isclose((basis.sum(axis=1) ** 2).sum(), len(arrays), rel_tol=1e-9):
        between = between._replace(variance_ratios=np.ones(len(between.variance_ratios)))
    if is_participant:
        return [Stratum(name, n_groups, False, between)]
    _, ratios, eigenvectors = build_classifier(problem, compute_projection_root(design, arrays.weights, codes, basis))
    ratios = np.where(ratios > _MIN_SPANNED_RATIO, 1e12, 1.0)
    spanned = WithinParticipantClassifier(between.n_between, ratios, eigenvectors)
    return [Stratum(name, n_groups, False, between), Stratum(name, n_groups, True, spanned)]


def compute_projection_root(
    design: np.ndarray, weights: np.ndarray, codes: np.ndarray, effects: np.ndarray | None = None
) -> np.ndarray:
    """Return R such that ``R @ R.T`` is the Gram matrix of `design`, projected onto `effects` within each group.

    `design` and `effects` have a column for each row of the data. By default the only effect is an intercept.
    """

    def sum_by_group(columns: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(codes, column * weights) for column in columns])

    if effects is None:
        totals = np.bincount(codes, weights)
        return sum_by_group(design) / np.sqrt(np.where(totals, totals, 1))
    eigenvalues, eigenvectors = np.linalg.eigh(np.array([sum_by_group(effects * effect) for effect in effects]).T)
    scales = np.where(eigenvalues > 1e-11 * eigenvalues[:, -1:], eigenvalues, np.inf) ** -0.5
    cross_products = np.array([sum_by_group(design * effect) for effect in effects])
    return np.einsum("kpg,gkj,gj->pgj", cross_products, eigenvectors, scales).reshape(len(design), -1)
