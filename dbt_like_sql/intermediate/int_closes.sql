-- Grain: one row per authority and day of `int_levels`: the level at which the day ends, and how
-- far levels strayed within each of the three days before it.
select
    series_id,
    day_id,
    arg_max(hour_level, hour_id) as closing_level,
    median(mad(hour_level)) over (
        partition by series_id order by day_id range between 3 preceding and 1 preceding
    ) as noise
from int_levels
group by series_id, day_id
