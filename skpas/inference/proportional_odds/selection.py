"""Selection of the proportional-odds tests that are valid for a fit."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import chdtrc, chdtri

from skpas._model.submodel import SubmodelResult
from skpas.inference.hypotheses import HypothesisTestResult
from skpas.inference.proportional_odds.category_merging import MIN_EXPECTED_COUNT, merge_sparse_categories
from skpas.inference.proportional_odds.slope_tests import SlopeTests

SlopeTestKind = Literal["score", "likelihood_ratio", "brant", "robust_score", "robust_wald"]

# ``python -m benchmarks.error_rates`` measures the type I error rates under these thresholds.
SIGNIFICANCE_LEVEL = 0.05
SPARSE_COUNT_THRESHOLD = 5
_MAX_CATEGORIES_FOR_SPARSE_BRANT = 4
_MIN_CLUSTERS_PER_DF = 10
_MAX_UNCORRECTED_ERROR_RATE = 0.065


class ProportionalOddsTestSelector:
    """Selects and computes the tests of one ordinal fit, after merging its sparse categories.

    Attributes
    ----------
    term_columns : dict of int to ndarray
        The design columns with a shared slope, by term index.
    """

    def __init__(self, submodel: SubmodelResult) -> None:
        self.submodel, self.specification = submodel, submodel.specification
        self.merged_fit = merged_fit = merge_sparse_categories(submodel)
        self.has_merged_categories = len(merged_fit.start_indices) < len(submodel.counts)
        needs_refit = self.has_merged_categories or submodel.firth or self.specification.nonproportional
        maximum = None if needs_refit else submodel.objective_value
        self._column_terms = np.take(submodel.encoder.columns.term_indices, submodel.basis.fitted_columns)
        factors = [set(submodel.encoder.terms[term]) for term in self._column_terms.tolist()]
        self._tests = SlopeTests(merged_fit.problem, merged_fit.params, self.specification, maximum, factors)
        self._columns = self._tests.shared_columns
        self._df, terms = self._tests.compute_df(self._columns), self._column_terms[self._columns]
        self.term_columns = {term: self._columns[terms == term] for term in dict.fromkeys(terms.tolist())}

    def iterate_test_kinds(self) -> Iterator[SlopeTestKind]:
        """Yield the applicable tests, the primary test first. A model is fitted only when the next item needs it."""
        specification, min_count = self.specification, self.merged_fit.min_expected_count
        if not (specification.is_clustered or specification.has_random_effects):
            yield from (
                ("likelihood_ratio", "score") if min_count < MIN_EXPECTED_COUNT else ("score", "likelihood_ratio")
            )
            if self.submodel.family.is_cumulative:
                yield "brant"
            return
        # The Wald test has almost no power when its covariance matrix is estimated from few clusters.
        cluster_codes = self.submodel.problem.arrays.cluster_codes
        assert cluster_codes is not None
        cluster_count = np.count_nonzero(np.bincount(cluster_codes)) if specification.is_clustered else 0
        is_wald_primary = cluster_count >= _MIN_CLUSTERS_PER_DF * self._df and min_count >= SPARSE_COUNT_THRESHOLD
        if is_wald_primary and self._tests.robust_fit:
            yield "robust_wald"
        yield "likelihood_ratio" if specification.has_random_effects else "robust_score"
        if not is_wald_primary and cluster_count > self._df and self._tests.robust_fit:
            yield "robust_wald"

    def compute_test(self, kind: SlopeTestKind, term: int | None = None) -> HypothesisTestResult:
        """Test one term, or all terms jointly. The statistic is NaN if the expected counts are too low for `kind`."""
        tests, columns = self._tests, self._columns if term is None else self.term_columns[term]
        is_strict = kind == "brant" and len(self.submodel.counts) > _MAX_CATEGORIES_FOR_SPARSE_BRANT
        required_count = SPARSE_COUNT_THRESHOLD if is_strict else MIN_EXPECTED_COUNT
        if kind in ("score", "brant") and self.merged_fit.min_expected_count < required_count:
            return HypothesisTestResult(math.nan, tests.compute_df(columns))
        test = {
            "score": tests.compute_score_test,
            "likelihood_ratio": tests.compute_likelihood_ratio_test,
            "brant": tests.compute_brant_test,
            "robust_score": tests.compute_robust_score_test,
            "robust_wald": tests.compute_robust_wald_test,
        }[kind](columns)
        if kind == "likelihood_ratio" and self.specification.scales_assumption_tests and test.statistic > 0:
            test = test._replace(statistic=test.statistic / tests.compute_design_effect(columns))
        if kind == "likelihood_ratio" and self.uses_williams_correction:
            return HypothesisTestResult(test.statistic / tests.compute_williams_factor(columns), test.df)
        return test

    def compute_term_tests(self, kind: SlopeTestKind, joint_test: HypothesisTestResult) -> list[HypothesisTestResult]:
        """Test each term of `term_columns`. The test of a single term is `joint_test`."""
        terms = self.term_columns
        return [self.compute_test(kind, term) for term in terms] if len(terms) > 1 else [joint_test]

    @cached_property
    def uses_williams_correction(self) -> bool:
        """Whether to correct the likelihood ratio. For independent rows, only if its error rate would be too high."""
        if not self.specification.small_sample or self.specification.has_random_effects:
            return self.specification.small_sample
        critical_value = chdtri(self._df, SIGNIFICANCE_LEVEL) / self._tests.compute_williams_factor(self._columns)
        return bool(chdtrc(self._df, critical_value) > _MAX_UNCORRECTED_ERROR_RATE)

    def find_violating_terms(self, term_tests: list[HypothesisTestResult]) -> list[int]:
        """Return the terms whose test is significant or, if there is none, the term with the smallest p-value."""
        terms, p_values = np.array(list(self.term_columns)), np.nan_to_num([test.p_value for test in term_tests], nan=1)
        return terms[p_values < SIGNIFICANCE_LEVEL].tolist() or [int(terms[p_values.argmin()])]

    def add_marginal_terms(self, terms: list[int]) -> list[int]:
        """Return `terms` and their marginal terms, without which a model would depend on the reference levels."""
        columns = np.concatenate([self._tests.get_marginal_term_columns(self.term_columns[term]) for term in terms])
        return sorted({*terms, *self._column_terms[columns].tolist()})
