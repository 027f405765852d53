"""The structural model at one node. It takes covariates and holidays itself, unadjusted."""

from contextlib import suppress

import numpy as np
from scipy.special import ndtr

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.backtest import LONGEST_WINDOW, SPREAD_SCORES, Plan, Run, naive
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.structural.design import Design
from hts_pipeline.forecasting.structural.fitting import FEWEST_VALUES, Chain, run_chain
from hts_pipeline.forecasting.structural.form import Form
from hts_pipeline.forecasting.structural.inputs import Inputs, clock_of
from hts_pipeline.forecasting.structural.paths import paths

# Past origins need means alone, which settle in fewer sweeps than the future's tails.
_PAST_SWEEPS, _FUTURE_SWEEPS = 12, 60
_DRAWS, _DRAWN_VALUES = 2000, 2_000_000


def run_structural(form: str, y: Floats, covariates: Floats, plan: Plan) -> tuple[Run, bool]:
    """The run, and whether its forecast of the future is the naive one instead."""
    frequency, count = plan.frequency, len(y) + plan.horizon
    dated = frequency.unit != "number" and plan.seasons == frequency.seasons
    inputs = Inputs(
        clock_of(frequency.times(count)) if dated else np.arange(float(count)),
        {f"covariate {number}": values for number, values in enumerate(covariates)},
        plan.holidays[:1] if frequency.days < 1 else plan.holidays,
    )
    begins, random = int(np.isnan(y).sum()), np.random.default_rng(0)
    forecasts: list[Floats] = []
    residuals = np.full((len(plan.folds), plan.residuals), np.nan)
    for number, origins in enumerate(plan.folds):
        cutoff, is_future = origins[0], origins[0] == len(y)
        steps = plan.horizon if is_future else plan.reach
        span = slice(max(begins, cutoff - LONGEST_WINDOW), cutoff)
        chain = None
        if len(y[span]) >= FEWEST_VALUES and np.ptp(y[span]) > 0:
            design = Design.of(Form.named(form), inputs[span], dated, plan.season)
            sweeps, draws = _PAST_SWEEPS, 1
            if is_future:
                sweeps, draws = _FUTURE_SWEEPS, min(_DRAWS, _DRAWN_VALUES // steps)
            with suppress(InputError, np.linalg.LinAlgError):
                chain = run_chain(y[span], inputs[span], design, sweeps, draws, random)
        if chain is None:
            ahead, fitted = naive([y[begins:origin] for origin in origins], steps)
        else:
            ahead, fitted = _forecasts(chain, y, inputs, span.start, origins, steps, plan.window)
        forecasts += ahead
        errors = (y[cutoff - len(fitted) : cutoff] - fitted)[-plan.residuals :]
        residuals[number, plan.residuals - len(errors) :] = errors
    *past, future = forecasts
    if chain is None or _mostly_repeats(chain):
        return Run(np.column_stack(past), future, residuals), chain is None
    drawn = chain.scaling.restored(np.sum([*paths(chain, inputs[len(y) :], random).values()], 0))
    spread = np.quantile(drawn, ndtr(SPREAD_SCORES), axis=1).T - future[:, None]
    return Run(np.column_stack(past), future, residuals, spread), False


def _mostly_repeats(chain: Chain) -> bool:
    """As sparse sales do. Student-t noise then takes every other value for an outlier.

    The posterior has no width and ignores those values, so the level weighs all alike instead, and
    the intervals come from the backtest's errors.
    """
    return bool(np.mean(np.diff(chain.y) == 0) > 0.5)


def _forecasts(
    chain: Chain, y: Floats, inputs: Inputs, start: int, origins: Ints, steps: int, window: int
) -> tuple[list[Floats], Floats]:
    """A forecast from each origin, and the fitted values before the first."""
    estimate, start = chain.estimate(), max(start, origins[0] - window)
    robust = not _mostly_repeats(chain)
    each = [estimate.forecast(y[start:at], inputs[start : at + steps], robust) for at in origins]
    return [ahead for _, ahead in each], each[0][0]
