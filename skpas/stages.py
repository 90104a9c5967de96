"""Trees of scores: the nested splits of a sequential model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from skpas.exceptions import SchemeError
from skpas.scale import SCORES, PartialScheme, Scheme, format_score_ranges, parse_score_ranges


class Stage(NamedTuple):
    """One split of some scores, the less severe side first."""

    low: tuple[int, ...]
    high: tuple[int, ...]

    @property
    def labels(self) -> tuple[str, str]:
        return format_score_ranges(self.low), format_score_ranges(self.high)

    def find_side(self, score: int) -> int:
        """Return 0 or 1, or -1 for a score that does not reach this stage."""
        return 0 if score in self.low else 1 if score in self.high else -1


def parse_stages(stages: Sequence[str]) -> tuple[tuple[Stage, ...], Scheme]:
    """Return the stages, and the scheme whose categories are the leaves of their tree."""
    if not (isinstance(stages, list | tuple) and stages and all(isinstance(text, str) for text in stages)):
        raise _make_stages_error(f'stages must be a list of splits, such as ("1|2-8", "2-5|6-8"), not {stages!r}.')
    return _parse_stage_tree(tuple(stages))


@lru_cache(maxsize=64)
def _parse_stage_tree(texts: tuple[str, ...]) -> tuple[tuple[Stage, ...], Scheme]:
    stages = tuple(map(_parse_stage, texts))
    leaves = list(stages[0])
    for text, stage in zip(texts[1:], stages[1:], strict=True):
        if (parent := tuple(sorted(stage.low + stage.high))) not in leaves:
            sides = " or ".join(map(format_score_ranges, leaves))
            raise _make_stages_error(f"The stage {text!r} must split one side of an earlier stage: {sides}.")
        index = leaves.index(parent)
        leaves[index : index + 1] = stage
    return stages, PartialScheme({format_score_ranges(leaf): leaf for leaf in leaves})


def _parse_stage(text: str) -> Stage:
    sides = [tuple(sorted(parse_score_ranges(side) or ())) for side in text.split("|")]
    scores = [score for side in sides for score in side]
    if len(sides) != 2 or not all(sides) or len(set(scores)) < len(scores) or not set(scores) <= set(SCORES):
        raise _make_stages_error(f'Invalid stage {text!r}. Write two disjoint sets of PAS scores, as in "2-5|6-8".')
    if sides[0] > sides[1]:
        raise _make_stages_error(f"The stage {text!r} has its less severe side second. Swap the sides.")
    return Stage(*sides)


def _make_stages_error(message: str) -> SchemeError:
    return SchemeError(message, "invalid_stages", parameter="stages")
