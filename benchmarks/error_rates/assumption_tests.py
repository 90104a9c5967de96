"""Type I error rates and power of the tests of proportional odds and goodness of fit."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from benchmarks.error_rates.runner import RejectionCounts, TablePrinter, count_rejections, fit_model
from benchmarks.error_rates.studies import Study
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS

SCHEMES = {2: "unsafe", 4: "categorical", 6: "1|2|3|4-5|6-7|8", 8: "full"}
ARM_EFFECT, THICKNESS_EFFECT = ("arm", -0.7), ("thickness", -0.7)
ARM_TEXTURE_VOLUME_EFFECTS = (ARM_EFFECT, ("texture", -0.4), ("volume", 0.5))


class Design(NamedTuple):
    category_count: int
    terms: str
    study: Study
    model: type = OrdinalPAS

    def format_labels(self) -> list[str]:
        return [str(self.category_count), f"`{self.terms}`", " + ".join(map(str, self.study.arms))]


class NonproportionalStudy(Study):
    """Odds are not proportional: in the treated group, 60% of the scores 3, 5 and 6 become 8."""

    seed_prefix = "Silent"

    def simulate_swallows(self, rng):
        frame = super().simulate_swallows(rng)
        frame.loc[(frame["arm"] == 1) & frame["pas"].isin([3, 5, 6]) & (rng.random(len(frame)) < 0.6), "pas"] = 8
        return frame


PROPORTIONAL_DESIGNS = [
    Design(4, "group", Study((5, 15), effects=(ARM_EFFECT,))),
    Design(4, "age + male", Study((20,), effects=(("age", 0.5),))),
    Design(4, "group * time", Study((10, 10), change_sd=1.5, effects=(ARM_EFFECT, ("after", -0.7)))),
    Design(4, "group + bolus + volume", Study((20, 20), 4, effects=ARM_TEXTURE_VOLUME_EFFECTS)),
    Design(6, "group + np.exp(volume)", Study((20, 20), 4, effects=(ARM_EFFECT,))),
    Design(8, "group", Study((5, 15), effects=(ARM_EFFECT,))),
    Design(8, "group * consistency", Study((20, 20), 4, effects=(ARM_EFFECT, THICKNESS_EFFECT))),
    Design(8, "group + bolus + volume", Study((10, 10), effects=ARM_TEXTURE_VOLUME_EFFECTS)),
]
NONPROPORTIONAL_DESIGNS = [
    Design(k, "group + consistency", NonproportionalStudy((10, 10), effects=(THICKNESS_EFFECT,))) for k in (4, 8)
]
GOODNESS_OF_FIT_DESIGNS = [
    # The studies follow cumulative logits, so a multinomial model is correctly specified only without effects.
    Design(
        category_count,
        terms,
        Study((arm_size, arm_size), effects=effects if model is not MultinomialPAS else ()),
        model,
    )
    for model, category_count in ((BinaryPAS, 2), (OrdinalPAS, 4), (OrdinalPAS, 8), (MultinomialPAS, 4))
    for terms, effects, arm_size in (
        ("group + consistency", (ARM_EFFECT, THICKNESS_EFFECT), 10),
        ("group + bolus", ARM_TEXTURE_VOLUME_EFFECTS[:2], 25),
        ("group + volume", ARM_TEXTURE_VOLUME_EFFECTS[::2], 10),
    )
]
HEADERS = ["categories", "terms", "people"]
METHODS = ["independent", "mixed", "cluster"]


def compute_primary_p_value(model) -> dict[str, float]:
    """Return the p-value of the test that summary() reports: the first row of check_proportional_odds()."""
    if len(model.categories_) < 3:  # The test is undefined if only two categories are observed.
        return {}
    return {"p": model.check_proportional_odds().to_frame()["p_value"].iloc[0]}


def compute_proportional_odds_p_values(model) -> dict[str, float]:
    table = model.check_proportional_odds().to_frame()
    return dict(zip(table["test"] + "/" + table["term"], table["p_value"], strict=True))


def compute_goodness_of_fit_p_values(model) -> dict[str, float]:
    table = model.goodness_of_fit().to_frame()
    return dict(zip(table["test"], table["p_value"], strict=True))


def _run_analysis(compute_p_values, design: Design, dependence_method: str, frame) -> dict[str, float]:
    return compute_p_values(
        fit_model(design.model, design.terms, dependence_method, frame, scheme=SCHEMES[design.category_count])
    )


def _run_design(
    printer: TablePrinter, design: Design, compute_p_values, methods, study_count: int, n_jobs: int
) -> dict[str, RejectionCounts]:
    """Count rejections for each of `methods`. The "independent" method gets data with `sd` and `change_sd` of 0."""
    analyses, counts_by_analysis = (
        {method: partial(_run_analysis, compute_p_values, design, method) for method in methods},
        {},
    )
    if "independent" in analyses:
        independent_study = replace(design.study, sd=0.0, change_sd=0.0)
        counts_by_analysis = count_rejections(
            independent_study, {"independent": analyses.pop("independent")}, study_count, n_jobs
        )
    counts_by_analysis |= count_rejections(design.study, analyses, study_count, n_jobs) if analyses else {}
    printer.record_failures(", ".join(design.format_labels()), counts_by_analysis)
    return counts_by_analysis


def print_primary_test_rates(title: str, designs: list[Design], study_count: int, n_jobs: int) -> None:
    printer = TablePrinter(title, [*HEADERS, *METHODS])
    for design in designs:
        counts_by_analysis = _run_design(printer, design, compute_primary_p_value, METHODS, study_count, n_jobs)
        printer.print_row(
            [*design.format_labels(), *(counts.format_rate("p") for counts in counts_by_analysis.values())]
        )
    printer.print_failures()


def print_all_test_rates(methods: list[str], study_count: int, n_jobs: int) -> None:
    title = "True models rejected by each row of check_proportional_odds(), %: all terms, then each"
    printer = TablePrinter(title, [*HEADERS, "analysis", "test", "rejected"])
    for design in PROPORTIONAL_DESIGNS:
        for method, counts in _run_design(
            printer, design, compute_proportional_odds_p_values, methods, study_count, n_jobs
        ).items():
            for test in sorted({test_key.split("/")[0] for test_key in counts.tested}):
                cells = [counts.format_rate(test_key) for test_key in counts.tested if test_key.startswith(f"{test}/")]
                printer.print_row([*design.format_labels(), method, test, ", ".join(cells)])
    printer.print_failures()


def print_goodness_of_fit_rates(methods: list[str], study_count: int, n_jobs: int) -> None:
    headers = ["model", "categories", "terms", "swallows", *methods]
    printer = TablePrinter("True models rejected by goodness_of_fit(), %", headers)
    for design in GOODNESS_OF_FIT_DESIGNS:
        counts_by_method = _run_design(printer, design, compute_goodness_of_fit_p_values, methods, study_count, n_jobs)
        cells = [
            ", ".join(f"{test} {counts.format_rate(test)}" for test in sorted(counts.tested))
            for counts in counts_by_method.values()
        ]
        swallow_count = sum(design.study.arms) * design.study.swallows
        printer.print_row([design.model.__name__, *design.format_labels()[:2], str(swallow_count), *cells])
    printer.print_failures()


TABLES = {
    "odds": partial(
        print_primary_test_rates,
        "True models rejected by the summary's test of proportional odds, %",
        PROPORTIONAL_DESIGNS,
    ),
    "odds-power": partial(
        print_primary_test_rates, "False proportional odds found by the summary's test, %", NONPROPORTIONAL_DESIGNS
    ),
    "odds-rows": partial(print_all_test_rates, ["independent"]),
    "odds-rows-repeated": partial(print_all_test_rates, ["mixed", "cluster", "both"]),
    "fit": partial(print_goodness_of_fit_rates, ["independent"]),
    "fit-repeated": partial(print_goodness_of_fit_rates, ["mixed", "cluster"]),
}
