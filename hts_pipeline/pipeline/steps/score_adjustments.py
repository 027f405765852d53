"""The columns of `forecast_metrics` that tell whether people's changes and forecasts help."""

from collections.abc import Mapping

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import in_blocks
from hts_pipeline.pipeline.adjustments.outside_forecasts import read_outside
from hts_pipeline.pipeline.arrays import read_issued
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import QUANTILES


def adjustment_scores(
    run: Run, days: DayRange, actuals: Floats, published: Mapping[str, Floats]
) -> dict[str, Floats]:
    """Score the adjusted and the outside forecasts, each beside the published one.

    Args:
        run: Its series are the rows.
        days: The partitions at whose ends the origins are.
        actuals: (series, origins, horizon), NaN where they are not scored.
        published: `forecast` and the quantiles, in that shape.

    Returns:
        Columns as (series, origins, lead partitions). Those with nothing to score are left out.
    """
    steps, horizon, ours = run.tables.names.steps, actuals.shape[2], published["forecast"]
    columns: dict[str, Floats] = {}

    def add(count: str, is_scored: np.ndarray, **losses: Floats) -> None:
        for name, loss in losses.items():
            blocks = in_blocks(np.where(is_scored, loss, np.nan), run.partitions.steps)
            columns[name] = metrics.mean(blocks)
            columns[count] = np.where(np.isnan(columns[name]), np.nan, metrics.count(blocks))

    def crps(forecast: Mapping[str, Floats], actuals: Floats) -> Floats:
        return metrics.crps(actuals, [forecast[name] for name in QUANTILES], [*QUANTILES.values()])

    if run.store.files(table := run.tables.adjusted, days):
        names = ["forecast", "scored_forecast", *QUANTILES]
        adjusted = read_issued(run, table, days, horizon, names)
        scored = adjusted["scored_forecast"]
        add(
            f"adjusted_{steps}",
            abs(scored - ours) > 0,
            adjusted_mae=abs(actuals - scored),
            untouched_mae=abs(actuals - ours),
            # The stored quantiles follow the scored forecast, wherever that differs.
            adjusted_crps=crps(adjusted, actuals + adjusted["forecast"] - scored),
            untouched_crps=crps(published, actuals),
        )
    if run.store.files(run.tables.outside):
        outside = read_outside(run, days, horizon)
        errors = {"outside_mae": outside, f"mae_on_outside_{steps}": ours}
        losses: dict[str, Floats] = {name: abs(actuals - values) for name, values in errors.items()}
        add(f"outside_{steps}", ~np.isnan(outside + ours), **losses)
    return columns
