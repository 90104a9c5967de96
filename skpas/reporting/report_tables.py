"""Selection of the tables in a report. Each is computed on first access, and cached."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skpas._diagnostics import Diagnostic, collect_diagnostics, select_diagnostics
from skpas._utils.text import format_list
from skpas.descriptive.frequencies import frequency_table
from skpas.estimators import BinaryPAS
from skpas.estimators.pipeline import is_selected_by_search, summary
from skpas.evaluation.events import ASPIRATION
from skpas.evaluation.scheme_comparison import compare_schemes
from skpas.exceptions import SkpasError
from skpas.preprocessing import ZeroCellChecker
from skpas.reporting.diagnostics import filter_unreported_warnings
from skpas.reporting.primary_effect import list_term_variables, select_primary_predictors, select_risk_event
from skpas.reporting.report_data import ReportData
from skpas.scale import SCHEMES, SCORES, Scheme
from skpas.summaries.columns import prefix_conflicting_columns
from skpas.table import Table

MAX_CROSSED_GROUPS = 16
"""Factors are crossed in one frequency table up to this many groups, and are otherwise tabulated separately."""

MAX_TABLE_ROWS = 200
"""A longer table of contrasts or probabilities is omitted."""

_DEFAULT_SCHEMES = ("full", "categorical", "depth", "three-level", "unsafe", "aspiration")
_BINARY_SCHEMES = ("invasion", "unsafe", "aspiration", "silent")

TableOrReason = Table | str
"""A table, or the reason why it is unavailable."""


class PrimaryTables(NamedTuple):
    """The tables of the primary term.

    Attributes
    ----------
    effects
        Odds ratios or, for an interaction, ratios of odds ratios.
    conditional_effects
        For an interaction, its first predictor's odds ratios at each value of the others.
    risks
        The risk of the event or, if there is none, the probability of each category.
    risk_contrasts
        The contrasts of `risks`, keyed by ``measure``.
    """

    effects: TableOrReason
    conditional_effects: TableOrReason | None
    risks: TableOrReason
    risk_contrasts: dict[str, TableOrReason]


def try_build_table(description: str, build_table: Callable[[], Table]) -> TableOrReason:
    """Return the table with its warnings appended to its notes, or the diagnostic of the error that it raised."""
    try:
        with collect_diagnostics() as diagnostics:
            table = build_table()
    except SkpasError as error:
        return error.diagnostic.with_changes(message=f"The report has no {description}. {error.diagnostic.message}")
    table.notes += filter_unreported_warnings(diagnostics, table.notes)
    return table


class ReportTables:
    """The tables of one report."""

    def __init__(self, data: ReportData, primary: str | None = None, at_least: Any = None) -> None:
        self.data, self.model, self.result = data, data.model, data.result
        self.primary_names = select_primary_predictors(self.result.encoder, primary)
        self.risk_event = select_risk_event(data, at_least)
        terms = list(filter(None, list_term_variables(self.result.encoder)))
        terms = [self.primary_names if set(term) == set(self.primary_names) else term for term in terms]
        # The predictors of each term that no higher-order term contains.
        self._maximal_terms = [term for term in dict.fromkeys(terms) if not any({*term} < {*other} for other in terms)]
        self._grid_tables: dict[tuple[Any, ...], TableOrReason] = {}

    @cached_property
    def groupings(self) -> list[list[str]]:
        """The `by` argument of each frequency table: all factors crossed, or one factor per table."""
        factors = self.data.factors
        if math.prod(map(self._count_values, factors)) <= MAX_CROSSED_GROUPS:
            return [factors]
        return [[name] for name in factors if self._count_values(name) <= 3 * MAX_CROSSED_GROUPS] or [[]]

    def build_frequency_table(self, by: list[str], by_category: bool = False) -> Table:
        """Count the raw scores if the data have them, or with `by_category` the model's categories."""
        scheme = self.result.response_encoder.scheme if by_category or not self.data.has_scores else None
        reserved_names = ("count", "total", "percent", "conf_low", "conf_high")
        new_names = dict(zip(by, prefix_conflicting_columns(dict.fromkeys(by, []), reserved_names), strict=True))
        swallows = self.data.swallows.rename(columns=new_names)
        participant: Any = [new_names.get(name, name) for name in self.data.participant_columns] or False
        by = list(new_names.values())
        return frequency_table(swallows, self.data.response_name, by, scheme, participant=participant)

    @cached_property
    def zero_cells(self) -> TableOrReason:
        checker = ZeroCellChecker(self.data.formula, scheme=self.result.response_encoder.scheme, action="ignore")
        specification = self.result.specification
        used_names = {*self.result.encoder.variables, *chain(*(t.grouping_columns for t in specification.random_terms))}
        swallows = self.data.swallows.drop(columns=list(set(specification.cluster_columns) - used_names))
        return try_build_table("check for zero cells", lambda: checker.fit(swallows).summary())

    @cached_property
    def summary(self) -> Table:
        """The model's summary. `skpas.summary` can only suspect an imputer, whose filled cells a report counts."""
        table = self.model.summary()
        if is_selected_by_search(self.data.fitted):
            table.notes += select_diagnostics(summary(self.data.fitted).notes, "selected_by_search")
        return table

    @cached_property
    def anova(self) -> TableOrReason:
        if not self._maximal_terms:
            return "The model has no predictor."
        return try_build_table("tests of terms", self.model.anova)

    @cached_property
    def primary(self) -> PrimaryTables:
        names, event = self.primary_names, self.risk_event
        risks = self._get_margins(names, event.at_least if event else None)
        if not names:
            return PrimaryTables("The model has no predictor.", None, risks, {})
        conditional_effects = self._get_contrasts(names)
        risk_contrasts = {
            measure: self._get_contrasts(names, at_least=event.at_least, measure=measure)
            for measure in ("difference", "ratio")
            if event and isinstance(risks, Table)
        }
        if len(names) == 1:
            return PrimaryTables(conditional_effects, None, risks, risk_contrasts)
        return PrimaryTables(self._get_contrasts(names, interaction=True), conditional_effects, risks, risk_contrasts)

    @cached_property
    def contrasts(self) -> dict[str, TableOrReason]:
        """Each predictor's odds ratios, at each value of the predictors that it interacts with."""
        tables = {}
        for name in dict.fromkeys(chain(*self._maximal_terms)):  # An offset is in no term, and has no odds ratio.
            names = dict.fromkeys([name, *chain(*(term for term in self._maximal_terms if name in term))])
            tables[name] = self._get_contrasts(tuple(names))
        return tables

    @cached_property
    def interactions(self) -> dict[str, TableOrReason]:
        """For each interaction, the ratios of its first predictor's odds ratios between values of the others."""
        terms = (term for term in self._maximal_terms if len(term) > 1)
        return {" × ".join(names): self._get_contrasts(names, interaction=True) for names in terms}

    @cached_property
    def probabilities(self) -> list[TableOrReason]:
        """Each category's probability, for each maximal term."""
        return [self._get_margins(names, None) for names in self._maximal_terms or [()]]

    @cached_property
    def aspiration_risks(self) -> list[TableOrReason]:
        """P(PAS ≥ 6), if the scheme has a cut there and several observed categories lie above it."""
        score_groups, observed_indices = self.data.score_groups, self.result.response_encoder.observed_indices
        groups = [score_groups[index] for index in observed_indices] if score_groups else []
        count_above = sum(group[0] >= ASPIRATION for group in groups)
        has_cut = all(group[0] >= ASPIRATION or group[-1] < ASPIRATION for group in groups)
        terms = (self._maximal_terms or [()]) if has_cut and 1 < count_above < len(groups) else []
        return [self._get_margins(names, ASPIRATION) for names in terms]

    @cached_property
    def proportional_odds(self) -> TableOrReason:
        if not hasattr(self.model, "check_proportional_odds"):
            return "This model does not assume proportional odds."
        return try_build_table("test of proportional odds", self.model.check_proportional_odds)

    @cached_property
    def scheme_comparison(self) -> TableOrReason:
        """The model refitted under the default schemes, or without raw scores under each dichotomization."""
        data, encoder, swallows = self.data, self.result.response_encoder, self.data.swallows
        if "scheme" not in self.model.get_params():
            return "A sequential model takes stages, not a scheme, so no schemes are compared."
        if self.result.specification.withheld_inference:
            return "No schemes are compared, because the model has no valid tests."
        if data.score_groups is None or (not data.has_scores and len(encoder.observed_categories) < 3):
            return "No schemes are compared, because that needs the scores behind the outcome's categories."
        schemes = [encoder.scheme] if type(encoder.scheme) is Scheme else []
        if data.has_scores:
            names = _BINARY_SCHEMES if isinstance(self.model, BinaryPAS) else _DEFAULT_SCHEMES
            schemes += [SCHEMES[name] for name in names]
        else:
            min_scores = np.array([group[0] for group in data.score_groups])
            swallows = swallows.assign(**{data.response_name: min_scores[swallows[data.response_name].cat.codes]})
            schemes += [_build_binary_scheme(data.score_groups[index:]) for index in encoder.observed_indices[1:]]
        model = clone(self.model).set_params(formula=data.formula)
        if not model.cluster and not self.result.specification.has_random_effects:
            model.set_params(cluster=data.participant_columns or False)  # The codes in `swallows` may be undetectable.
        if "reference" in model.get_params():
            model.set_params(reference=None)
        options: dict[str, Any] = {"participant": data.participant_columns or False, "random_state": 0}
        build_table = partial(compare_schemes, model, swallows, list(dict.fromkeys(schemes)), **options)
        table = try_build_table("comparison of schemes", build_table)
        if isinstance(table, Table) and not data.has_scores:
            table.notes.insert(0, "The data hold categories, not scores, so only mergings of those are compared.")
        return table

    def _get_contrasts(self, names: tuple[str, ...], **options: Any) -> TableOrReason:
        """Compare the values of the first of `names`, by the others. `options` are those of ``contrasts``."""
        is_interaction, counts = options.get("interaction", False), list(map(self._count_values, names))
        row_count = math.comb(counts[0], 2) * math.prod(math.comb(n, 2) if is_interaction else n for n in counts[1:])
        title = f"Ratios of odds ratios for {' × '.join(names)}" if is_interaction else ""
        if "measure" in options and self.risk_event:
            title = f"Risk {options['measure']}s for {names[0]}: {self.risk_event.description}"
        build_table = partial(self.model.contrasts, self.get_grid(names[:1]), self.get_grid(names[1:]), **options)
        subject = "risk contrasts" if "measure" in options else "contrasts"
        description = f"{subject} of {(' × ' if is_interaction else ' by ').join(names)}"
        return self._get_grid_table(description, title, build_table, names, row_count)

    def _get_margins(self, names: tuple[str, ...], at_least: Any) -> TableOrReason:
        """Tabulate each category's probability, or P(outcome ≥ `at_least`), at each combination of `names`."""
        rows_per_cell, subject = len(self.result.response_encoder.observed_categories), "probabilities"
        if at_least is not None:
            event = self.risk_event
            is_primary = event is not None and event.at_least == at_least
            rows_per_cell, subject = 1, f"risk of {event.description if event and is_primary else 'aspiration'}"
        description = f"estimated {subject}" + (f", by {format_list(names)}" if names else "")
        build_table = partial(self.model.margins, self.get_grid(names), at_least)
        row_count = math.prod(map(self._count_values, names)) * rows_per_cell
        return self._get_grid_table(description, f"E{description[1:]}", build_table, names, row_count)

    def _get_grid_table(
        self, description: str, title: str, build_table: Callable[[], Table], names: Sequence[str], row_count: int
    ) -> TableOrReason:
        """Return the table over the grid of predictors `names`. Equal requests give the same object."""
        if (key := (description, title)) in self._grid_tables:
            return self._grid_tables[key]
        table: TableOrReason
        if row_count > MAX_TABLE_ROWS:
            message = f"The report has no {description}, which would take {row_count:,} rows."
            hints = "Call the model's contrasts() or margins().", "Merge levels, or select some with --where."
            table = Diagnostic(message, "too_many_rows", *hints)
        elif isinstance(table := try_build_table(description, build_table), Table):
            table.title = title or table.title
            table.notes[:0] = [
                Diagnostic(f"The values of {name} are its {self._compute_range(name)[2]}, rounded.", "grid_values")
                for name in names
                if name not in self.data.factors
            ]
        return self._grid_tables.setdefault(key, table)

    def _count_values(self, name: str) -> int:
        return len(self.result.submodels[0].reference_values[name].levels or self._select_values(name) or ())

    def get_grid(self, names: Iterable[str]) -> dict[str, list[float] | None]:
        """Return the `by` argument that takes each factor at all its levels, and each number at two values."""
        return {name: self._select_values(name) for name in names}

    def _select_values(self, name: str) -> list[float] | None:
        """Return a numeric predictor's range, rounded to two significant digits of its width. A factor gives None."""
        if name in self.data.factors:
            return None
        low, high, _ = self._compute_range(name)
        digits = max(0, 1 - math.floor(math.log10(high - low or 1)))
        return sorted({round(low, digits), round(high, digits)})

    def _compute_range(self, name: str) -> tuple[float, float, str]:
        """Return the quartiles, or the minimum and maximum if the quartiles are equal, and a label for them."""
        column = self.data.swallows[name]
        low, high = column.quantile([0.25, 0.75], interpolation="nearest").tolist()
        if low < high:
            return low, high, "lower and upper quartile among swallows"
        return float(column.min()), float(column.max()), "least and greatest"


def _build_binary_scheme(event_groups: list[tuple[int, ...]]) -> Scheme:
    """Return the scheme whose upper category is the union of `event_groups`."""
    event_scores = sorted(score for group in event_groups for score in group)
    return Scheme([[score for score in SCORES if score not in event_scores], event_scores])
