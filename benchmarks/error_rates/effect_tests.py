"""Type I error rates and power of the tests of a predictor's effect, with repeated measures."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.error_rates.runner import TablePrinter, count_rejections, fit_model
from benchmarks.error_rates.studies import DropoutStudy, RareEventStudy, RestartingIdStudy, Study
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas.inference.anova import compute_term_tests
from skpas.inference.coefficients import estimate_coefficients
from skpas.inference.estimates import compute_inference_columns

ESTIMATORS = {
    "ordinal": partial(OrdinalPAS, scheme="categorical"),
    "binary": partial(BinaryPAS, scheme="unsafe"),
    "multinomial": partial(MultinomialPAS, scheme="three-level"),
    "sequential": SequentialPAS,
}
ANALYSES = {
    "independent": ("independent", True),
    "plain z": ("mixed", False),
    "mixed": ("mixed", True),
    "default": ("detected", True),
}
"""The key of `DEPENDENCE_METHODS`, and `small_sample`."""
THICKNESS_EFFECT, TIME_EFFECT = (("thickness", -0.7),), (("after", -0.7),)
ADJUSTED_TERMS = "group + male + age + severity + consistency"


class Design(NamedTuple):
    study: Study
    terms: str = "group + consistency"
    tested_term: str = "group"


def make_trial_design(study: Study) -> Design:
    return Design(study, "group * time", "group:time")


NULL_DESIGNS = {
    "group, 6 + 6": Design(Study((6, 6), effects=THICKNESS_EFFECT)),
    "group, 10 + 10": Design(Study((10, 10), effects=THICKNESS_EFFECT)),
    "group, 4 + 12": Design(Study((4, 12), effects=THICKNESS_EFFECT)),
    "group, 6 + 6, four between columns": Design(
        Study((6, 6), effects=(*THICKNESS_EFFECT, ("age", 0.4))), ADJUSTED_TERMS
    ),
    "group × time, 10 + 10": make_trial_design(Study((10, 10), effects=TIME_EFFECT)),
    **{
        f"group × time, {arms[0]} + {arms[1]}, changes differ": make_trial_design(
            Study(arms, change_sd=1.5, effects=TIME_EFFECT)
        )
        for arms in ((6, 6), (10, 10), (4, 12))
    },
    "time, 12 people, changes differ": Design(Study((12,), change_sd=1.5), "time", "time"),
}
IRREGULAR_DESIGNS = {
    "group, 10 + 10, ids restart": Design(RestartingIdStudy((10, 10), effects=THICKNESS_EFFECT)),
    "group × time, 30 + 30, dropout": make_trial_design(DropoutStudy((30, 30), effects=TIME_EFFECT)),
    "group, 6 + 6, rare events": Design(RareEventStudy((6, 6)), "group"),
    "group, 10 + 10, rare events": Design(RareEventStudy((10, 10)), "group"),
    "group, 4 + 12, rare events": Design(RareEventStudy((4, 12)), "group"),
    "time, 20 people, rare events, changes differ": Design(RareEventStudy((20,), change_sd=1.5), "time", "time"),
    "group × time, 10 + 10, rare events": make_trial_design(RareEventStudy((10, 10))),
}
CATEGORY_SPECIFIC_DESIGNS = {
    # The studies follow cumulative logits, so these models are correctly specified only without effects.
    "group, 10 + 10": Design(Study((10, 10)), "group"),
    "time, 20 people, changes differ": Design(Study((20,), change_sd=1.5), "time", "time"),
}
POWER_DESIGNS = {
    "group, 10 + 10": Design(Study((10, 10), effects=(*THICKNESS_EFFECT, ("arm", -1.5)))),
    "group × time, 10 + 10": make_trial_design(Study((10, 10), effects=(*TIME_EFFECT, ("arm*after", -1.5)))),
}
JOINT_DESIGNS = {
    **{
        f"group, {' + '.join(map(str, arms))}": Design(Study(arms, effects=THICKNESS_EFFECT))
        for arms in ((4, 4, 4), (7, 7, 7))
    },
    "group × time, 7 + 7 + 7, changes differ": make_trial_design(Study((7, 7, 7), change_sd=1.5, effects=TIME_EFFECT)),
    "group, 7 + 7 + 7, rare events": Design(RareEventStudy((7, 7, 7)), "group"),
}


def compute_coefficient_p_value(model, design: Design) -> float:
    """Return the p-value that summary() gives the tested term's last row, without computing the other rows."""
    submodel = model.result_.submodels[-1]
    estimates, encoder = estimate_coefficients(submodel), submodel.encoder
    name = encoder.columns.names[encoder.columns.term_indices.index(encoder.find_term(design.tested_term))]
    rows = np.flatnonzero(estimates.labels["term"] == name)[-1:]
    selected = {field: getattr(estimates, field)[rows] for field in ("estimate", "jacobian", "scale", "df")}
    selected["labels"] = {key: values[rows] for key, values in estimates.labels.items()}
    return compute_inference_columns(submodel, replace(estimates, **selected), 0.95)["p_value"][0]


def compute_anova_p_value(model, design: Design) -> float:
    """Return the p-value that anova() gives the tested term, without testing the other terms."""
    term_index = model.result_.encoder.find_term(design.tested_term)
    return compute_term_tests(model.result_, [term_index])[term_index].p_value


P_VALUE_FUNCTIONS = {"summary": compute_coefficient_p_value, "anova": compute_anova_p_value}


def _run_analysis(tables: list[str], design: Design, outcome: str, analysis: str, frame) -> dict[str, float]:
    dependence_method, small_sample = ANALYSES[analysis]
    model = fit_model(ESTIMATORS[outcome], design.terms, dependence_method, frame, small_sample=small_sample)
    return {table: P_VALUE_FUNCTIONS[table](model, design) for table in tables}


def print_rejection_rates(
    title: str,
    designs: dict[str, Design],
    study_count: int,
    n_jobs: int,
    outcomes: tuple[str, ...] = ("ordinal", "binary"),
    tables: tuple[str, ...] = ("summary",),
    analysis_names: tuple[str, ...] = ("mixed", "default"),
) -> None:
    """Print a row for each outcome and design, and a column for each analysis and each of its `tables`."""
    columns = [(name, table) for name in analysis_names for table in tables]
    headers = [f"{name}, {table}" if len(tables) > 1 else name for name, table in columns]
    printer = TablePrinter(title, ["outcome", "effect tested, people", *headers])
    for outcome in outcomes:
        for label, design in designs.items():
            analyses = {name: partial(_run_analysis, tables, design, outcome, name) for name in analysis_names}
            counts = count_rejections(design.study, analyses, study_count, n_jobs)
            printer.print_row([outcome, label, *(counts[name].format_rate(table) for name, table in columns)])
            printer.record_failures(f"{outcome}, {label}", counts)
    printer.print_failures()


TABLES = {
    "effects": partial(
        print_rejection_rates, "True nulls rejected by summary(), %", NULL_DESIGNS, analysis_names=tuple(ANALYSES)
    ),
    "irregular": partial(print_rejection_rates, "True nulls rejected in irregular studies, %", IRREGULAR_DESIGNS),
    "joint": partial(print_rejection_rates, "True nulls rejected by anova(), %", JOINT_DESIGNS, tables=("anova",)),
    "categories": partial(
        print_rejection_rates,
        "True nulls rejected by multinomial and sequential models, %",
        CATEGORY_SPECIFIC_DESIGNS,
        outcomes=("multinomial", "sequential"),
        tables=("summary", "anova"),
    ),
    "power": partial(
        print_rejection_rates,
        "A log odds ratio of -1.5 found by summary(), %",
        POWER_DESIGNS,
        analysis_names=("plain z", "mixed", "default"),
    ),
}
