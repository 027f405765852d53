-- Grain: one row per authority and hour in a spike, up or down.
-- A spike starts with a jump and ends with a jump back. Storms and load shedding come or go
-- gradually, and a change of level does not come back. Looks back 1 day.
-- The way back from a false level is not the start of a spike.
with starts as (
    select int_jumps.*
    from int_jumps
    anti join int_shifts
        on
            int_jumps.series_id = int_shifts.series_id
            and int_jumps.hour_id = int_shifts.return_hour_id
),

jumps as (
    select
        series_id,
        hour_id as jump_hour_id,
        level_before,
        threshold,
        is_explained,
        sign(size) as direction,
        abs(size) as size,
        -- The more a jump stands out, the longer it takes to believe it.
        if(
            abs(size) > greatest(0.3, 2 * tolerance) and not (is_explained or follows_gap), 24, 6
        ) as longest_hours,
        unnest(generate_series(hour_id, hour_id + longest_hours)) as hour_id
    from starts
),

aftermath as (
    select
        jumps.series_id,
        jumps.jump_hour_id,
        jumps.hour_id,
        jumps.size,
        jumps.threshold,
        jumps.longest_hours,
        jumps.is_explained,
        int_steps.day_id,
        jumps.direction,
        -jumps.direction * int_steps.step as step_back,
        jumps.direction * (int_steps.hour_level - jumps.level_before) as excess
    from jumps
    inner join int_steps
        on jumps.series_id = int_steps.series_id and jumps.hour_id = int_steps.hour_id
),

returns as (
    select
        series_id,
        jump_hour_id,
        min(hour_id) as return_hour_id,
        arg_min(coalesce(step_back > 0.6 * threshold and step_back > excess, true), hour_id)
            as is_abrupt
    from aftermath
    where excess < least(0.5 * size, 0.25)
    group by series_id, jump_hour_id
),

-- A moderate fall that goes on falling is how a hurricane arrives.
collapses as (
    select
        series_id,
        jump_hour_id,
        day_id
    from aftermath
    where hour_id = jump_hour_id + 1 and direction < 0 and size < 0.6 and -step_back > threshold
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
left join collapses
    on
        aftermath.series_id = collapses.series_id
        and aftermath.jump_hour_id = collapses.jump_hour_id
        and aftermath.day_id >= collapses.day_id
where case
    when returns.return_hour_id is not null
        then returns.is_abrupt and aftermath.hour_id < returns.return_hour_id
    -- The day ends before the way back could show, so the jump alone must be convincing.
    else
        (aftermath.day_id + 1) * 24 - aftermath.jump_hour_id <= aftermath.longest_hours
        and aftermath.size > least(1.5 * aftermath.threshold, 0.3)
        and not aftermath.is_explained
        and collapses.series_id is null
end
