"""Times without offsets, read on the clock of a time zone."""

import polars as pl


def in_zone(times: pl.Series, series: list[pl.Series], zone: str) -> pl.Series:
    """`times` as instants. Within each series, a repeat of the hour that clocks go back is later.

    Midnights are dates, and a clock that shows the hour skipped in spring is not this zone's, so
    both stay as they are.
    """
    if times.dtype != pl.Datetime("us", None) or (times == times.dt.truncate("1d")).all():
        return times
    early = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    if early.null_count() > times.null_count():
        return times
    late = times.dt.replace_time_zone(zone, ambiguous="latest")
    if early.equals(late):
        return early
    keys = {f"key{number}": key for number, key in enumerate(series)}
    time, own = pl.col("time"), [pl.col(key) for key in keys] or [pl.lit(0)]
    is_newest_first = (time.first() > time.last()).over(own)
    is_later = (
        pl.when(is_newest_first)
        .then(~pl.struct(*keys, time).is_last_distinct())
        .otherwise(~pl.struct(*keys, time).is_first_distinct())
    )
    return late.zip_with(pl.DataFrame({"time": times, **keys}).select(is_later).to_series(), early)
