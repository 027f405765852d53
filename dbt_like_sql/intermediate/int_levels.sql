-- Grain: one row per authority and hour with a positive value that is no repeat, however absurd.
-- `hour_level` is log demand less the hour's usual place in the day. Looks back 12 days.
with hours as (
    select
        series_id,
        hour_id,
        day_id,
        reason is null as is_plausible,
        ln(reported_mw) as log_mw,
        ln(reported_mw / day_median_mw) as place_in_day
    from int_plausible
    where is_measured
),

-- The median of a list takes a third of the time of a windowed median.
shapes as (
    select
        series_id,
        hour_id,
        day_id,
        is_plausible,
        log_mw,
        list(place_in_day) over (
            partition by series_id, hour_id % 24
            order by day_id range between 10 preceding and 1 preceding
        ) as places
    from hours
)

select
    series_id,
    hour_id,
    day_id,
    is_plausible,
    log_mw - if(len(places) >= 3, list_median(places), 0) as hour_level
from shapes
