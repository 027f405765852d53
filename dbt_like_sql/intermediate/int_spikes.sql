-- Grain: one row per authority and hour in a spike, up or down.
-- A spike starts with a jump and ends with a jump back. Storms and load shedding come or go
-- gradually, and a change of level does not come back. Looks back 1 day.
with jumps as (
    select
        series_id,
        hour_id as jump_hour_id,
        level_before,
        tolerance,
        follows_gap,
        previous_step,
        sign(size) as direction,
        abs(size) as size,
        least(tolerance, 0.3) as threshold,
        -- The more a jump stands out, the longer it takes to believe it.
        if(abs(size) > greatest(0.3, 2 * tolerance), 24, 4) as longest_hours,
        unnest(generate_series(hour_id, hour_id + longest_hours)) as hour_id
    from int_jumps
),

aftermath as (
    select
        jumps.series_id,
        jumps.jump_hour_id,
        jumps.hour_id,
        jumps.size,
        jumps.threshold,
        jumps.longest_hours,
        jumps.follows_gap,
        int_steps.day_id,
        jumps.direction * jumps.previous_step as lead_in,
        -jumps.direction * int_steps.step as step_back,
        jumps.direction * (int_steps.level - jumps.level_before) as excess
    from jumps
    inner join int_steps
        on jumps.series_id = int_steps.series_id and jumps.hour_id = int_steps.hour_id
),

returns as (
    select
        series_id,
        jump_hour_id,
        min(hour_id) as return_hour_id,
        arg_min(coalesce(step_back > 0.6 * threshold and step_back > 0.4 * size, true), hour_id)
            as is_abrupt
    from aftermath
    where excess < least(0.5 * size, 0.25)
    group by series_id, jump_hour_id
)

select distinct
    aftermath.series_id,
    aftermath.hour_id::integer as hour_id
from aftermath
left join returns
    on
        aftermath.series_id = returns.series_id
        and aftermath.jump_hour_id = returns.jump_hour_id
        and aftermath.day_id >= returns.return_hour_id // 24
where case
    when returns.return_hour_id is not null
        then returns.is_abrupt and aftermath.hour_id < returns.return_hour_id
    -- The day ends before the way back could show, so the jump alone must be convincing.
    else
        (aftermath.day_id + 1) * 24 - aftermath.jump_hour_id <= aftermath.longest_hours
        and aftermath.size > least(1.5 * aftermath.threshold, 0.3)
        and not aftermath.follows_gap
end
