"""Type I error rates of the smallest p-value over the seven two-category schemes, with and without adjustment."""

from functools import partial

from benchmarks.error_rates.runner import TablePrinter, count_rejections
from benchmarks.error_rates.studies import Study
from skpas import BinaryPAS, list_schemes
from skpas.evaluation.scheme_effects import combine_odds_ratios, fit_all_rows
from skpas.evaluation.validation_data import prepare_data
from skpas.exceptions import SkpasError

GROUP_TERM, INTERACTION_TERM = "group[T.treated]", "group[T.treated]:time[T.after]"
DESIGNS = {
    "group, 30 + 30, one swallow each": (Study((30, 30), swallows=1, sd=0), "group", GROUP_TERM),
    "group, 100 + 100, one swallow each": (Study((100, 100), swallows=1, sd=0), "group", GROUP_TERM),
    "group, 10 + 10, detected id": (Study((10, 10)), "group", GROUP_TERM),
    "group, 10 + 10, random intercept": (Study((10, 10)), "group + (1 | id)", GROUP_TERM),
    "group × time, 15 + 15, changes differ, random intercept": (
        Study((15, 15), change_sd=1.5),
        "group * time + (1 | id)",
        INTERACTION_TERM,
    ),
}


def compute_smallest_p_values(terms: str, tested_term: str, frame) -> dict[str, float]:
    """Return the minima of ``compare_schemes(...).odds_ratios``, without the cross-validation that they do not use."""
    model, fits = BinaryPAS(f"pas ~ {terms}"), {}
    (data,) = prepare_data([model], frame, None, None, None)
    for scheme in list_schemes(2):
        try:
            fits[scheme] = fit_all_rows(model.set_params(scheme=scheme), data, 0, 0.95)
        except SkpasError:
            continue
    rows = combine_odds_ratios(fits).query("term == @tested_term")
    return {"unadjusted": rows["p_value"].min(), "adjusted": rows["p_adjusted"].min()}


def print_rejection_rates(study_count: int, n_jobs: int) -> None:
    title = "True nulls rejected by the smallest p-value of seven schemes, %"
    printer = TablePrinter(title, ["effect tested, people", "unadjusted", "adjusted"])
    for label, (study, terms, tested_term) in DESIGNS.items():
        analyses = {"search": partial(compute_smallest_p_values, terms, tested_term)}
        counts = count_rejections(study, analyses, study_count, n_jobs)
        printer.print_row([label, *map(counts["search"].format_rate, ["unadjusted", "adjusted"])])
        printer.record_failures(label, counts)
    printer.print_failures()


TABLES = {"schemes": print_rejection_rates}
