"""The test of the treatment effect in one simulated trial.

The fit equals that of `OrdinalPAS`, but starts from encoded arrays to avoid building a DataFrame.
"""

from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from skpas._data.encoding import encode_labels
from skpas._data.outcomes import assign_categories
from skpas._data.variables import Variable
from skpas._design.encoded_data import EncodedData
from skpas._design.formula import expand_terms
from skpas._design.model_frame import ModelFrame
from skpas._design.random_terms import RandomEffectTerm
from skpas._design.response_encoder import ResponseEncoder, fit_response_encoder
from skpas._diagnostics import Diagnostic, collect_diagnostics
from skpas._model.fitting import fit_model
from skpas._model.results import FitResult
from skpas._model.specification import ModelSpecification
from skpas.evaluation.simulation import LEVELS, Trial
from skpas.exceptions import FitError, warn
from skpas.inference.estimates import compute_inference_columns, compute_linear_estimates
from skpas.scale import SCORES, Scheme

MIXED, CLUSTERED, WORST_SCORE = "every swallow", "every swallow, clustered", "worst score"
ANALYSES = {
    MIXED: "a random intercept for each participant",
    CLUSTERED: "cluster-robust (CR3) errors",
    WORST_SCORE: "each participant's worst category at a visit",
}

_EMPTY_CELL = Diagnostic("Dropout left an arm or a visit without swallows.", "empty_cell")


class TrialResult(NamedTuple):
    """The result of one analysis of one trial. If `p_value` is NaN, `failure` gives the cause."""

    p_value: float = np.nan
    firth: bool = False
    failure: Diagnostic | None = None


@cache
def _build_category_lookup(scheme: Scheme) -> np.ndarray:
    """Return the array that maps a score to its category index. Element 0 is unused."""
    return np.array([0, *map(scheme.find_category_index, SCORES)])


@cache
def _build_response_encoder(labels: tuple[str, ...]) -> ResponseEncoder:
    """Return an encoder that names the observed categories. Its counts are placeholders, which only prediction uses."""
    response = encode_labels("pas", labels)._replace(declared_levels=list(labels), ordered=True)
    categories = assign_categories(response, None, is_y=False)
    return fit_response_encoder("pas", response, categories, None, np.ones(len(labels)), None, False)


def analyze_trial(trial: Trial, predictors: str, scheme: Scheme, analysis: str) -> TrialResult:
    """Test the last design column of the formula `predictors`, by one of `ANALYSES`."""
    categories = _build_category_lookup(scheme)[trial.scores]
    if analysis == WORST_SCORE:
        categories = categories.max(axis=1, keepdims=True)
    is_observed = np.bincount(categories.ravel(), minlength=len(scheme)) > 0
    if is_observed.sum() < 2:
        return TrialResult(failure=Diagnostic("Every score analysed is in one category.", "single_category"))
    if any(codes.min() == codes.max() for codes in trial.predictor_codes.values()):
        return TrialResult(failure=_EMPTY_CELL)
    n_swallows = categories.shape[1]
    codes = np.unique(trial.participant_indices, return_inverse=True)[1].repeat(n_swallows)
    is_clustered = analysis == CLUSTERED
    is_mixed = not is_clustered and bool(codes[-1] + 1 < len(codes))
    specification = ModelSpecification(
        "cumulative", random_terms=(RandomEffectTerm(("id",)),) * is_mixed, cluster_columns=("id",) * is_clustered
    )
    variables = {name: Variable(name, "c", LEVELS[name]) for name in trial.predictor_codes}
    values = {name: level_codes.repeat(n_swallows) for name, level_codes in trial.predictor_codes.items()}
    y, cluster_codes = (is_observed.cumsum() - 1)[categories.ravel()], codes if is_mixed or is_clustered else None
    data = EncodedData(variables, values, y, np.ones(len(y)), cluster_codes, (codes,) * is_mixed)
    encoder = _build_response_encoder(tuple(compress(scheme.labels, is_observed)))
    model_frame = ModelFrame(expand_terms(predictors, (), True), data.aggregate_duplicate_rows(), encoder, [])
    try:
        with collect_diagnostics():  # The warnings of a failed analysis are replaced by its `failure`.
            result = fit_model(model_frame, specification)
    except FitError as error:
        return TrialResult(failure=error.diagnostic)
    return _test_last_column(result)


def _test_last_column(result: FitResult) -> TrialResult:
    submodel = result.submodels[0]
    if not result.converged:
        return TrialResult(failure=Diagnostic("The fit did not converge.", "nonconvergence"))
    if len(submodel.nonestimable_columns):
        return TrialResult(failure=_EMPTY_CELL)
    for diagnostic in result.diagnostics:
        if diagnostic.category:
            warn(diagnostic)
    contrast = submodel.basis.transform_matrix(np.eye(len(submodel.shared_column_mask))[:, -1:])
    estimates = compute_linear_estimates(submodel, contrast, np.zeros(1, int))
    if np.isnan(p_value := float(compute_inference_columns(submodel, estimates, 0.95)["p_value"][0])):
        failure = Diagnostic("The treatment effect has no valid standard error.", "invalid_standard_error")
        return TrialResult(failure=failure)
    return TrialResult(p_value, submodel.firth)
