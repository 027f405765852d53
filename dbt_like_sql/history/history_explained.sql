-- Grain: one row per suspect step that is real after all.
with suspects as (
    select
        history_suspects.*,
        gauges.part,
        gauges.season,
        gauges.first_step,
        gauges.last_step,
        sign(history_suspects.excess) as direction,
        abs(history_suspects.excess) as size,
        size < ln(5) as is_moderate
    from history_suspects
    inner join history_gauges as gauges on history_suspects.track = gauges.track
),

-- The same happened a year or a cycle away. Chance would often match a movable feast's many dates.
echoes as (
    select
        suspects.track,
        suspects.step,
        suspects.run_start,
        suspects.size,
        suspects.direction,
        suspects.run_end = suspects.last_step as is_open,
        suspects.step + lags.lag_steps as other_step
    from suspects
    cross join history_lags as lags
    where
        abs(lags.lag_steps) > greatest(suspects.run_end - suspects.run_start, 1)
        and (lags.is_yearly or abs(lags.lag_steps) > suspects.season)
        and (suspects.is_moderate or not lags.is_movable)
),

recurring as (
    select
        echoes.track,
        echoes.step
    from echoes
    inner join history_excess as peers
        on echoes.track = peers.track and echoes.other_step = peers.step
    where
        echoes.direction * peers.excess > echoes.size / 2
        or echoes.is_open and echoes.direction * peers.rise > 0.7 * echoes.size
),

-- Peaks of this size are the series' habit, as on each payday, unless the size is absurd.
habitual as (
    select
        suspects.track,
        suspects.step
    from suspects
    inner join suspects as peers
        on suspects.track = peers.track and suspects.direction = peers.direction
    where
        suspects.reason != 'outage' and peers.reason != 'outage'
        and peers.size > 0.6 * suspects.size and suspects.size < ln(50)
    group by suspects.track, suspects.step
    having
        count(distinct peers.run_start) >= 3
        and count(*) >= 0.025 * max(suspects.last_step - suspects.first_step)
),

-- With no earlier year to check it against, a peak may be a feast. A partition keeps it, since it
-- is never judged again. Otherwise it needs no later year either, and many series must share it.
feasts as (
    select
        suspects.track,
        suspects.step,
        suspects.run_end < suspects.last_step
        and suspects.step + rules.year_steps > suspects.last_step as is_unchecked
    from suspects
    cross join history_rules as rules
    where
        suspects.direction > 0 and suspects.is_moderate
        and suspects.step - rules.year_steps < suspects.first_step
    qualify
        rules.is_partitioned and not rules.is_within_day
        or is_unchecked
        and count(*) filter (is_unchecked) over (partition by suspects.part, suspects.step) >= 3
),

-- Rounded to whole numbers, whose sums are the same in any order.
pairs as (
    select
        cells.track,
        cells.step,
        covariates.covariate,
        (1000 * cells.excess)::bigint as y,
        (1000 * covariates.share_of_range)::bigint as x
    from history_excess as cells
    inner join history_covariates as covariates
        on cells.track = covariates.track and cells.step = covariates.step
    where cells.track in (select history_suspects.track from history_suspects)
),

slopes as (
    select
        track,
        covariate,
        sum(x) / count(*) as mean_x,
        (count(*) * sum(x * y) - sum(x) * sum(y))
        / nullif(count(*) * sum(x * x) - sum(x) * sum(x), 0) as slope
    from pairs
    group by track, covariate
),

driven as (
    select
        suspects.track,
        suspects.step
    from suspects
    inner join pairs on suspects.track = pairs.track and suspects.step = pairs.step
    inner join slopes on pairs.track = slopes.track and pairs.covariate = slopes.covariate
    where slopes.slope * (pairs.x - slopes.mean_x) / pairs.y > 0.3
)

select * from recurring
union distinct
select * from habitual
union distinct
select
    track,
    step
from feasts
union distinct
select * from driven
