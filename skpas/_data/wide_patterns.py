"""Patterns for the score columns of a wide table, such as ``PAS_{consistency}_{time}``: matching and proposal."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from skpas._utils.text import format_list
from skpas.exceptions import DataError

SCORE_COLUMN = "pas"
"""The name of the score column of a reshaped table."""

_MAX_NAME_LENGTH = 200
_FIELD = re.compile(r"\{([^{}:]*)(?::([^{}]*))?\}")
_TOKEN = re.compile(r"(\d+(?:\.\d+)?|PAS(?=[a-z])|(?i:pas)(?=[A-Z\W\d_]|$)|[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![^\W\d_A-Z]))")
_FIELD_VOCABULARIES = {
    "consistency": re.compile(
        r".*(?:thin|thick|liquid|nectar|honey|pudding|pur[eé]e|paste|solid|cracker|cookie|water|yogh?urt|iddsi).*"
    ),
    "time": re.compile(r"pre|post|before|after|baseline|bl|fu|follow.?up|discharge|(?:t|v|visit|week|wk|month|day)\d+"),
    "rater": re.compile(r"(?:r|rater)\d+"),
    "volume": re.compile(r"[\d.]+(?:ml|cc)"),
    "trial": re.compile(r"(?:trial|swallow|s)?\d+"),
}
_AGGREGATE_WORDS = frozenset({"max", "min", "worst", "best", "mean", "median", "mode", "total", "sum", "avg", "change"})


class WidePattern:
    """A parsed pattern: literal text, and fields written ``{name}`` or ``{name:value|value}``.

    Examples
    --------
    >>> WidePattern("PAS_{consistency}{time:pre|post}").match_columns(["age", "pas_thinPre"])
    {1: ('thin', 'Pre')}
    """

    def __init__(self, text: str) -> None:
        parts = _FIELD.split(text.strip()) if isinstance(text, str) else [""]
        self.text, self.fields = text, [name.strip() for name in parts[1::3]]
        self._literals = [literal.casefold() for literal in parts[::3]]
        self._choices = [values and {value.strip().casefold() for value in values.split("|")} for values in parts[2::3]]
        has_distinct_fields = len({"", SCORE_COLUMN, *map(str.casefold, self.fields)}) == len(self.fields) + 2
        if not (self.fields and has_distinct_fields) or re.search("[{}]", "".join(self._literals)):
            message = (
                f"The pattern {text!r} is invalid. It needs at least one field in braces, each with its own name other "
                f'than "{SCORE_COLUMN}", as in "PAS_{{consistency}}_{{time}}".'
            )
            raise DataError(message, "invalid_pattern", pattern=text)

    def split_name(self, name: str) -> list[tuple[str, ...]]:
        """Return the field values of `name` for at most two of the ways in which it matches."""
        name = name.strip()

        @cache
        def split_suffix(field_index: int, start: int) -> list[tuple[str, ...]]:
            literal = self._literals[field_index]
            if name[start : start + len(literal)].casefold() != literal:
                return []
            start += len(literal)
            if field_index == len(self.fields):
                return [()] if start == len(name) else []
            choices, next_literal = self._choices[field_index], self._literals[field_index + 1]
            is_last = field_index + 1 == len(self.fields)
            ends = [len(name) - len(next_literal)] if is_last else range(start + 1, len(name) + 1)
            return [
                (value, *other_values)
                for end in ends
                if end > start and name[end : end + len(next_literal)].casefold() == next_literal
                if (value := name[start:end].strip()) and (not choices or value.casefold() in choices)
                for other_values in split_suffix(field_index + 1, end)
            ][:2]

        return split_suffix(0, 0) if len(name) <= _MAX_NAME_LENGTH else []

    def match_columns(self, names: Iterable[str]) -> dict[int, tuple[str, ...]]:
        """Return the field values of each matching name, by its index. Raise if a match is ambiguous or repeated."""
        matches = {}
        key_to_name: dict[tuple[str, ...], str] = {}
        for index, name in enumerate(names):
            if not (splits := self.split_name(name)):
                continue
            if len(splits) > 1:
                field, *values = next(entry for entry in zip(self.fields, *splits, strict=True) if entry[1] != entry[2])
                message = (
                    f"The pattern {self.text!r} splits column {name!r} in two ways: {field} is {values[0]!r} or "
                    f"{values[1]!r}. List the values of a field, as in {{time:pre|post}}."
                )
                raise DataError(message, "ambiguous_pattern", column=name)
            if (key := tuple(map(str.casefold, splits[0]))) in key_to_name:
                message = f"Columns {key_to_name[key]!r} and {name!r} have the same {format_list(self.fields)}."
                raise DataError(message, "duplicate_column", "Rename or delete one.", column=name)
            matches[index], key_to_name[key] = splits[0], name
        self._check_aggregates(key_to_name)
        return matches

    def _check_aggregates(self, key_to_name: dict[tuple[str, ...], str]) -> None:
        """Raise if an open field matches a column such as ``PAS_max``, which would count as one more swallow."""
        for index, field in enumerate(self.fields):
            values = dict.fromkeys(key[index] for key in key_to_name if key[index] not in _AGGREGATE_WORDS)
            names = [name for key, name in key_to_name.items() if key[index] not in values]
            if names and values and not self._choices[index]:
                message = (
                    f"The pattern {self.text!r} matches column {names[0]!r}, which may summarise other scores. List "
                    f"the values of {field} that are swallows, as in {{{field}:{'|'.join(values)}}}."
                )
                raise DataError(message, "ambiguous_pattern", column=names[0])

    def make_unmatched_error(self, names: Sequence[str]) -> DataError:
        """Return the error for a header in which no name matches."""
        proposal = propose_wide_pattern(names)
        hint = "Write a score column's name, with each part that varies replaced by a field in braces."
        hint = f'The pattern "{proposal}" matches.' if proposal else hint
        return DataError(f"The pattern {self.text!r} matches no column.", "unmatched_pattern", hint, proposal=proposal)


def format_wide_hints(pattern: str) -> tuple[str, str]:
    """Return the `hint` and `cli_hint` that propose `pattern`."""
    start = "The scores seem to be in several columns. To get one row for each score, in a column named pas,"
    hint = f'{start} use reshape_scores(frame, "{pattern}") or read_table(path, wide="{pattern}").'
    return hint, f'{start} add --wide "{pattern}".'


def propose_wide_pattern(names: Sequence[str], response: str = SCORE_COLUMN) -> str | None:
    """Return a pattern that matches two or more score columns and no other column, or None.

    Score columns are those whose names contain `response`, or else "PAS", or else a consistency, or else only a time
    and a trial. Aggregates such as ``PAS_max`` are excluded.

    Examples
    --------
    >>> propose_wide_pattern(["id", "PAS_thin_pre_1", "PAS_thin_post_2", "PAS_puree_pre_1"])
    'PAS_{consistency}_{time}_{trial}'
    >>> propose_wide_pattern(["id", "pas1", "pas2", "pas_max"])
    'pas{trial:1|2}'
    """
    names = [str(name).strip() for name in names]
    # Even indices are separators, and odd indices are tokens.
    parts = {
        name: _TOKEN.split(name) for name in names if len(name) <= _MAX_NAME_LENGTH and not set(name) & set('{}|"')
    }
    tokens = {name: {token.casefold() for token in name_parts[1::2]} for name, name_parts in parts.items()}
    selectors: list[Callable[[set[str]], bool]] = [
        lambda words: response.casefold() in words,
        lambda words: SCORE_COLUMN in words,
        lambda words: any(map(_FIELD_VOCABULARIES["consistency"].fullmatch, words)),
        lambda words: (
            all(any(field.fullmatch(word) for field in _FIELD_VOCABULARIES.values()) for word in words)
            and any(map(_FIELD_VOCABULARIES["time"].fullmatch, words))
        ),
    ]
    for is_selected in selectors:
        candidates = [
            name
            for name in parts
            if len(parts[name]) > 3 and is_selected(tokens[name]) and not tokens[name] & _AGGREGATE_WORDS
        ]
        if len(candidates) < 2:
            continue
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in candidates:
            groups[tuple(parts[name][::2])].append(name)
        layouts = [
            *(_align_parts(candidates, separator) for separator in "_.- "),
            {name: parts[name] for name in max(groups.values(), key=len)},
        ]
        patterns = [
            (len(layout), text)
            for layout in layouts
            for lists_values in (False, True)
            if len(layout) > 1 and _matches_exactly(text := _format_pattern(layout, lists_values, names), names, layout)
        ]
        if patterns:
            return max(
                patterns,
                key=lambda entry: (
                    entry[0],
                    entry[1].count("{"),
                    SCORE_COLUMN in _FIELD.sub("", entry[1]).casefold(),
                    -len(entry[1]),
                ),
            )[1]
    return None


def _align_parts(names: list[str], separator: str) -> dict[str, list[str]]:
    """Split the names at `separator` into the most common number of tokens, joining any excess in one token."""
    tokens = {name: name.split(separator) for name in names if separator in name}
    if not tokens:
        return {}
    lengths = sorted(map(len, tokens.values()))
    length = max(lengths, key=lengths.count)
    example = next(values for values in tokens.values() if len(values) == length)
    is_consistency = [bool(_FIELD_VOCABULARIES["consistency"].fullmatch(token.casefold())) for token in example]
    start, layout = is_consistency.index(True) if any(is_consistency) else length - 1, {}
    for name, values in tokens.items():
        if len(values) == length or (len(values) > length and any(is_consistency)):
            end = start + 1 + len(values) - length
            values[start:end] = [separator.join(values[start:end])]
            layout[name] = ["", *(part for value in values for part in (value, separator))][:-1] + [""]
    return layout


def _format_pattern(layout: dict[str, list[str]], lists_values: bool, names: list[str]) -> str:
    """Return the pattern in which each part that varies between names is a field, named unlike any of `names`."""
    text, used_names = "", set(map(str.casefold, names))
    for column in zip(*layout.values(), strict=True):
        values = list(dict.fromkeys(value.casefold() for value in column))
        if len(values) == 1:
            text += column[0]
            continue
        options = [name for name, words in _FIELD_VOCABULARIES.items() if any(map(words.fullmatch, values))]
        options += [f"factor{number}" for number in range(1, len(used_names) + 2)]
        used_names.add(field := next(name for name in options if name not in used_names))
        text += f"{{{field}:{'|'.join(values)}}}" if lists_values else f"{{{field}}}"
    return text


def _matches_exactly(text: str, names: list[str], layout: dict[str, list[str]]) -> bool:
    try:
        return {names[index] for index in WidePattern(text).match_columns(names)} == layout.keys()
    except DataError:
        return False
