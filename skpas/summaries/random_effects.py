"""The table of participants' random effects."""

import numpy as np

from skpas._data.frames import Frame
from skpas._model.results import FitResult
from skpas._utils.column_names import ESTIMATE_COLUMNS
from skpas._utils.validation import check_confidence_level
from skpas.inference.estimates import compute_critical_values
from skpas.inference.history import encode_history
from skpas.inference.random_effects import compute_posterior_moments
from skpas.summaries.columns import prefix_conflicting_columns
from skpas.summaries.method_notes import format_confidence_level
from skpas.table import Table, format_interval


def build_random_effects_table(result: FitResult, frame: Frame, level: float) -> Table:
    """Tabulate the posterior center and SD of each random effect of each participant in `frame`.

    The column ``term`` is present only if a participant has a random slope.
    """
    level, history = check_confidence_level(level), encode_history(result, frame, "random_effects()")
    logit_names, effect_names, blocks, group_labels = [], [], [], history.participant_labels
    for index, submodel in enumerate(result.submodels):
        names, means, sds = compute_posterior_moments(result, history, index)
        stage_logits = ["all"] if submodel.specification.is_ordinal else submodel.logit_names
        logit_names += stage_logits * (len(names) // len(stage_logits))
        effect_names += names
        blocks.append(np.broadcast_arrays(means, sds, history.count_observations(index)))
    means, sds, counts = (np.concatenate(arrays).T.ravel() for arrays in zip(*blocks, strict=True))
    has_slopes = not all(history.terms[index].is_intercept for index in history.participant_terms)
    effects = {"term": effect_names * len(group_labels)} if has_slopes else {}
    half_width = compute_critical_values(level, np.inf) * sds
    data = {name: np.full(len(means), np.inf if name == "df" else np.nan) for name in ESTIMATE_COLUMNS}
    data.update(estimate=means, std_error=sds, conf_low=means - half_width, conf_high=means + half_width)
    participants, logits = [label for label in group_labels for _ in logit_names], logit_names * len(group_labels)
    labels = prefix_conflicting_columns({history.participant_name: participants}, [*data, *effects, "logit"])
    display = {name: list(map(str, values)) for name, values in labels.items()}
    if len(set(logit_names)) > 1:
        display["Logit"] = logits
    if has_slopes:
        display["Term"] = effects["term"]
    display["Swallows"] = [f"{count:g}" for count in counts]
    intervals = map(format_interval, means, data["conf_low"], data["conf_high"])
    noun, center = "effect" if has_slopes else "intercept", "mode" if result.specification.uses_laplace else "mean"
    display[f"{noun.capitalize()} ({format_confidence_level(level)} interval)"] = list(intervals)
    note = (
        f"Each is the {center} of a participant's random {noun} given their scores, in logits: above 0 is higher than "
        "is typical for such swallows. Intervals use its SD given those scores, and take the fitted model as known."
    )
    columns = {**labels, "logit": logits, **effects, "swallows": counts, **data}
    return Table(columns, title=f"Random {noun}s", notes=[note], display=display)
