"""The table of goodness-of-fit tests."""

import math

from skpas._model.results import FitResult
from skpas.inference.goodness_of_fit import GoodnessOfFitResult, compute_goodness_of_fit
from skpas.summaries.hypothesis_tests import tabulate_tests
from skpas.summaries.method_notes import describe_dependence
from skpas.summaries.participants import describe_participants
from skpas.table import Table

_LABELS = {"deviance": "deviance", "pearson": "Pearson", "lipsitz": "Lipsitz", "hosmer_lemeshow": "Hosmer-Lemeshow"}


def build_goodness_of_fit_table(result: FitResult) -> Table:
    """Tabulate the tests that the expected counts support."""
    result.check_supports_inference("goodness_of_fit()")
    facts = describe_participants(result).facts
    fit = compute_goodness_of_fit(result)
    notes = _describe_tests(fit)
    if fit.residual_df > 0 and all(math.isnan(test.p_value) for test in fit.tests.values()):
        notes.append("No such grouping gives a test here. Try a coarser scheme, or compare with a larger model.")
    if not (name := result.specification.participant_name):
        notes += describe_dependence(result)
    elif not fit.is_saturated and (result.specification.is_clustered or "lipsitz" not in fit.tests):
        notes.append(
            f"Each statistic is divided by its mean design effect, clustered on {name}, if that is above 1 (Rao and "
            "Scott's correction)."
        )
    labels, (data, display) = [_LABELS[kind] for kind in fit.tests], tabulate_tests(list(fit.tests.values()))
    return Table(
        {"test": labels, **data}, title="Goodness of fit", facts=facts, notes=notes, display={"Test": labels, **display}
    )


def _describe_tests(fit: GoodnessOfFitResult) -> list[str]:
    if fit.is_saturated:
        return ["The model has a parameter for every count (it is saturated), so its fit cannot be tested."]
    notes, count = ["A small p-value means that the model does not fit."], fit.group_count
    if "deviance" in fit.tests:
        notes.append(f"Both tests compare observed with expected counts in the {count} patterns of predictors.")
        if math.isnan(fit.tests["deviance"].statistic):
            notes.append("More than a fifth of the expected counts are below 5, which is too sparse for the deviance.")
        return notes
    method = (
        f"Lipsitz's likelihood ratio, with a Bartlett correction, adds up to {count} groups of predicted severity to "
        "the model."
        if "lipsitz" in fit.tests
        else f"Hosmer and Lemeshow's test pools them by predicted severity, into as many groups (3 to {count}) as keep "
        "every expected count at 1 or more."
    )
    return [*notes, f"The patterns of predictors are too sparse for the deviance or Pearson's test. {method}"]
