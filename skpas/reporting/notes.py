"""Relocation of table notes to a report's appendix, so that each is displayed once."""

from collections import defaultdict
from collections.abc import Collection
from copy import copy
from itertools import count, groupby

from skpas._diagnostics import Diagnostic, to_diagnostic
from skpas._utils.text import format_list
from skpas.reporting.document import Block, Content, Section
from skpas.table import Table

_CONTRAST_HINT_CODES = ("averaged_interaction", "nonreference_coding", "ratio_of_odds_ratios")
"""The notes whose hints recommend contrasts, which a report already has."""


def move_notes_to_appendix(content: Content, section_titles: Collection[str], appendix_title: str) -> Content:
    """Append a section with the notes that several tables share, and those of the tables in `section_titles`.

    A note that is also an alert or part of a paragraph is dropped, and so is a fact that an earlier table states.
    """
    paragraphs = [block for _, blocks in content.sections for block in blocks if isinstance(block, str)]
    displayed_text = "\n".join([*content.alerts, *paragraphs])
    note_to_numbers: dict[str, list[int]] = defaultdict(list)
    table_numbers, moved_notes, seen_facts = count(1), set(), set()
    for title, blocks in content.sections:
        for table in (block for block in blocks if isinstance(block, Table)):
            number = next(table_numbers)
            for note in dict.fromkeys(table.notes):
                if to_diagnostic(note).message not in displayed_text:
                    note_to_numbers[note].append(number)
                    if title in section_titles or len(note_to_numbers[note]) > 1:
                        moved_notes.add(note)

    def remove_repeats(block: Block) -> Block:
        if isinstance(block, Table):
            block = copy(block)
            block.notes = [note for note in block.notes if note in note_to_numbers and note not in moved_notes]
            block.facts = [fact for fact in block.facts if fact not in seen_facts]
            seen_facts.update(block.facts)
        return block

    sections = [Section(title, list(map(remove_repeats, blocks))) for title, blocks in content.sections]
    notes: list[Block] = [
        _label_note(to_diagnostic(note), numbers) for note, numbers in note_to_numbers.items() if note in moved_notes
    ]
    return content._replace(sections=[*sections, Section(appendix_title, notes)])


def _label_note(note: Diagnostic, table_numbers: list[int]) -> Diagnostic:
    if note.code in _CONTRAST_HINT_CODES:
        note = note.with_changes(hint="", cli_hint=None)
    return note.with_changes(message=f"{_format_table_numbers(table_numbers)}: {note.message}")


def _format_table_numbers(numbers: list[int]) -> str:
    """Return a label such as ``"Tables 3, 5 to 8 and 10"``."""
    ranges: list[object] = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        ranges += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return f"Table{'s' * (len(numbers) > 1)} {format_list(ranges, max_items=len(ranges))}"
