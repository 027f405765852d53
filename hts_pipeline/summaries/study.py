"""Each model and method's errors by level, and which of the differences are significant."""

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import significance
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.summaries.scores import by_level, on_every_day, over_hours, relative
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import BASE_FORECASTS, FORECAST_METRICS

BASE = "base"
_KEY = ["level", "model", "method"]
_TESTS = {
    "rank": pl.Float64,
    "critical_difference": pl.Float64,
    "among_best": pl.Boolean,
    "p_base": pl.Float64,
    "p_naive": pl.Float64,
}


def comparison(
    store: Store, days: DayRange, lead_day: int = 1, within_model: bool = False
) -> pl.DataFrame:
    """One row per level, model and method that was scored on every day, lowest MASE first.

    A model's methods are ranked among themselves if `within_model`, and else with all others.

    Columns:
        mae, rmse, mase, relative_mae, hours: Each series' score, averaged over the level.
        worst_mase: Of any one series on any one day.
        rank, critical_difference, among_best: From ranking each day's MASE of the level. The last
            two are null with too few days, or nothing to compare.
        vs_base: The change in MASE from the model's unreconciled forecast; -0.02 is 2% better.
        p_base, p_naive: Diebold-Mariano against that forecast and against seasonal naive, with
            Holm's adjustment over the model's methods.
        weather: `perfect_foresight` if any of the forecasts had it, and else null.
    """
    rows = on_every_day(store.scan(FORECAST_METRICS, days).filter(pl.col("lead_day") == lead_day))
    scores = by_level(
        rows,
        ["model", "method"],
        mae=over_hours("mae"),
        rmse=((pl.col("rmse") ** 2 * pl.col("hours")).sum() / pl.col("hours").sum()).sqrt(),
        mase=over_hours("mase"),
        relative_mae=relative(),
    )
    extremes = rows.group_by(_KEY).agg(
        worst_mase=pl.col("mase").max(),
        weather=pl.col("weather").filter(pl.col("weather") == "perfect_foresight").first(),
    )
    families = _daily_losses(rows).partition_by("level", *["model"] * within_model)
    no_tests = pl.DataFrame(schema=dict.fromkeys(_KEY, pl.String) | _TESTS)
    tests = pl.concat([no_tests, *map(_tested, families)])
    base_mase = pl.col("mase").filter(pl.col("method") == BASE).first().over("level", "model")
    # Rounded so that the same forecast, reached by other arithmetic, shows no change.
    change = (pl.col("mase") / base_mase).round(9) - 1
    return (
        scores.join(extremes, on=_KEY)
        .join(tests.lazy(), on=_KEY, how="left")
        .with_columns(vs_base=pl.when(pl.col("method") != BASE).then(change))
        .sort(
            pl.col("level").cast(pl.Enum(LEVELS)),
            *["model"] * within_model,
            pl.col("mase").round_sig_figs(7),
            "model",
            "method",
            nulls_last=True,
        )
        .select(
            *_KEY,
            *("mae", "rmse", "mase", "relative_mae", "worst_mase"),
            *("rank", "critical_difference", "among_best"),
            *("vs_base", "p_base", "p_naive", "hours", "weather"),
        )
        .fill_nan(None)
        .collect()
    )


def study_table(store: Store, days: DayRange) -> pl.DataFrame:
    """Each model's methods compared, on every lead day that was scored."""
    furthest = store.scan(FORECAST_METRICS, days).select(pl.col("lead_day").max()).collect().item()
    return pl.concat(
        comparison(store, days, lead_day, within_model=True).insert_column(
            0, pl.lit(lead_day).alias("lead_day")
        )
        for lead_day in range(1, (furthest or 1) + 1)
    )


def failures(store: Store, days: DayRange) -> pl.DataFrame:
    """How many forecasts of one series from one origin each model lost, for each reason."""
    return (
        store.scan(BASE_FORECASTS, days)
        .drop_nulls("fallback")
        .group_by("model", "fallback")
        .agg(forecasts=pl.struct("origin", "series_id").n_unique())
        .sort("model", "fallback")
        .collect()
    )


def _daily_losses(rows: pl.LazyFrame) -> pl.DataFrame:
    """Each level, model and method's list of daily MASEs, and seasonal naive's on its hours."""
    naive_mase = pl.col("naive_mae") * pl.col("mase") / pl.col("mae")
    variants = pl.struct("model", "method")
    return (
        rows.drop_nulls("mase")
        .with_columns(naive_mase=naive_mase.fill_nan(None))
        .group_by(*_KEY, "day")
        .agg(loss=over_hours("mase"), naive=over_hours("naive_mase").fill_nan(0))
        .filter(pl.len().over("level", "day") == variants.n_unique().over("level"))
        .group_by(_KEY)
        .agg(pl.col("loss", "naive").sort_by("day"))
        .collect()
    )


def _tested(family: pl.DataFrame) -> pl.DataFrame:
    losses, naive = (np.array(family[name].to_list()) for name in ("loss", "naive"))
    p_base, p_naive = np.full((2, len(family)), np.nan)
    is_base = (family["method"] == BASE).to_numpy()
    for model in family["model"].unique():
        own = (family["model"] == model).to_numpy()
        p_naive[own] = significance.holm(significance.diebold_mariano(losses[own], naive[own]))
        if (own & is_base).any():
            p_values = significance.diebold_mariano(losses[own & ~is_base], losses[own & is_base])
            p_base[own & ~is_base] = significance.holm(p_values)
    ranking = significance.rank(losses)
    is_tested = pl.lit(bool(np.isfinite(ranking.critical_difference)))
    return family.select(
        *_KEY,
        rank=ranking.mean_ranks,
        critical_difference=pl.when(is_tested).then(ranking.critical_difference),
        among_best=pl.when(is_tested).then(pl.Series(ranking.among_best)),
        p_base=p_base,
        p_naive=p_naive,
    )
