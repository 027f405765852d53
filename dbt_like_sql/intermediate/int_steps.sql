-- Grain: one row per authority and plausible hour.
-- `step` is the change of `hour_level` since the plausible hour before: near zero, unless something
-- abrupt happened.
select
    series_id,
    hour_id,
    day_id,
    hour_level,
    if(
        hour_id - lag(hour_id) over in_time <= 3, hour_level - lag(hour_level) over in_time, null
    ) as step
from int_levels
where is_plausible
window in_time as (partition by series_id order by hour_id)
