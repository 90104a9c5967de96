"""Table notes that state what a model's numbers mean and how they were computed."""

import math
from collections.abc import Sequence

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._model.covariance import CovarianceEstimate
from skpas._model.pooled import is_pooled
from skpas._model.results import FitResult
from skpas._model.specification import ModelSpecification
from skpas._model.submodel import SubmodelResult
from skpas.inference.estimates import (
    MAX_PROFILED_BASELINE_Z,
    Columns,
    is_profile_expensive,
    resolve_interval_method,
    should_use_profile,
)
from skpas.inference.hypotheses import HypothesisTestResult


def format_confidence_level(level: float) -> str:
    """Return 0.95 as ``"95%"``."""
    return f"{100 * level:g}%"


def describe_effect_measure(result: FitResult) -> str:
    """Return the sentences of `describe_odds_ratio` and `describe_effect_scope` as one note."""
    return " ".join(filter(None, [describe_odds_ratio(result), describe_effect_scope(result)]))


def describe_odds_ratio(result: FitResult) -> str:
    """State what an odds ratio above 1 means in this model."""
    return f"An odds ratio above 1 means higher odds of {format_event(result)}."


def format_event(result: FitResult) -> str:
    """Return the phrase that completes "the odds of". It says "worse" only if the response is the PAS."""
    categories, specification = result.submodels[0].categories, result.specification
    direction = "worse" if result.response_encoder.is_pas else "higher"
    if len(result.submodels) > 1:
        return "a stage's worse side, among the swallows that reach that stage"
    if len(categories) == 2:
        reference = specification.reference
        qualifier = f" (the {direction} category)" if result.response_encoder.ordered and not reference else ""
        return f"{categories[1 - reference]}{qualifier} rather than {categories[reference]}"
    if specification.logits == "cumulative":
        return f"a {direction} category: of being above a cut rather than at or below it"
    if specification.logits == "adjacent":
        return f"the {direction} of two neighbouring categories"
    return f"that row's category rather than {categories[specification.reference]}"


def get_event_label(result: FitResult) -> str | None:
    """Return the category whose odds a model of two categories describes; None for any other model."""
    categories = result.submodels[0].categories
    return (
        categories[1 - result.specification.reference] if len(result.submodels) == 1 and len(categories) == 2 else None
    )


def build_event_metadata(result: FitResult) -> dict[str, str]:
    """Return the ``event`` entry of a table's metadata, which only a model of two categories has."""
    return {} if (event := get_event_label(result)) is None else {"event": event}


def describe_effect_scope(result: FitResult) -> str:
    """State whether odds ratios are conditional or population-averaged. Return "" for independent observations."""
    if result.specification.has_single_intercept:
        return "Odds ratios compare swallows at one value of the participant's random intercept (conditional)."
    if result.specification.has_random_effects:
        return "Odds ratios compare swallows at one value of the random effects, at mean slopes (conditional)."
    return "Odds ratios are population-averaged." if result.specification.is_clustered else ""


def format_estimation_method(result: FitResult) -> str:
    """Return the phrase that names the estimator, such as ``"maximum likelihood with a ridge penalty (alpha = 1)"``."""
    specification, text = result.specification, "maximum likelihood"
    if result.firth:
        stages = [submodel.logit_names[0] for submodel in result.submodels if submodel.firth]
        stage_phrase = f" in the stage {' and '.join(stages)}" if len(stages) < len(result.submodels) else ""
        text += f" with Firth's penalty (half the log determinant of the expected information){stage_phrase}"
    if specification.alpha:
        text += f" {'and' if result.firth else 'with'} {_format_penalty(specification)}"
    if specification.uses_laplace:
        text += ", integrating normal random effects by Laplace's approximation"
    elif specification.has_random_effects:
        n_nodes = max(submodel.n_nodes for submodel in result.submodels)
        text += f", integrating a normal random intercept by adaptive Gauss-Hermite quadrature ({n_nodes} nodes)"
    return text


def _get_penalty_name(specification: ModelSpecification) -> str:
    return {0.0: "a ridge", 1.0: "a lasso"}.get(specification.l1_ratio, "an elastic-net")


def _format_penalty(specification: ModelSpecification) -> str:
    ratio = f", l1_ratio = {specification.l1_ratio:g}" if 0 < specification.l1_ratio < 1 else ""
    return f"{_get_penalty_name(specification)} penalty (alpha = {specification.alpha:g}{ratio})"


def describe_intervals(result: FitResult, method: str = "auto") -> list[str]:
    """Return the notes on the method of the intervals and p-values, and on their degrees of freedom."""
    specification = result.specification
    if specification.withheld_inference:
        return [specification.withheld_inference]
    if not specification.supports_inference:
        name = _get_penalty_name(specification).capitalize()
        return [f"{name} estimate is shrunk towards zero on purpose, for prediction, so it has no tests or intervals."]
    is_profiled = [should_use_profile(submodel, method) for submodel in result.submodels]
    information = "observed" if specification.has_random_effects else specification.information
    source = "Wald tests" if specification.is_clustered else f"Wald tests with the {information} information"
    if any(is_profiled):
        profile = f"the profile of the {'penalised ' if result.firth else ''}likelihood"
        source = profile if all(is_profiled) else f"{profile} in penalised stages, and otherwise {source}"
    notes = [f"Intervals and p-values are from {source}.", *describe_dependence(result)]
    notes += _describe_wald_fallback(result) if any(is_profiled) else []
    if method == "auto" and result.firth and not is_pooled(result) and any(map(is_profile_expensive, result.submodels)):
        message = "Wald tests of separated estimates have little power, but a profile of this many categories is slow."
        hints = 'For profile intervals, use summary(method="profile").', "Fewer categories get profile intervals."
        notes.append(Diagnostic(message, "profile_skipped", *hints))
    if any(is_profiled) and method == "auto" and specification.uses_laplace:
        notes.append(f"Baseline odds with a Wald statistic beyond ±{MAX_PROFILED_BASELINE_Z} keep their Wald interval.")
    if any(is_profiled) and has_robust_errors(result):
        notes.append("For an effect with a robust error, the profile's cutoff is multiplied by the design effect.")
    return notes + _describe_invalid_robust_errors(result, method)


def _describe_wald_fallback(result: FitResult) -> list[str]:
    if not (result.firth and result.specification.uses_laplace):
        return []
    return ["If the fit under a null hypothesis has no maximum, that p-value is from the Wald statistic."]


def _describe_invalid_robust_errors(result: FitResult, method: str) -> list[str]:
    if not has_invalid_robust_errors(result):
        return []
    message = "An estimate that is separated, or rests on one participant, has no valid robust error. "
    if resolve_interval_method(result.submodels[0], method) == "wald" or not result.has_training_data:
        message += "It uses the model's own variance, times a design effect extrapolated from the other swallows."
    else:
        message += (
            f"Its interval and p-value are from the {'penalised ' if result.firth else ''}likelihood ratio, divided by "
            "the design effect of the participants' scores at an odds ratio of 1."
        )
    return [Diagnostic(message, "invalid_robust_errors", column=result.specification.participant_name)]


def describe_open_profiles(columns: Columns) -> list[str]:
    """Return a note if an estimate with a standard error has an infinite limit or no p-value."""
    is_tested = (columns["std_error"] > 0) & ~np.isnan(columns["df"])
    if np.isfinite(columns["conf_high"] - columns["conf_low"] + columns["p_value"])[is_tested].all():
        return []
    message = (
        "Some profiles could not be followed far enough, so a limit is left open or a p-value is missing. The model "
        "asks too much of so few participants or swallows: simplify it."
    )
    return [Diagnostic(message, "open_profile", severity="warning")]


def has_robust_errors(result: FitResult) -> bool:
    """Return whether any effect has a robust error: under `cluster`, or within participants under a random term."""
    if not result.specification.participant_name:
        return False
    submodel = result.submodels[0]
    return bool(len(submodel.covariance_estimate.find_robust_subspace(np.eye(submodel.layout.n_fixed))))


def has_slope_strata(result: FitResult) -> bool:
    """Return whether a random slope by another grouping than the participants gives its effect a model-based error."""
    return any(stratum.is_slope for submodel in result.submodels for stratum in submodel.covariance_estimate.strata)


def has_invalid_robust_errors(result: FitResult) -> bool:
    """Return whether a robust covariance is in use, and is invalid in some direction."""
    return has_robust_errors(result) and any(
        submodel.covariance_estimate.unidentified_covariance is not None for submodel in result.submodels
    )


def describe_dependence(result: FitResult) -> list[str]:
    """Return the notes on how inference accounts for repeated swallows."""
    specification, name = result.specification, result.specification.participant_name
    if not (specification.has_random_effects or specification.is_clustered):
        hint = "If a participant has several, add (1 | id) or"
        message = "Swallows are treated as independent."
        return [Diagnostic(message, "independent_swallows", f'{hint} cluster="id".', f"{hint} --cluster id.")]
    if not specification.small_sample:
        message = f"Errors are clustered on {name} (HC0 times G/(G - 1)). " if specification.is_clustered else ""
        message += "Tests have no small-sample correction, and reject too often with few participants."
        if not specification.is_clustered:
            message += " They assume that a condition changes every participant's odds by the same factor."
        return [Diagnostic(message, "no_small_sample_correction")]
    dfs = [np.nan_to_num(submodel.covariance_estimate.df, posinf=math.inf) for submodel in result.submodels]
    df_text = f"{', '.join(f'{df:.0f}'.replace('inf', '∞') for df in dfs)} df{', by stage' if len(dfs) > 1 else ''}"
    if specification.is_clustered:
        notes = [f"Errors are clustered on {name} by the one-step jackknife (CR3), with t tests on {df_text}."]
    else:
        notes = [
            f"Tests use t on G - b = {df_text}, for G participants and b between-participant columns. An effect "
            "between participants has the model's standard error times √(G/(G - b))."
        ]
        if has_robust_errors(result):
            has_slopes = has_slope_strata(result)
            notes.append(
                f"An effect within participants{' that has no random slope' * has_slopes} has a robust error (CR2), "
                f"clustered on {name}, which allows for people who differ in how much they change."
            )
    if any(map(_has_degenerate_parameter, result.submodels)):
        message = "Where every participant gives the same estimate, the robust error is 0, and the model's is used."
        notes.append(Diagnostic(message, "degenerate_robust_errors", column=name))
    notes += _describe_strata(result.submodels[0].covariance_estimate, len(dfs) > 1)
    if not all(dfs):
        message = "With 0 df there is no interval or test: too few participants inform the model."
        notes.append(Diagnostic(message, "too_few_participants", "Use fewer predictors or stages.", severity="warning"))
    return notes


def _has_degenerate_parameter(submodel: SubmodelResult) -> bool:
    estimate, parameters = submodel.covariance_estimate, np.eye(len(submodel.params))[submodel.layout.fixed]
    degenerate = parameters[estimate.find_degenerate_contrasts(parameters)]
    return bool(len(degenerate) and estimate.find_robust_contrasts(degenerate).any())


def _describe_strata(estimate: CovarianceEstimate, has_stages: bool) -> list[str]:
    """Return a note for each random slope, and for each other grouping that has an effect between its groups."""
    notes = []
    for stratum in estimate.strata:
        df_text = f"t on {np.nan_to_num(stratum.df):.0f} df{' in the first stage' * has_stages}"
        if stratum.is_slope:
            notes.append(
                f"An effect with a random slope by {stratum.name} has the model's standard error and {df_text}."
            )
        elif stratum is not estimate.participant_stratum and stratum.classifier.n_between > 1:
            notes.append(
                f"An effect between the G = {stratum.n_groups} levels of {stratum.name} has the model's standard error "
                f"times √(G/(G - b)), and {df_text}."
            )
    if estimate.shared_covariance is not None:
        notes.append(
            "An estimate whose variance is partly from a grouping with few levels, as that of a mean is, can have "
            "fewer df (Satterthwaite's approximation)."
        )
    return notes


def get_joint_test_name(result: FitResult, tests: Sequence[HypothesisTestResult] = ()) -> str:
    """Return the name of the method of `tests` or, without them, of the tests that this model's terms can get."""
    if is_pooled(result):
        return "pooled Wald (D1)"
    name = "penalised likelihood ratio" if result.firth else "likelihood ratio"
    if not result.specification.is_clustered:
        return name
    wald_flags = {test.is_robust_wald for test in tests if not math.isnan(test.p_value)}
    has_wald_test = result.submodels[0].covariance_estimate.has_cluster_covariance
    wald_flags = wald_flags or {has_wald_test, has_wald_test and not has_invalid_robust_errors(result)}
    return " or ".join("robust Wald" if is_wald else f"scaled {name}" for is_wald in sorted(wald_flags, reverse=True))


def describe_joint_tests(result: FitResult, tests: Sequence[HypothesisTestResult]) -> list[str]:
    """Return the notes on the method of joint tests."""
    specification, notes = result.specification, [f"Tests are by {get_joint_test_name(result, tests)}."]
    if is_pooled(result):
        return ["Tests are Wald tests, pooled over the imputations (D1).", *describe_dependence(result)]
    tests = [test for test in tests if not math.isnan(test.p_value)]
    if specification.small_sample and any(test.is_robust_wald for test in tests):
        notes.append(
            "A robust Wald statistic is referred to F(q, G - q) as Hotelling's T² is, for q parameters and G "
            "participants."
        )
    if specification.is_clustered and not all(test.is_robust_wald for test in tests):
        condition = "estimates are separated or too few participants inform them"
        if not result.submodels[0].covariance_estimate.has_cluster_covariance:
            condition = "participants share random effects"
        notes.append(
            f"Where {condition}, the likelihood ratio is divided by its design effect (Rao and Scott's correction)."
        )
    elif not specification.is_clustered and any(math.isfinite(test.df_residual) for test in tests):
        notes.append(
            "A likelihood ratio of q parameters is divided by q and by their mean design effect, which is the ratio of "
            "the corrected variance to the model's and at least 1, and is referred to F(q, G - b). Between "
            "participants, it is first transformed as in the exact F test of a linear model."
        )
    return notes + _describe_wald_fallback(result) + describe_dependence(result)
