"""The random-effect terms and the offsets of a formula, in lme4's syntax."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from skpas._data.frames import quote_name
from skpas._design.formulaic_compat import Token
from skpas.exceptions import FormulaError

MAX_RANDOM_TERMS = 8


class RandomEffectTerm(NamedTuple):
    """A term ``(effects | grouping)``: a normal vector of effects for each combination of `grouping_columns`.

    `effects` is the formula on the left of the bar, and `is_correlated` is False for a diagonal covariance.
    """

    grouping_columns: tuple[str, ...]
    effects: str = "1"
    is_correlated: bool = True

    @property
    def grouping_name(self) -> str:
        return ":".join(self.grouping_columns)

    @property
    def is_intercept(self) -> bool:
        return self.effects == "1"

    @property
    def text(self) -> str:
        """The term as a formula spells it."""
        bar = "|" if self.is_correlated else "||"
        return f"({self.effects} {bar} {':'.join(map(quote_name, self.grouping_columns))})"


class RightHandSide(NamedTuple):
    """The parts of the right of a formula. `effect_tokens` are those on the left of the bars."""

    fixed_tokens: list[Token]
    random_terms: tuple[RandomEffectTerm, ...]
    effect_tokens: list[Token]
    offset_tokens: list[Token]


def split_right_hand_side(tokens: list[Token]) -> RightHandSide:
    """Separate the random-effect terms and offsets from the fixed effects. ``(1 | a/b)`` gives two terms."""
    fixed_tokens: list[Token] = []
    effect_tokens: list[Token] = []
    offset_tokens: list[Token] = []
    terms: list[RandomEffectTerm] = []
    for sign, summand in _iterate_summands(tokens):
        is_added = not sign or sign[0].source_text == "+"
        if any(token.source_text == "|" for token in summand):
            effects, new_terms = _parse_random_term(summand, is_added)
            effect_tokens += effects
            terms += new_terms
        elif len(summand) == 1 and is_added and _is_offset(summand[0]):
            offset_tokens += summand
        else:
            fixed_tokens += sign + summand
    if nested_offsets := [token.text for token in fixed_tokens + effect_tokens if _is_offset(token)]:
        message = f"{nested_offsets[0]} has no coefficient, so it can only be added, as in pas ~ group + offset(x)."
        raise FormulaError(message, "invalid_formula", parameter="formula")
    if len(terms) > MAX_RANDOM_TERMS:
        message = f"The formula has {len(terms)} random terms, and the limit is {MAX_RANDOM_TERMS}."
        raise FormulaError(message, "size_limit", "Remove the least important ones.", parameter="formula")
    if fixed_tokens and fixed_tokens[0].source_text == "+" and fixed_tokens[0] is not tokens[0]:
        del fixed_tokens[0]
    return RightHandSide(fixed_tokens, tuple(terms), effect_tokens, list(dict.fromkeys(offset_tokens)))


def _is_offset(token: Token) -> bool:
    return token.kind == "PYTHON" and token.text.startswith("offset(")


def _compute_depths(tokens: list[Token]) -> list[int]:
    """Return the number of open parentheses after each token."""
    return list(accumulate((token.source_text == "(") - (token.source_text == ")") for token in tokens))


def _iterate_summands(tokens: list[Token]) -> Iterator[tuple[list[Token], list[Token]]]:
    """Yield the sign token, if any, and the other tokens of each part between top-level ``+`` and ``-``."""
    depths = _compute_depths(tokens)
    starts = [index for index, token in enumerate(tokens) if token.source_text in ("+", "-") and not depths[index]]
    for start, stop in zip([-1, *starts], [*starts, len(tokens)], strict=True):
        yield tokens[start : start + 1] if start >= 0 else [], tokens[start + 1 : stop]


def _parse_random_term(tokens: list[Token], is_added: bool) -> tuple[list[Token], list[RandomEffectTerm]]:
    texts, depths = [token.source_text for token in tokens], _compute_depths(tokens)
    bar_index, n_bars = texts.index("|"), texts.count("|")
    effects, grouping = tokens[1:bar_index], tokens[bar_index + n_bars : -1]
    is_enclosed = texts[0] == "(" and depths[-1] == 0 and 0 not in depths[:-1] and depths[bar_index] == 1
    is_grouping = all(t.kind == "NAME" for t in grouping[::2]) and all(t.text in (":", "/") for t in grouping[1::2])
    has_effects = bool(effects) and "." not in texts
    if not (is_added and is_enclosed and has_effects and n_bars <= 2 and len(grouping) % 2 and is_grouping):
        raise FormulaError(
            f"Cannot parse the random term {_join_tokens(tokens)}. Add it in parentheses, as in + (1 | id), "
            "+ (1 + time | id), + (time || id) or + (1 | site/id), with a name that has spaces in `backticks`.",
            "invalid_random_term",
            parameter="formula",
        )
    stops = [index for index, token in enumerate(grouping) if token.source_text == "/"] + [len(grouping)]
    groupings = [tuple(dict.fromkeys(token.text for token in grouping[:stop:2])) for stop in stops]
    effects_text = _join_tokens(effects)
    return effects, [RandomEffectTerm(names, effects_text, n_bars == 1 or effects_text == "1") for names in groupings]


def _join_tokens(tokens: list[Token]) -> str:
    return " ".join(quote_name(token.text) if token.kind == "NAME" else token.source_text for token in tokens)
