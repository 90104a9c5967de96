"""Selection of the diagnostics that head a report and the output of ``skpas fit``."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from skpas._data.frames import Frame, quote_name
from skpas._data.identifiers import encode_participants, is_nested, is_participant_name
from skpas._data.participants import detect_participants
from skpas._diagnostics import Diagnostic, to_diagnostic
from skpas._model.results import FitResult
from skpas.exceptions import DataError


def split_reader_notes(frame: Any) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Return the warnings, and the other notes, that `read_table` attached to `frame`."""
    notes = getattr(frame, "attrs", {}).get("notes")
    diagnostics = list(map(to_diagnostic, notes)) if isinstance(notes, list) else []
    return [d for d in diagnostics if d.severity != "info"], [d for d in diagnostics if d.severity == "info"]


def filter_unreported_warnings(diagnostics: Iterable[Diagnostic], notes: Iterable[str]) -> list[Diagnostic]:
    """Return the unique `diagnostics` that are not among `notes`. Records that differ only in their hint are equal."""
    reported = {to_diagnostic(note).message for note in notes}
    return [diagnostic for diagnostic in dict.fromkeys(diagnostics) if diagnostic.message not in reported]


def find_unmodeled_repeats(result: FitResult, data: Any) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the model groups the rows by one column, and another identifies their participants."""
    frame, specification = Frame(data), result.specification
    groupings = [specification.cluster_columns, *(term.grouping_columns for term in specification.random_terms)]
    groupings = [names for names in groupings if names and all(name in frame for name in names)]
    if not groupings or specification.is_cluster_detected:
        return
    used_columns = (*chain(*groupings), result.response_encoder.name, *result.encoder.variables)
    try:
        participants = detect_participants(frame, used_columns)
    except DataError:  # Several columns tie, so none is evidence against the model's grouping.
        return
    if participants is None:
        return
    name, codes = participants.name, participants.codes
    for group_codes, _ in (encode_participants(frame, names) for names in groupings):
        if is_nested(codes, group_codes) or (is_nested(group_codes, codes) and not is_participant_name(name)):
            return
    message = (
        f"Column {name!r} looks like a participant identifier, with {len(codes):,} rows from {codes.max() + 1:,} "
        "participants, but the model ignores these repeats, so its intervals and p-values may be far too confident."
    )
    hint = f"Group by that column instead, as in (1 | {quote_name(name)})."
    yield Diagnostic(message, "unmodeled_repeats", hint, severity="warning", column=name)
