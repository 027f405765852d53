"""Each model and method's errors by level, and which of the differences are significant."""

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import significance
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.summaries.scores import (
    by_level,
    on_every_day,
    read_scores,
    relative_mae,
    step_weighted_mean,
)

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
    dataset: Dataset, days: DayRange, lead: int = 1, within_model: bool = False
) -> pl.DataFrame:
    """One row per level, model and method that was scored on every day, lowest MASE first.

    A model's methods are ranked among themselves if `within_model`, and else with all others.

    Columns:
        mae, rmse, mase, relative_mae, steps: Each series' score, averaged over the level.
        worst_mase: Of any one series on any one day.
        rank, critical_difference, among_best: From ranking each day's MASE of the level. The last
            two are null with too few days, or nothing to compare.
        vs_base: The change in MASE from the model's unreconciled forecast; -0.02 is 2% better.
        p_base, p_naive: Diebold-Mariano against that forecast and against seasonal naive, with
            Holm's adjustment over the model's methods.
        label: The caveat, such as `perfect_foresight`, if any of the forecasts had it.
    """
    rows = on_every_day(read_scores(dataset, days).filter(lead=lead))
    scores = by_level(
        rows,
        ["model", "method"],
        mae=step_weighted_mean("mae"),
        rmse=((pl.col("rmse") ** 2 * pl.col("steps")).sum() / pl.col("steps").sum()).sqrt(),
        mase=step_weighted_mean("mase"),
        relative_mae=relative_mae(),
    )
    extremes = rows.group_by(_KEY).agg(
        worst_mase=pl.col("mase").max(),
        label=pl.col("label").filter(pl.col("label") == dataset.tables.names.labels[-1]).first(),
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
            pl.col("level").cast(pl.Enum(dataset.levels)),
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
            *("vs_base", "p_base", "p_naive", "steps", "label"),
        )
        .fill_nan(None)
        .collect()
    )


def study_table(dataset: Dataset, days: DayRange) -> pl.DataFrame:
    """Each model's methods compared, on every lead day that was scored."""
    furthest = read_scores(dataset, days).select(pl.col("lead").max()).collect().item()
    rows = pl.concat(
        comparison(dataset, days, lead, within_model=True).insert_column(
            0, pl.lit(lead).alias("lead")
        )
        for lead in range(1, (furthest or 1) + 1)
    )
    return rows.rename(
        {name: getattr(dataset.tables.names, name) for name in ("lead", "steps", "label")}
    )


def failures(dataset: Dataset, days: DayRange) -> pl.DataFrame:
    """How many forecasts of one series from one origin each model lost, for each reason."""
    return (
        dataset.store.scan(dataset.tables.base, days)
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
        .group_by(*_KEY, "period")
        .agg(loss=step_weighted_mean("mase"), naive=step_weighted_mean("naive_mase").fill_nan(0))
        .filter(pl.len().over("level", "period") == variants.n_unique().over("level"))
        .group_by(_KEY)
        .agg(pl.col("loss", "naive").sort_by("period"))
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
