"""The participant codes and the header line that all descriptive statistics share."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from skpas._data.encoding import EncodedColumn
from skpas._data.frames import Frame
from skpas._data.identifiers import count_varying_groups, encode_participants, is_arm_column
from skpas._data.participants import Participants

ParticipantLike = str | Sequence[str] | Literal[False] | None
"""None detects the participant column, False declares independent rows, and names select a column or a combination."""

ROW_PARTICIPANTS_NOTE = "Each row of the data is counted as one participant."


def get_code_columns(participants: Participants | None) -> dict[str, np.ndarray]:
    """Return the participants' entry for `find_complete_rows`, if there are any."""
    return {} if participants is None else {participants.name: participants.codes}


def encode_named_participants(frame: Frame, participants: Participants) -> np.ndarray:
    """Return codes that are `MISSING` in rows without an identifier, which detection merges into one cluster."""
    return encode_participants(frame, participants.columns)[0] if participants.n_missing else participants.codes


def take_rows(values: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return the values at `row_indices`, which must ascend. If those are all rows, there is no copy."""
    return values if len(row_indices) == len(values) else values.take(row_indices)


def select_participant_rows(participants: Participants | None, rows: np.ndarray) -> Participants | None:
    """Return the participants of the selected rows, with consecutive codes."""
    if participants is None:
        return None
    if len(codes := participants.codes[rows]) == len(participants.codes):
        return participants
    return participants._replace(codes=((np.bincount(codes) > 0).cumsum() - 1)[codes])


def get_participant_count(participants: Participants) -> int:
    """Return the number of participants, whose codes must be consecutive."""
    return int(participants.codes.max()) + 1


def describe_shared_identifiers(columns: Sequence[str], codes: np.ndarray, factor: EncodedColumn) -> str:
    """Return a message if `factor` looks like an arm and varies within the participants `codes`; otherwise ``""``."""
    if not is_arm_column(factor.name, tuple(factor.unique_values)):
        return ""
    if not (count := count_varying_groups(codes, factor.codes)):
        return ""
    return (
        f"{count:,} of the values of {':'.join(columns)} {'occurs' if count == 1 else 'occur'} in several levels of "
        f"{factor.name}. If those are different people, pass participant={[factor.name, *columns]!r}."
    )


def build_participant_facts(participants: Participants | None) -> list[tuple[str, str]]:
    """Return the header line that counts the participants and names their column."""
    if participants is None:
        return []
    return [("Participants", f"{get_participant_count(participants):,} ({participants.name})")]
