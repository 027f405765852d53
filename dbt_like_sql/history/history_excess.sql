-- Grain: one row per steady track and step with a value, except its habitual zeros.
-- `excess` is the log of the value over what its season and the steps around it suggest.
with known as (
    select
        track,
        step,
        given
    from history_members
    where given is not null
    union all
    select
        track,
        step,
        given
    from history_pools
),

phases as (
    select
        known.track,
        known.step % gauges.season as phase,
        count(*) as steps,
        count(*) filter (known.given = 0) as zeros,
        gauges.season > 1 and zeros >= greatest(2, 0.6 * steps) as is_idle
    from known
    inner join history_gauges as gauges on known.track = gauges.track
    group by known.track, phase, gauges.season
),

steady as (
    select track
    from phases
    where not is_idle
    group by track
    having sum(zeros) <= 0.2 * sum(steps)
),

logs as (
    select
        known.track,
        known.step,
        phases.phase,
        gauges.season,
        (gauges.last_step - known.step) // gauges.season as cycle_number,
        abs(known.given) <= 0.005 * gauges.usual_size as is_zero,
        gauges.usual_sign * sign(known.given) * ln(1 + abs(known.given) / gauges.bend) as height,
        ln(1 + gauges.usual_size / gauges.bend) as usual_height
    from known
    inner join steady on known.track = steady.track
    inner join history_gauges as gauges on known.track = gauges.track
    inner join phases on known.track = phases.track and known.step % gauges.season = phases.phase
    where not (phases.is_idle and known.given = 0)
),

cycle_levels as (
    select
        track,
        cycle_number,
        quantile_disc(height, 0.5) as level
    from logs
    where season > 1 and not is_zero
    group by track, cycle_number
),

shapes as (
    select
        logs.track,
        logs.phase,
        median(logs.height - cycle_levels.level) as shape
    from logs
    inner join cycle_levels
        on logs.track = cycle_levels.track and logs.cycle_number = cycle_levels.cycle_number
    where logs.height != 0
    group by logs.track, logs.phase
    having count(*) >= 3
),

adjustments as (
    select
        logs.*,
        rules.reach_steps,
        logs.height - coalesce(shapes.shape, 0) as adjusted
    from logs
    cross join history_rules as rules
    left join shapes on logs.track = shapes.track and logs.phase = shapes.phase
)

select
    track,
    step,
    is_zero,
    height,
    adjusted,
    adjusted - lag(adjusted) over (partition by track order by step) as rise,
    -- The median of a short list takes under half the time of a windowed median.
    adjusted - coalesce(list_median(list(if(is_zero, null, adjusted)) over (
        partition by track order by step
        rows between reach_steps preceding and reach_steps following
    )), usual_height) as excess
from adjustments
