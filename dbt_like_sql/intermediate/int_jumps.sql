-- Grain: one row per authority and hour at which demand leaves its recent level abruptly.
-- `size` is in logs, and `tolerance` is the size beyond which this authority's steps are rare.
-- Looks back 7 days.
with steps as (
    select
        series_id,
        hour_id,
        day_id,
        hour_level,
        step
    from int_steps
),

days as (
    select
        series_id,
        day_id,
        median(hour_level) as day_level,
        quantile_cont(abs(step), 0.75) as roughness
    from steps
    group by series_id, day_id
),

tolerances as (
    select
        series_id,
        day_id,
        day_level,
        median(day_level) over last_week as week_level,
        greatest(0.12, 6 * median(roughness) over last_week) as tolerance
    from days
    window last_week as (
        partition by series_id order by day_id range between 7 preceding and current row
    )
),

-- The first hour after a gap has no step, so it is compared with its day or its week.
abrupt as (
    select
        steps.series_id,
        steps.hour_id,
        steps.hour_level,
        tolerances.week_level,
        tolerances.tolerance,
        least(tolerances.tolerance, greatest(0.3, 0.27 * tolerances.tolerance)) as threshold,
        steps.step is null as follows_gap,
        abs(steps.hour_level - tolerances.week_level) > 0.6 as is_far,
        coalesce(
            steps.step, steps.hour_level - if(is_far, tolerances.week_level, tolerances.day_level)
        ) as size
    from steps
    inner join tolerances
        on steps.series_id = tolerances.series_id and steps.day_id = tolerances.day_id
    where abs(size) > threshold
),

hours_before as (
    select
        series_id,
        hour_id,
        size,
        unnest(range(hour_id - 13, hour_id)) as earlier_hour_id
    from abrupt
),

recent as (
    select
        hours_before.series_id,
        hours_before.hour_id,
        median(steps.hour_level) as recent_level,
        arg_max(steps.step, steps.hour_id) as previous_step,
        max(-sign(hours_before.size) * steps.step) as largest_opposite_step
    from hours_before
    inner join steps
        on hours_before.series_id = steps.series_id and hours_before.earlier_hour_id = steps.hour_id
    group by hours_before.series_id, hours_before.hour_id
),

in_context as (
    select
        abrupt.series_id,
        abrupt.hour_id,
        abrupt.tolerance,
        abrupt.threshold,
        abrupt.follows_gap,
        abrupt.is_far,
        abrupt.hour_level,
        abrupt.week_level,
        recent.recent_level,
        abrupt.hour_level - abrupt.size as previous_level,
        sign(abrupt.size) * recent.previous_step > abrupt.tolerance as carries_on,
        recent.largest_opposite_step > abrupt.threshold as reverses,
        abs(abrupt.hour_level - recent.recent_level) <= abs(previous_level - recent.recent_level)
            as heads_back,
        abs(previous_level - abrupt.week_level)
        > greatest(0.35, abs(abrupt.hour_level - abrupt.week_level)) as recovers,
        -- Where one spike swings straight into another, the hour before is no baseline.
        sign(abrupt.size) * (recent.recent_level - previous_level) > abrupt.threshold
        and reverses as swings
    from abrupt
    left join recent on abrupt.series_id = recent.series_id and abrupt.hour_id = recent.hour_id
)

select
    series_id,
    hour_id,
    tolerance,
    threshold,
    follows_gap,
    if(swings, recent_level, previous_level) as level_before,
    hour_level - level_before as size,
    -- Such a jump may well be real, so it takes a jump back to make it a spike.
    coalesce(if(
        follows_gap,
        not is_far or abs(recent_level - week_level) > 0.6,
        (carries_on and abs(size) < 1.5) or heads_back or recovers
    ), false) as is_explained
from in_context
-- The end of a spike is not the start of another.
where follows_gap or not coalesce(heads_back and reverses, false)
