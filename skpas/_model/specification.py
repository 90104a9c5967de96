"""The options of a fit, apart from its data and its fixed-effect terms."""

from typing import Any, Literal, NamedTuple

from skpas._design.formula import FactorExpression
from skpas._design.random_terms import RandomEffectTerm
from skpas._diagnostics import Diagnostic


class ModelSpecification(NamedTuple):
    """The family, penalty, random-effect terms, covariance type and solver settings of a model.

    The fields are the estimators' parameters of the same names, after validation. `reference` is an index into the
    observed categories, and `cluster_columns` are the columns that robust errors are clustered on.
    `is_cluster_detected` says that `fit` found that column itself. `participant_error` is set instead if the
    participants are ambiguous, as when two candidate columns tie; tables raise it. `withheld_inference` is a
    reason, from outside the fit, to report no test or interval. `participant_columns` selects the participants'
    grouping if there are several random terms.
    """

    logits: Literal["baseline", "cumulative", "adjacent"] = "baseline"
    reference: int = 0
    nonproportional: tuple[str, ...] | Literal[True] = ()
    information: Literal["expected", "observed"] = "expected"
    firth: bool | Literal["auto"] = "auto"
    alpha: float = 0.0
    random_terms: tuple[RandomEffectTerm, ...] = ()
    cluster_columns: tuple[str, ...] = ()
    small_sample: bool = True
    max_iter: int = 200
    tol: float = 1e-8
    is_cluster_detected: bool = False
    participant_error: Diagnostic | None = None
    withheld_inference: Diagnostic | None = None
    integration: Literal["auto", "laplace"] = "auto"
    offsets: tuple[FactorExpression, ...] = ()
    participant_columns: tuple[str, ...] = ()
    l1_ratio: float = 0.0

    @property
    def is_ordinal(self) -> bool:
        return self.logits != "baseline"

    @property
    def has_random_effects(self) -> bool:
        return bool(self.random_terms)

    @property
    def is_clustered(self) -> bool:
        return bool(self.cluster_columns)

    @property
    def supports_inference(self) -> bool:
        """Whether tests and intervals are valid, which they are not for an estimate that a penalty shrinks."""
        return not (self.alpha or self.withheld_inference)

    @property
    def participant_name(self) -> str | None:
        """The name of the grouping that identifies the independent units, if there is one."""
        return ":".join(self.unit_columns) or None

    @property
    def unit_columns(self) -> tuple[str, ...]:
        """The columns whose combination identifies the independent units; none if the rows are independent."""
        if self.cluster_columns or not self.random_terms:
            return self.cluster_columns
        return self.participant_columns or self.random_terms[0].grouping_columns

    @property
    def has_l1_penalty(self) -> bool:
        return bool(self.alpha and self.l1_ratio)

    @property
    def scales_assumption_tests(self) -> bool:
        """Whether their likelihood ratios need a design effect, because a swallow may have several raters' rows."""
        return self.small_sample and self.has_random_effects and not self.has_single_intercept

    @property
    def uses_laplace(self) -> bool:
        return self.has_random_effects and (self.integration == "laplace" or not self.has_single_intercept)

    @property
    def has_single_intercept(self) -> bool:
        """Whether the only random term is an intercept."""
        return len(self.random_terms) == 1 and self.random_terms[0].is_intercept

    @property
    def problem_options(self) -> dict[str, Any]:
        """The keyword arguments of `EstimationProblem` that the specification determines."""
        return {"alpha": self.alpha, "max_iter": self.max_iter, "tol": self.tol, "integration": self.integration}
