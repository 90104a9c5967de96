"""The parameters and the fit of each model, without scikit-learn, whose import takes longer than most fits.

The estimators inherit these classes and add scikit-learn's interface. ``skpas fit`` uses them directly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from skpas._data.frames import ArrayFrame, Frame
from skpas._data.participants import parse_participant_columns
from skpas._design.formula import parse_formula
from skpas._design.model_frame import ModelFrame, build_model_frame
from skpas._model.fitting import fit_model
from skpas._model.results import FitResult
from skpas._model.specification import ModelSpecification
from skpas._utils.validation import check_choice, check_integer, check_parameter, check_proportion, check_real
from skpas.exceptions import DataError, FormulaError, warn
from skpas.scale import Scheme, SchemeLike, to_scheme
from skpas.stages import Stage, parse_stages


@dataclass(repr=False, eq=False, kw_only=True)
class ModelDefinition:
    """The parameters that all models share.

    The dataclass fields are the scikit-learn parameters. `dataclass` only generates ``__init__``, so that a subclass
    declares its additional parameters without repeating these.
    """

    formula: str | None = field(default=None, kw_only=False)
    scheme: SchemeLike | None = None
    cluster: str | Sequence[str] | Literal[False] | None = None
    firth: bool | str = "auto"
    alpha: float = 0.0
    l1_ratio: float = 0.0
    small_sample: bool = True
    max_iter: int = 200
    tol: float = 1e-8

    _title: ClassVar[str]
    _is_ordinal = _is_binary = False
    _has_general_terms = True

    def _fit_frame(self, frame: Frame, y: Any = None, sample_weight: Any = None) -> FitResult:
        """Validate the parameters and return the fit. The instance is not changed."""
        specification, formula = self._build_specification(), parse_formula(self.formula)
        scheme, stages = self._get_scheme_and_stages()
        if stages and formula.offsets:
            message = f"A sequential model cannot have {formula.offsets[0].text}: each stage has another logit."
            raise FormulaError(message, "unsupported_term", "Remove the offset, or fit an ordinal or binary model.")
        if specification.has_l1_penalty and formula.random_terms:
            text = formula.random_terms[0].text
            message = f"l1_ratio={specification.l1_ratio:g} cannot be combined with the random term {text}."
            hint = "Remove that term, or set l1_ratio=0 for a ridge penalty."
            raise FormulaError(message, "l1_with_random_effects", hint, parameter="l1_ratio", term=text)
        model_frame = build_model_frame(
            frame,
            y,
            sample_weight,
            formula,
            scheme,
            self.cluster,
            self._is_ordinal,
            self._is_binary,
            self._has_general_terms,
        )
        specification = self._resolve_specification(specification, model_frame, frame)
        specification = specification._replace(random_terms=formula.random_terms, offsets=formula.offsets)
        return fit_model(model_frame, specification, stages, self._title, self.formula)

    def _build_specification(self) -> ModelSpecification:
        """Validate the parameters that do not depend on the data."""
        firth, small_sample = self.firth, self.small_sample
        check_parameter("firth", firth, isinstance(firth, bool | np.bool_) or firth == "auto", '"auto", True or False')
        check_parameter("small_sample", small_sample, isinstance(small_sample, bool | np.bool_), "True or False")
        integration: Any = getattr(self, "integration", "auto")
        check_choice("integration", integration, ("auto", "laplace"))
        return ModelSpecification(
            integration=integration,
            firth="auto" if firth == "auto" else bool(firth),
            alpha=check_real("alpha", self.alpha, 0),
            l1_ratio=check_real("l1_ratio", self.l1_ratio, 0, 1),
            cluster_columns=parse_participant_columns(self.cluster, "cluster") or (),
            small_sample=bool(small_sample),
            max_iter=check_integer("max_iter", self.max_iter, 1),
            tol=check_proportion("tol", self.tol, 1e-8),
        )

    def _resolve_specification(
        self, specification: ModelSpecification, model_frame: ModelFrame, frame: Frame
    ) -> ModelSpecification:
        """Validate the response, and set the fields of `specification` that depend on the data."""
        return specification

    def _get_scheme_and_stages(self) -> tuple[Scheme | None, Sequence[Stage]]:
        return None if self.scheme is None else to_scheme(self.scheme), ()


# SequentialPAS has no parameter `scheme`, so it must not inherit the default as a class attribute.
del ModelDefinition.scheme


@dataclass(repr=False, eq=False, kw_only=True)
class BinaryDefinition(ModelDefinition):
    """The parameters and checks of `BinaryPAS`."""

    integration: Literal["auto", "laplace"] = "auto"
    _title, _is_binary = "Binary logistic regression", True

    def _resolve_specification(
        self, specification: ModelSpecification, model_frame: ModelFrame, frame: Frame
    ) -> ModelSpecification:
        name, n_categories = model_frame.response_encoder.name, len(model_frame.response_encoder.categories)
        if n_categories > 2:
            raise DataError(
                f"Only binary classification is supported, but {name!r} has {n_categories} categories.",
                "too_many_categories",
                'Give a scheme with two, such as scheme="aspiration", or use OrdinalPAS.',
                'Give a scheme with two, such as --scheme "aspiration", or use --model ordinal.',
                column=name,
            )
        return specification


@dataclass(repr=False, eq=False, kw_only=True)
class MultinomialDefinition(ModelDefinition):
    """The parameters and checks of `MultinomialPAS`."""

    reference: Any = None
    _has_general_terms = False
    _title = "Multinomial logistic regression"

    def _resolve_specification(
        self, specification: ModelSpecification, model_frame: ModelFrame, frame: Frame
    ) -> ModelSpecification:
        if self.reference is None:
            return specification
        response = model_frame.response_encoder
        observed_indices, index = response.observed_indices.tolist(), response.find_category_index(self.reference)
        expected = f"an observed category ({', '.join(map(repr, response.observed_categories))})"
        check_parameter("reference", self.reference, index in observed_indices, expected)
        return specification._replace(reference=observed_indices.index(index))


@dataclass(repr=False, eq=False, kw_only=True)
class OrdinalDefinition(ModelDefinition):
    """The parameters and checks of `OrdinalPAS`."""

    logits: Literal["cumulative", "adjacent"] = "cumulative"
    nonproportional: Sequence[str] | bool | None = None
    information: Literal["expected", "observed"] = "expected"
    integration: Literal["auto", "laplace"] = "auto"
    _is_ordinal = True

    @property
    def _title(self) -> str:  # type: ignore[override]
        prefix = "non-" if self.nonproportional is True else "partial " if self.nonproportional else ""
        return f"Ordinal logistic regression ({self.logits} logits, {prefix}proportional odds)"

    def _build_specification(self) -> ModelSpecification:
        terms: Any = [self.nonproportional] if isinstance(self.nonproportional, str) else self.nonproportional or ()
        is_term_list = isinstance(terms, list | tuple) and all(isinstance(term, str) for term in terms)
        check_parameter("nonproportional", terms, terms is True or is_term_list, "a list of terms, or True for all")
        check_choice("logits", self.logits, ("cumulative", "adjacent"))
        check_choice("information", self.information, ("expected", "observed"))
        specification, terms = super()._build_specification(), terms is True or tuple(terms)
        return specification._replace(logits=self.logits, nonproportional=terms, information=self.information)

    def _resolve_specification(
        self, specification: ModelSpecification, model_frame: ModelFrame, frame: Frame
    ) -> ModelSpecification:
        response = model_frame.response_encoder
        if not response.ordered and len(response.categories) > 1:
            error = DataError(
                f"The categories of {response.name!r} ({', '.join(map(str, response.categories))}) have no order.",
                "unordered_categories",
                "Make it an ordered pandas categorical and name it on the left of the formula, or use MultinomialPAS.",
                "List them from the mildest with --levels COL=A,B,C, or use --model multinomial.",
                column=response.name,
            )
            if not isinstance(frame, ArrayFrame):
                raise error
            message = f"{error.diagnostic.message} They are taken in sorted order."
            warn(error.diagnostic.with_changes(message=message, severity="warning"))
        return specification


class SequentialDefinition(ModelDefinition):
    """The parameters of `SequentialPAS`."""

    _title = "Sequential logistic regression (nested dichotomies)"

    def __init__(
        self,
        formula: str | None = None,
        *,
        stages: Sequence[str] = ("1|2-8", "2-5|6-8", "6-7|8"),
        cluster: str | Sequence[str] | Literal[False] | None = None,
        firth: bool | str = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        small_sample: bool = True,
        max_iter: int = 200,
        tol: float = 1e-8,
        integration: Literal["auto", "laplace"] = "auto",
    ) -> None:
        self.formula, self.stages, self.cluster, self.firth, self.alpha = formula, stages, cluster, firth, alpha
        self.small_sample, self.max_iter, self.tol, self.integration = small_sample, max_iter, tol, integration
        self.l1_ratio = l1_ratio

    def _get_scheme_and_stages(self) -> tuple[Scheme, Sequence[Stage]]:
        stages, leaves = parse_stages(self.stages)
        return leaves, stages
