-- Grain: one row per fit, authority with a gap, and hour of the fit's calendar.
-- Moves into `expected` the daily shape that its residuals have had in the last week, and
-- measures the level of what remains over the last day and the last week.
with hours as (
    select
        fit_id,
        series_id,
        hour_id,
        left_hour_id,
        right_hour_id,
        expected,
        residual
    from int_expected
),

days as (
    select
        fit_id,
        series_id,
        hour_id // 24 as day_id,
        avg(residual::decimal(9, 5)) as day_residual
    from hours
    group by fit_id, series_id, day_id
    having count(residual) >= 12
),

centred as (
    select
        hours.fit_id,
        hours.series_id,
        hours.hour_id,
        hours.left_hour_id,
        hours.right_hour_id,
        hours.expected,
        hours.residual,
        fill_series.baseline_days,
        (hours.residual - days.day_residual)::decimal(9, 5) as place_in_day
    from hours
    inner join fill_series
        on hours.fit_id = fill_series.fit_id and hours.series_id = fill_series.series_id
    left join days
        on
            hours.fit_id = days.fit_id
            and hours.series_id = days.series_id
            and hours.hour_id // 24 = days.day_id
),

-- The last two days count double; a shape seen on few days is shrunk towards the baseline's.
shaped as (
    select
        fit_id,
        series_id,
        hour_id,
        left_hour_id,
        right_hour_id,
        expected,
        residual,
        (coalesce(sum(place_in_day) over week, 0) + coalesce(sum(place_in_day) over two_days, 0))
        / (count(place_in_day) over week + count(place_in_day) over two_days + baseline_days)
            as shape
    from centred
    window
        same_hour as (partition by fit_id, series_id, hour_id % 24 order by hour_id),
        week as (same_hour rows between 7 preceding and 1 preceding),
        two_days as (same_hour rows between 2 preceding and 1 preceding)
)

select
    fit_id,
    series_id,
    hour_id,
    left_hour_id,
    right_hour_id,
    expected + shape as expected,
    residual - shape as residual,
    avg((residual - shape)::decimal(9, 5)) over last_day as day_level,
    avg((residual - shape)::decimal(9, 5)) over last_week as week_level,
    count(residual) over last_day as day_hours,
    count(residual) over last_week as week_hours
from shaped
window
    in_time as (partition by fit_id, series_id order by hour_id),
    last_day as (in_time rows 23 preceding),
    last_week as (in_time rows 167 preceding)
