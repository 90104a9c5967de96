"""The methods that tabulate a fitted model."""

from typing import Any

from skpas._data.frames import Frame
from skpas.estimators.maketables import MaketablesMixin
from skpas.summaries.anova import build_anova_table
from skpas.summaries.coefficients import build_summary_table
from skpas.summaries.contrasts import build_contrasts_table
from skpas.summaries.goodness_of_fit import build_goodness_of_fit_table
from skpas.summaries.margins import build_margins_table
from skpas.summaries.random_effects import build_random_effects_table
from skpas.table import Table


class TablesMixin(MaketablesMixin):
    """Delegates each table to the summary layer."""

    def summary(self, level: float = 0.95, method: str = "auto") -> Table:
        """Tabulate coefficients and odds ratios, under the facts of the fit and above notes on its methods.

        Parameters
        ----------
        level : float
            The intervals' confidence level.
        method : "auto", "wald" or "profile"
            Where intervals and p-values come from. "auto" is Wald, or the profile after a Firth fit, except in a
            multinomial model with a random intercept and more than four categories.
        """
        return build_summary_table(self._result, level, method)

    def anova(self) -> Table:
        """Test each term, by type II likelihood ratios or, under `cluster`, by robust Wald tests."""
        return build_anova_table(self._result)

    def contrasts(
        self,
        factor: Any,
        by: Any = None,
        interaction: bool = False,
        adjust: str | None = "holm",
        at_least: int | str | None = None,
        level: float = 0.95,
        measure: str | None = None,
        margin: float | None = None,
    ) -> Table:
        """Compare each level of a predictor with each one before it.

        Parameters
        ----------
        factor : str or dict
            A column, or for a numeric one its values, as in ``{"age": [60, 80]}``.
        by : str, list or dict, optional
            Columns at each of whose levels to compare. Other factors' levels are weighted equally on the logit scale,
            and other numeric columns are fixed at their means.
        interaction : bool
            Whether to compare the contrasts between the levels of `by`.
        adjust : str or None
            How all the p-values are adjusted together: a method of statsmodels' ``multipletests``.
        at_least : int or str, optional
            A score or a category, to compare the averaged P(PAS ≥ `at_least`) instead of odds.
        level : float
        measure : "difference", "ratio" or "nnt", optional
            How the risks of `at_least` are compared; by default by their difference. "ratio" adds ``risk_ratio``,
            ``rr_low`` and ``rr_high``, and ``estimate`` is the logarithm. "nnt" adds ``nnt``, ``nnt_low`` and
            ``nnt_high``: -1 over the difference and its limits, positive for benefit and negative for harm.
        margin : float, optional
            A non-inferiority margin: a ratio above 1 or, for differences, a proportion above 0. The p-values then
            test the null hypothesis that the first level named in a contrast is worse by the margin or more.
        """
        return build_contrasts_table(self._result, factor, by, interaction, adjust, at_least, level, measure, margin)

    def margins(self, by: Any = None, at_least: int | str | None = None, level: float = 0.95) -> Table:
        """Tabulate probabilities with `by` set in every fitted row, and then averaged.

        Parameters
        ----------
        by : str, list or dict, optional
            Columns, or a dict from column to values.
        at_least : int or str, optional
            A score or a category, for P(PAS ≥ `at_least`) instead of each category's probability.
        level : float
        """
        return build_margins_table(self._result, by, at_least, level)

    def goodness_of_fit(self) -> Table:
        """Test the fit: by deviance and Pearson's χ² or, if patterns are sparse, as Hosmer-Lemeshow or Lipsitz do."""
        return build_goodness_of_fit_table(self._result)

    def random_effects(self, frame: Any, level: float = 0.95) -> Table:
        """Tabulate the random effects of each participant in a frame of scored swallows, whether fitted or new."""
        return build_random_effects_table(self._result, Frame(frame), level)

    def to_statsmodels(self) -> Any:
        """Return a statsmodels results object with the errors and p-values of ``summary(method="wald")``.

        It has ``params``, ``bse``, ``pvalues``, ``cov_params``, ``conf_int``, ``t_test`` and ``wald_test``. A
        coefficient is named by its term, or ``"term [logit]"`` if each logit has one. It omits SDs and aliased terms.
        """
        from skpas.summaries.statsmodels_results import build_statsmodels_results

        return build_statsmodels_results(self._result)
