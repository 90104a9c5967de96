"""What a model's tables say about participants: the column, identifiers that arms share, and missing levels."""

from typing import NamedTuple

from skpas._data.frames import quote_name
from skpas._data.identifiers import is_arm_column
from skpas._design.encoded_data import EncodedData
from skpas._diagnostics import Diagnostic, select_diagnostics
from skpas._model.results import FitResult
from skpas.exceptions import DataError
from skpas.inference.participant_patterns import LevelPattern, count_level_patterns


class ParticipantDescription(NamedTuple):
    """The facts for a table's header, and its notes."""

    facts: list[tuple[str, str]]
    notes: list[str]


def describe_participants(result: FitResult) -> ParticipantDescription:
    """Describe the participants that inference allows for.

    Raises
    ------
    DataError
        If the participant column is ambiguous and the model has tests.
    """
    specification = result.specification
    if not specification.supports_inference:
        return ParticipantDescription([], [])
    if error := result.participant_error:
        raise DataError(error)
    if not (name := specification.participant_name):
        return ParticipantDescription([], [])
    n_participants = count_identified_participants(result)
    description = ParticipantDescription([("Participants", f"{n_participants:,} ({name})")], [])
    patterns = count_level_patterns(_select_identified_rows(result)) if result.has_training_data else []
    if arms := [pattern for pattern in patterns if _is_arm(result, pattern.name)]:
        description.facts.append(("Shared identifiers", _describe_shared_identifiers(result, arms[0], n_participants)))
    if not specification.has_random_effects and (incomplete := [item for item in patterns if item.n_incomplete]):
        description.notes.append(_describe_missing_levels(result, incomplete, n_participants))
    return description


def count_identified_participants(result: FitResult) -> int:
    """Return the number of clusters, without the one that the rows with no identifier form."""
    return result.submodels[0].covariance_estimate.n_participants - _has_unidentified_cluster(result)


def _has_unidentified_cluster(result: FitResult) -> bool:
    return bool(select_diagnostics(result.diagnostics, "missing_participants"))


def _select_identified_rows(result: FitResult) -> EncodedData:
    data = result.submodels[0].training_data
    assert data.cluster_codes is not None
    return (
        data.select_rows(data.cluster_codes < data.cluster_codes.max()) if _has_unidentified_cluster(result) else data
    )


def _is_arm(result: FitResult, name: str) -> bool:
    return is_arm_column(name, result.encoder.variables[name].levels)


def _format_random_term(result: FitResult, *outer_columns: str) -> str:
    return f"(1 | {':'.join(map(quote_name, (*outer_columns, *result.specification.unit_columns)))})"


def _describe_shared_identifiers(result: FitResult, pattern: LevelPattern, n_participants: int) -> str:
    name, count = result.specification.participant_name, pattern.n_with_several_levels
    subject = f"Each {name} occurs" if count == n_participants else f"{count:,} of the values of {name} occur"
    levels = "both levels" if len(result.submodels[0].reference_values[pattern.name].levels or ()) == 2 else ""
    return (
        f"{subject} in {levels or 'several levels'} of {pattern.name}. If those are different people, use "
        f"{_format_random_term(result, pattern.name)}."
    )


def _describe_missing_levels(result: FitResult, patterns: list[LevelPattern], n_participants: int) -> Diagnostic:
    counts = ", and ".join(f"{pattern.n_incomplete:,} lack a level of {pattern.name}" for pattern in patterns)
    message = (
        f"Of {n_participants:,} participants, {counts}. If that depends on their other scores, as when the worst drop "
        "out, a model without a random intercept is biased."
    )
    hint, columns = f"Add {_format_random_term(result)} to the formula.", tuple(pattern.name for pattern in patterns)
    return Diagnostic(message, "missing_within_levels", hint, severity="warning", columns=columns)
