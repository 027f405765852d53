-- Grain: one row per authority and hour at which its level moves by over a quarter, at once or
-- across a gap. `size` is in logs. A storm's fall is no leap, since it goes on for hours.
-- Looks back 14 days, and forward to `known_day_id`.
with hours as (
    select
        series_id,
        hour_id,
        day_id,
        hour_level,
        lead(hour_id) over in_time as next_hour_id,
        lead(hour_level) over in_time as next_level,
        lag(hour_id) over in_time as previous_hour_id,
        lag(hour_id, 3) over in_time as earliest_hour_id,
        lag(hour_level) over in_time as level_1,
        lag(hour_level, 2) over in_time as level_2,
        lag(hour_level, 3) over in_time as level_3
    from int_levels
    window in_time as (partition by series_id order by hour_id)
),

-- The middle one of three hours is neither a spike nor an hour that the move splits in two.
moves as (
    select
        series_id,
        hour_id,
        day_id,
        previous_hour_id,
        next_hour_id // 24 as next_day_id,
        greatest(least(level_1, level_2), least(greatest(level_1, level_2), level_3))
            as level_before,
        sign(hour_level - level_before) as direction,
        abs(hour_level - level_before) as size,
        direction * (hour_level - level_1) as last_step,
        direction * (level_1 - level_2) as step_before,
        least(size, last_step) > 0.69 as is_sheer,
        is_sheer or last_step > 0.85 * size as is_single,
        next_hour_id - hour_id <= 3 and direction * (next_level - hour_level) < 0.15 as settles
    from hours
    where
        hour_id - earliest_hour_id <= 14 * 24
        and size > 0.29
        and last_step > 0.1
        and least(step_before, direction * (level_2 - level_3)) < 0.15
),

leaps as (
    select
        series_id,
        hour_id,
        day_id,
        previous_hour_id,
        level_before,
        direction,
        size,
        if(step_before > 0.1 and previous_hour_id = hour_id - 1, hour_id - 1, hour_id)
            as first_hour_id,
        if(is_sheer, day_id, next_day_id) as known_day_id
    from moves
    where is_sheer or (settles and (is_single or size > 0.69))
),

reporting as (
    select
        day_id,
        count(*) as authorities
    from int_day_levels
    group by day_id
)

select
    leaps.series_id,
    leaps.hour_id,
    leaps.day_id,
    leaps.first_hour_id,
    leaps.previous_hour_id,
    leaps.known_day_id,
    leaps.level_before,
    leaps.direction,
    leaps.size,
    count(distinct leaps.series_id) over (partition by leaps.known_day_id, leaps.direction)
    > greatest(reporting.authorities / 2, 1) as is_shared
from leaps
inner join reporting on leaps.known_day_id = reporting.day_id
