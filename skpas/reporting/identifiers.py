"""The check that keeps participants' identifiers out of a report and the output of ``skpas fit``."""

from skpas._data.frames import Frame, quote_name
from skpas._data.identifiers import NameRank, encode_participants, rank_name
from skpas._data.participants import find_identifier_columns
from skpas._model.results import FitResult
from skpas.exceptions import DataError

_MIN_IDENTIFIER_LEVELS = 10


def check_no_identifier_predictor(result: FitResult, frame: Frame, input_frame: Frame) -> None:
    """Raise if a predictor in `frame` is an identifier, or is the one-hot encoding of one in `input_frame`."""
    predictors = list(result.encoder.variables)
    names = [name for name in predictors if name == result.specification.participant_name]
    names += [name for name in find_identifier_columns(frame, predictors) if not _is_small_factor(result, frame, name)]
    encoded_names = [name for name in input_frame.names if any(f"{name}_" in other for other in predictors)]
    for name in find_identifier_columns(input_frame, [name for name in encoded_names if name not in frame]):
        suffixes = tuple(f"{name}_{label}" for label in encode_participants(input_frame, name)[1])
        names += [name] * any(predictor.endswith(suffixes) for predictor in predictors)
    if names:
        message = (
            f"The predictor {names[0]!r} looks like a participant identifier, and the output would show its values."
        )
        hint = f"Remove it, or model it as (1 | {quote_name(names[0])})."
        raise DataError(message, "identifier_predictor", hint, column=names[0])


def _is_small_factor(result: FitResult, frame: Frame, name: str) -> bool:
    """Return whether the column has few levels that some participants share, and no name of an identifier."""
    columns = result.specification.unit_columns
    participant_count = encode_participants(frame, columns)[0].max() + 1 if columns else 0
    level_count = encode_participants(frame, name)[0].max() + 1
    return rank_name(name) > NameRank.PERSONAL_NAME and level_count < min(_MIN_IDENTIFIER_LEVELS, participant_count)
