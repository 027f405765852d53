-- Grain: one row per leap that stands out of the noise and outlasts its day, and hour from it until
-- demand returns, or for four weeks. The last hour before a return has `return_hour_id`.
-- Looks back 28 days.
with leaps as (
    select
        int_leaps.series_id,
        int_leaps.hour_id as leap_hour_id,
        int_leaps.first_hour_id,
        int_leaps.level_before,
        int_leaps.direction,
        least(int_leaps.size, 1) as yardstick,
        unnest(range(int_leaps.day_id, int_leaps.day_id + 28)) as day_id
    from int_leaps
    inner join int_closes
        on int_leaps.series_id = int_closes.series_id and int_leaps.day_id = int_closes.day_id
    where
        int_leaps.direction * (int_closes.closing_level - int_leaps.level_before) > 0.5 * yardstick
        and int_leaps.size > 6 * coalesce(int_closes.noise, 0)
),

aftermath as (
    select
        leaps.series_id,
        leaps.leap_hour_id,
        int_levels.day_id,
        int_levels.hour_id,
        int_levels.hour_level,
        leaps.direction * (int_levels.hour_level - leaps.level_before) / leaps.yardstick as excess
    from leaps
    inner join int_levels
        on leaps.series_id = int_levels.series_id and leaps.day_id = int_levels.day_id
    where int_levels.hour_id >= leaps.first_hour_id
),

-- A return must hold for three hours.
-- The weather moves the level too, so a step back need not land where the leap began.
returns as (
    select
        series_id,
        leap_hour_id,
        day_id,
        hour_id,
        hour_level,
        lead(hour_id) over in_time as next_hour_id,
        lead(day_id, 2) over in_time as confirmed_day_id,
        hour_id > leap_hour_id
        and (excess < 0.25 or lag(excess, 2, 0) over in_time - excess > 0.5)
        and greatest(excess, lead(excess) over in_time, lead(excess, 2, 1) over in_time) < 0.65
            as is_return
    from aftermath
    window in_time as (partition by series_id, leap_hour_id order by hour_id)
),

ends as (
    select
        series_id,
        leap_hour_id,
        min(if(is_return, greatest(hour_id, confirmed_day_id * 24), leap_hour_id + 28 * 24))
            as end_hour_id
    from returns
    group by series_id, leap_hour_id
    having end_hour_id // 24 > leap_hour_id // 24
)

select
    returns.series_id,
    returns.leap_hour_id,
    returns.day_id,
    returns.hour_id,
    returns.hour_level,
    if(
        returns.next_hour_id = ends.end_hour_id and ends.end_hour_id - returns.hour_id <= 48,
        ends.end_hour_id,
        null
    ) as return_hour_id
from returns
inner join ends on returns.series_id = ends.series_id and returns.leap_hour_id = ends.leap_hour_id
where returns.hour_id < ends.end_hour_id
