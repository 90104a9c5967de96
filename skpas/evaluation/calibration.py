"""Calibration metrics as functions of row weights, so that many bootstrap resamples are evaluated at once.

`events` has shape ``(n_rows,)`` and `weights` ``(n_resamples, n_rows)``. `risks` has either of those shapes.
"""

import numpy as np
from scipy.special import expit

MIN_RISK = 1e-6
"""Risks are clipped to ``[MIN_RISK, 1 - MIN_RISK]`` before the logit transform."""

_MIN_EVENTS_FOR_FOUR_KNOTS = 100
_CURVE_PENALTY = 0.01
"""The ridge penalty that keeps the calibration curve finite under separation."""


def compute_calibration_intercept(risks: np.ndarray, events: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Estimate a in logit P(event) = a + logit(risk). If a > 0, the risks are too low on average."""
    start = _approximate_intercept(risks, events, weights)[:, None]
    return _fit_logistic_batch(np.ones((1, len(events))), _to_logits(risks), events, weights, start)[:, 0]


def _approximate_intercept(risks: np.ndarray, events: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _compute_event_log_odds(events, weights) - _to_logits(np.vecdot(weights, risks) / weights.sum(axis=1))


def compute_calibration_slope(risks: np.ndarray, events: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Estimate b in logit P(event) = a + b · logit(risk). If b < 1, the risks are too extreme.

    The slope is infinite if the risks separate the events, and NaN if the risks or the events are constant.
    """
    logits, log_odds = _to_logits(risks), _compute_event_log_odds(events, weights)
    event_min, event_max = _compute_range(logits[..., events], weights[:, events])
    nonevent_min, nonevent_max = _compute_range(logits[..., ~events], weights[:, ~events])
    logit_range = np.maximum(event_max, nonevent_max) - np.minimum(event_min, nonevent_min)
    slopes, is_defined = np.full(len(weights), np.nan), np.isfinite(log_odds) & (logit_range > 1e-9)
    slopes[is_defined & (event_min >= nonevent_max)] = np.inf
    slopes[is_defined & (event_max <= nonevent_min)] = -np.inf
    if (is_estimable := is_defined & np.isnan(slopes)).any():
        center, scale = logits.mean(), logits.std()
        design = np.stack([np.ones_like(logits), (logits - center) / scale], axis=-2)
        # A slope of 1 is the better start, unless the logits are so extreme that its information is nearly zero.
        start = np.column_stack([log_odds, np.zeros_like(log_odds)])
        if scale < 2:
            start[:, 0], start[:, 1] = _approximate_intercept(risks, events, weights) + center, scale
        start[~is_estimable] = np.nan
        slopes[is_estimable] = _fit_logistic_batch(design, None, events, weights, start)[is_estimable, 1] / scale
    return slopes


def select_knots(risks: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return the distinct knots of the calibration curve, at quantiles of logit(risk)."""
    has_many_events = min(events.sum(), (~events).sum()) >= _MIN_EVENTS_FOR_FOUR_KNOTS
    quantiles = [0.05, 0.35, 0.65, 0.95] if has_many_events else [0.1, 0.5, 0.9]
    return np.unique(np.quantile(_to_logits(risks), quantiles).round(6))


def compute_calibration_curve(
    grid: np.ndarray, knots: np.ndarray, risks: np.ndarray, events: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Estimate P(event | risk) at `grid`, ``(n_resamples, n_points)``, by a natural cubic spline in logit(risk)."""
    design = _build_spline_basis(_to_logits(risks), knots)
    start = np.zeros((len(weights), design.shape[-2]))
    start[:, 0] = _compute_event_log_odds(events, weights)
    params = _fit_logistic_batch(design, None, events, weights, start, _CURVE_PENALTY)
    return expit(params @ _build_spline_basis(_to_logits(grid), knots))


def _build_spline_basis(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the truncated-power basis of a natural cubic spline, with the functions along the second-last axis.

    The functions are 1, x and d_k - d_(K-1), where d_k = ((x - t_k)₊³ - (x - t_K)₊³) / (t_K - t_k), for K knots t.
    """
    center, scale = knots.mean(), knots.std() or 1.0
    x, (*inner_knots, last_knot) = (values - center) / scale, (knots - center) / scale
    cubics = [((x - knot).clip(0) ** 3 - (x - last_knot).clip(0) ** 3) / (last_knot - knot) for knot in inner_knots]
    return np.stack([np.ones_like(x), x, *(cubic - cubics[-1] for cubic in cubics[:-1])], axis=-2)


def _to_logits(risks: np.ndarray) -> np.ndarray:
    risks = risks.clip(MIN_RISK, 1 - MIN_RISK)
    return np.log(risks / (1 - risks))


@np.errstate(divide="ignore", invalid="ignore")
def _compute_event_log_odds(events: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the log odds of an event in each resample, or NaN if it has only one class."""
    log_odds = np.log((weights @ events) / (weights @ ~events))
    return np.where(np.isfinite(log_odds), log_odds, np.nan)


def _compute_range(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum of the `values` with positive weight in each resample."""
    is_sampled = weights > 0
    minimum = np.where(is_sampled, values, np.inf).min(axis=1, initial=np.inf)
    return minimum, np.where(is_sampled, values, -np.inf).max(axis=1, initial=-np.inf)


@np.errstate(over="ignore")
def _fit_logistic_batch(
    design: np.ndarray,
    offset: np.ndarray | None,
    events: np.ndarray,
    weights: np.ndarray,
    params: np.ndarray,
    penalty: float = 0.0,
) -> np.ndarray:
    """Fit one logistic regression per resample by Newton's method, with NaN where it does not converge.

    `design`, ``(n_params, n_rows)``, and `offset`, ``(n_rows,)``, may have a leading axis of resamples. `params`,
    ``(n_resamples, n_params)``, holds the starting values, or NaN to skip a resample, and is updated in place.
    `penalty` is a ridge penalty on all but the first parameter. A step is halved if the directional derivative at its
    end is below -1/4 of that at its start.
    """
    n_params, active = params.shape[1], np.flatnonzero(np.isfinite(params).all(axis=1))
    params[~np.isfinite(params).all(axis=1)] = np.nan
    penalties = penalty * (np.arange(n_params) > 0)
    nonevent_totals = np.vecdot(design, (weights * ~events)[:, None])
    products = (design[..., None, :] * design[..., None, :, :]).reshape(*design.shape[:-2], n_params**2, -1)
    step, derivative = np.zeros_like(params), np.zeros(len(weights))
    for _ in range(200):
        if not len(active):
            break
        rows = slice(None) if len(active) == len(weights) else active
        columns, active_weights = design[rows] if design.ndim == 3 else design, weights[rows]
        eta = (params[rows, None] @ columns)[:, 0] if design.ndim == 3 else params[rows] @ columns
        if offset is not None:
            eta += offset[rows] if offset.ndim == 2 else offset
        complement = np.reciprocal(np.add(np.exp(eta, out=eta), 1, out=eta), out=eta)  # 1 - P(event)
        weighted = active_weights * complement
        gradient = np.vecdot(columns, weighted[:, None]) - nonevent_totals[rows] - penalties * params[rows]
        weighted *= np.subtract(1, complement, out=complement)
        information = np.vecdot(products[rows] if design.ndim == 3 else products, weighted[:, None])
        information = information.reshape(-1, n_params, n_params) + np.diag(penalties + 1e-12)
        newton_step = np.linalg.solve(information * (1 + 1e-12 * np.eye(n_params)), gradient[..., None])[..., 0]
        newton_step /= np.maximum(np.abs(newton_step).max(axis=1, keepdims=True) / 10, 1)
        is_overshoot = np.vecdot(gradient, step[active]) < -0.25 * derivative[active]
        step[active] = np.where(is_overshoot[:, None], step[active] / 2, newton_step)
        derivative[active] = np.where(is_overshoot, derivative[active] / 2, np.vecdot(gradient, newton_step))
        params[active] += np.where(is_overshoot[:, None], -step[active], newton_step)
        active = active[is_overshoot | (np.abs(newton_step).max(axis=1) > 1e-4)]
    params[active] = np.nan
    return params
