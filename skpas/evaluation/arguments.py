"""Parsing of the `random_state` and `schemes` arguments, and the random generators derived from a seed."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skpas._utils.validation import check_parameter
from skpas.scale import Scheme, to_scheme


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def resolve_seed(random_state: Any) -> int:
    """Return the integer from which every generator is derived. A table prints it, so that a run can be repeated."""
    if is_integer(random_state) and random_state >= 0:
        return int(random_state)
    is_valid = random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState)
    check_parameter("random_state", random_state, is_valid, "None, a non-negative integer or a NumPy generator")
    return int.from_bytes((random_state or np.random.default_rng()).bytes(4), "little")


def spawn_generator(seed: int, *spawn_key: int) -> np.random.Generator:
    """Return the generator of one task. It depends on `seed` and `spawn_key` only, not on the worker or task order."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


def parse_schemes(schemes: Any) -> dict[str, Scheme]:
    """Parse one scheme or a collection of schemes into a mapping from name to scheme."""
    if isinstance(schemes, Mapping) and all(isinstance(value, Scheme) for value in schemes.values()):
        schemes = list(schemes.values())
    is_single = isinstance(schemes, str | Mapping | Scheme) or not isinstance(schemes, Iterable)
    items = [schemes] if is_single else list(schemes)
    check_parameter("schemes", schemes, bool(items), 'one or more schemes, such as ["depth", "aspiration"]')
    if all(isinstance(item, list | tuple | range) and all(map(is_integer, item)) for item in items):
        items = [items]  # The items are the score groups of a single scheme.
    return {(item if isinstance(item, str) else to_scheme(item).name): to_scheme(item) for item in items}
