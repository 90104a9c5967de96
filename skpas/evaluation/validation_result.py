"""The table that `validate` returns, with its decision curve and calibration curve."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skpas._utils.validation import check_parameter, check_proportion
from skpas.evaluation import bootstrap, calibration
from skpas.evaluation.risk_sample import make_net_benefit_statistic
from skpas.evaluation.validation_notes import describe_intervals, format_metric
from skpas.evaluation.validation_options import BOOTSTRAP
from skpas.evaluation.validation_run import ValidationRun
from skpas.evaluation.validation_tables import build_table_arguments, format_intervals
from skpas.summaries.method_notes import format_confidence_level
from skpas.table import Table

MAX_THRESHOLDS = 1000
_CURVE_POINTS = 100


class Validation(Table):
    """The Table that `validate` returns.

    Attributes
    ----------
    risks : pandas.DataFrame
        The `risk`, the `event` (True or False) and the `fold` of each row that was predicted, under the frame's index.
        With repeated folds a row occurs once in each repeat. With ``cv="bootstrap"`` the risks are the apparent ones.
    """

    def __init__(self, run: ValidationRun) -> None:
        super().__init__(**build_table_arguments(run))
        (self._sample,) = run.samples.values()
        self._n_resamples, self._seed = run.n_resamples, run.options.random_state
        self._interval_note = describe_intervals(run.kind, run.n_resamples, run.data.unit)
        columns = {"risk": self._sample.risks, "event": self._sample.events, "fold": run.folds}
        self.risks = pd.DataFrame(columns, index=run.data.input_index[run.data.row_indices[run.rows]])

    def compute_net_benefit(self, thresholds: Any = None) -> Table:
        """Tabulate the decision curve: the net benefit of acting on each swallow whose risk is at least a threshold.

        Parameters
        ----------
        thresholds : float or list of float, optional
            Risks between 0 and 1. By default 0.01 to 0.99.

        Returns
        -------
        Table
            A row for each `threshold`, with the model's `estimate`, `std_error`, `conf_low` and `conf_high`, and
            `treat_all`, the net benefit of acting on every swallow. That of acting on none is 0.

        Examples
        --------
        >>> from skpas import OrdinalPAS, datasets, validate
        >>> table = validate(OrdinalPAS("pas ~ consistency + age"), datasets.make_swallows(), random_state=0)
        >>> table.compute_net_benefit([0.1, 0.2]).to_frame().shape
        (2, 6)
        """
        values = np.arange(1, 100) / 100 if thresholds is None else np.atleast_1d(np.asarray(thresholds, dtype=object))
        check_parameter("thresholds", len(values), 0 < len(values) <= MAX_THRESHOLDS, f"1 to {MAX_THRESHOLDS} risks")
        grid = np.array([check_proportion("thresholds", value, 0.2) for value in values.tolist()])
        event_rate = self._sample.events.mean()
        treat_all = event_rate - (1 - event_rate) * grid / (1 - grid)
        note = (
            "Net benefit is true positives less false positives weighted by the threshold's odds, per swallow. The "
            "model helps where it exceeds both treating all and treating none, which scores 0."
        )
        factory = partial(make_net_benefit_statistic, grid)
        return self._build_curve("Net benefit", note, factory, -np.inf, {"threshold": grid}, treat_all=treat_all)

    def compute_calibration_curve(self) -> Table:
        """Tabulate the smoothed share of events against the predicted risk, with a pointwise band.

        Returns
        -------
        Table
            A row for each `risk`, from the 1st to the 99th percentile, with `estimate`, `std_error`, `conf_low` and
            `conf_high`.

        Examples
        --------
        >>> from skpas import OrdinalPAS, datasets, validate
        >>> table = validate(OrdinalPAS("pas ~ consistency + age"), datasets.make_swallows(), random_state=0)
        >>> table.compute_calibration_curve().to_frame().shape
        (100, 5)
        """
        sample = self._sample
        lower, upper = np.quantile(sample.risks, [0.01, 0.99])
        grid = np.unique(np.linspace(lower, upper, _CURVE_POINTS))
        knots = calibration.select_knots(sample.risks, sample.events)

        def make_statistic(risks: np.ndarray, events: np.ndarray, gains: np.ndarray) -> bootstrap.Statistic:
            return partial(calibration.compute_calibration_curve, grid, knots, risks, events)

        note = (
            "The curve is a logistic regression on a natural cubic spline of logit(risk). Ideally it equals the risk."
        )
        return self._build_curve("Observed share", note, make_statistic, 0.0, {"risk": grid})

    def _build_curve(
        self, title: str, note: str, factory: Any, minimum: float, grid: dict[str, np.ndarray], **columns: np.ndarray
    ) -> Table:
        """Tabulate a statistic that is at most 1 between the columns `grid` and `columns`."""
        level = self.metadata["confidence_level"]
        replicates = self._sample.draw_replicates(factory, self._n_resamples, self._seed)
        estimates = bootstrap.summarize_replicates(replicates.values.clip(minimum, 1), level)
        data = pd.DataFrame(grid | {name: estimates[name] for name in bootstrap.INTERVAL_COLUMNS} | columns)
        before, after = (
            {name.replace("_", " ").capitalize(): list(map(format_metric, values)) for name, values in block.items()}
            for block in (grid, columns)
        )
        cells = format_intervals(estimates[["estimate", "conf_low", "conf_high"]])
        display = before | {f"{title} ({format_confidence_level(level)} CI)": cells} | after
        notes = [
            note + " It is corrected for optimism." * (self.metadata["validation"] == BOOTSTRAP),
            self._interval_note,
        ]
        title = f"{self.title}: {title.lower()}"
        return Table(data, title=title, facts=self.facts[:2], notes=notes, display=display, metadata=self.metadata)
