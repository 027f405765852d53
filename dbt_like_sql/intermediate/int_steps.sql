-- Grain: one row per authority and plausible hour.
-- `hour_level` is log demand less the hour's usual place in the day, and `step` is its change
-- since the plausible hour before: near zero, unless something abrupt happened.
-- Looks back 11 days.
with hours as (
    select
        series_id,
        hour_id,
        day_id,
        ln(reported_mw) as log_mw,
        ln(reported_mw / day_median_mw) as place_in_day
    from int_plausible
    where reason is null
),

levels as (
    select
        series_id,
        hour_id,
        day_id,
        log_mw - if(
            count(*) over same_hour >= 3, median(place_in_day) over same_hour, 0
        ) as hour_level
    from hours
    window same_hour as (
        partition by series_id, hour_id % 24
        order by day_id range between 10 preceding and 1 preceding
    )
)

select
    series_id,
    hour_id,
    day_id,
    hour_level,
    if(
        hour_id - lag(hour_id) over in_time <= 3, hour_level - lag(hour_level) over in_time, null
    ) as step
from levels
window in_time as (partition by series_id order by hour_id)
