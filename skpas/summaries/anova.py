"""The table of type II tests of a model's terms."""

import math

from skpas._model.results import FitResult
from skpas.inference.anova import compute_term_tests
from skpas.summaries.hypothesis_tests import tabulate_tests
from skpas.summaries.method_notes import describe_joint_tests
from skpas.summaries.participants import describe_participants
from skpas.table import Table


def build_anova_table(result: FitResult) -> Table:
    """Tabulate the test of each term. ``metadata["tests"]`` holds the `HypothesisTestResult` of each row."""
    participants = describe_participants(result)
    encoder, term_tests = result.encoder, compute_term_tests(result)
    tests = list(term_tests.values())
    data, display = tabulate_tests(tests)
    notes = ["Each term is tested after all others, except the interactions that contain it (type II)."]
    if any(map(math.isnan, data["p_value"])):
        notes.append("A term has no test if it is aliased, or if too few participants inform it.")
    return Table(
        {"term": list(map(encoder.get_term_name, term_tests)), **data},
        title="Tests of terms",
        facts=participants.facts,
        notes=[*notes, *describe_joint_tests(result, tests), *participants.notes, *result.diagnostics],
        display={"Term": [encoder.get_term_label(index).replace(":", " × ") for index in term_tests], **display},
        metadata={"tests": tests},
    )
