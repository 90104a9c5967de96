"""Completion of the rows of a REDCap export, in which each form of a record has a row of its own."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from skpas._utils.text import format_list
from skpas.io.cells import Cell, Rows, make_comparison_key
from skpas.io.read_log import ReadLog

_REDCAP_COLUMNS = {
    "event": ("redcap_event_name", "event name"),
    "instrument": ("redcap_repeat_instrument", "repeat instrument"),
    "instance": ("redcap_repeat_instance", "repeat instance"),
}
_REDCAP_ARM = re.compile(r"_arm_\d+$| \(arm \d+.*")


def find_redcap_columns(header: Sequence[Cell]) -> dict[str, int]:
    """Return the index of the event, instrument and instance columns; none unless `header` is that of an export."""
    keys = list(map(make_comparison_key, header))
    indices = {role: keys.index(key) for role, options in _REDCAP_COLUMNS.items() for key in options if key in keys}
    return indices if "instance" in indices or "redcap_event_name" in keys else {}


def fill_redcap_rows(
    rows: Rows, names: dict[int, str], redcap_indices: dict[str, int], score_indices: Collection[int], log: ReadLog
) -> list[int]:
    """Fill the unused columns of each form that has scores from the record's own rows, and return the other rows.

    A form is an instrument at an event. A value comes from the same event or, if only one event has that column (as
    enrolment has the demographics), from that event. The record's identifier is the first column of an export.
    """

    def get_field(row: list[Cell], role: str) -> str:
        return make_comparison_key(row[redcap_indices[role]]) if role in redcap_indices else ""

    record_index = min(names)
    forms: dict[tuple[str, str, bool], Rows] = defaultdict(dict)
    own_rows: dict[str, dict[Cell, list[Cell]]] = defaultdict(dict)
    for number, row in rows.items():
        event, is_repeat = _REDCAP_ARM.sub("", get_field(row, "event")), get_field(row, "instance") not in ("", "na")
        forms[event, get_field(row, "instrument"), is_repeat][number] = row
        if not is_repeat:
            own_rows[event][row[record_index]] = row
    scored_forms = [
        key for key, form in forms.items() if any(row[index] != "" for row in form.values() for index in score_indices)
    ]
    scored_forms = scored_forms or [key for key in forms if key[2]] or list(forms)
    source_events = {
        index: [event for event, records in own_rows.items() if any(row[index] != "" for row in records.values())]
        for index in names.keys() - redcap_indices.values()
    }
    filled_indices = set()
    for key in scored_forms:
        for index, events in source_events.items():
            if (key[0] in events or len(events) == 1) and all(row[index] == "" for row in forms[key].values()):
                filled_indices.add(index)
                records = own_rows[key[0] if key[0] in events else events[0]]
                for row in forms[key].values():
                    row[index] = records.get(row[record_index], row)[index]
    if filled_indices:
        filled_names = format_list(repr(names[index]) for index in sorted(filled_indices))
        log.add_note(f"REDCap export: {filled_names} came from each record's own row.", "redcap_filled")
    return sorted(number for key, form in forms.items() if key not in scored_forms for number in form)
