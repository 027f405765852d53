-- Grain: one row per track and step that stands out, in a run that the series soon comes back
-- from, or that is too new to call a change of level. Sizes are in logs: 0.5 is a factor of 1.65.
with spreads as (
    select
        track,
        count(*) as steps,
        -- In a short series the decile could be the fault itself.
        least(quantile_disc(excess, 0.9), max(excess, 3)[if(steps < 15, 2, 3)]) as upper_decile,
        least(quantile_disc(-excess, 0.9), max(-excess, 3)[if(steps < 15, 2, 3)]) as lower_decile
    from history_excess
    where not is_zero
    group by track
),

-- Four times a decile is five standard deviations. Few cycles or steps understate the noise.
limits as (
    select
        gauges.*,
        spreads.steps,
        4 * (1 + 2 / gauges.cycles + 4 / spreads.steps) as multiple,
        (spreads.upper_decile + spreads.lower_decile) / 2 as either_way,
        multiple * greatest(spreads.upper_decile, 0.7 * either_way) as rise_limit,
        multiple * greatest(spreads.lower_decile, 0.7 * either_way) as fall_limit
    from history_gauges as gauges
    inner join spreads on gauges.track = spreads.track
),

far as (
    select
        cells.*,
        sign(cells.excess) as direction,
        unnest(generate_series(cells.step - rules.reach_steps, cells.step + rules.reach_steps))
            as near_step
    from history_excess as cells
    cross join history_rules as rules
    inner join limits on cells.track = limits.track
    where
        not cells.is_zero
        and (
            cells.excess > greatest(limits.rise_limit, 0.5)
            -- An unfinished period is common, so a smaller fall in the last step counts.
            or -cells.excess > greatest(
                limits.fall_limit,
                if(cells.step = limits.last_step and not rules.is_within_day, 0.2, 0.5)
            )
        )
),

-- A run is bounded by the nearest steps that are at least half way back.
nearby as (
    select
        far.*,
        near.height as near_height,
        far.direction * (far.adjusted - near.adjusted) / abs(far.excess) as way_back,
        max(near.step) filter (way_back > 0.5 and near.step < far.step)
            over (partition by far.track, far.step) as step_before,
        min(near.step) filter (way_back > 0.5 and near.step > far.step)
            over (partition by far.track, far.step) as step_after,
        coalesce(near.step in (step_before, step_after), false) as is_bound,
        coalesce(near.step > step_before, true) and coalesce(near.step < step_after, true)
            as is_in_run
    from far
    inner join history_excess as near on far.track = near.track and far.near_step = near.step
),

runs as (
    select
        track,
        step,
        excess,
        min(near_step) filter (is_in_run) as run_start,
        max(near_step) filter (is_in_run) as run_end,
        count(*) filter (is_in_run) as run_steps,
        count(*) filter (is_bound) as bounds,
        bool_and(near_height = height) filter (is_in_run) as is_flat,
        max(way_back) filter (is_bound) as most_way_back,
        min(direction * (height - near_height)) filter (is_bound) as least_jump
    from nearby
    group by track, step, excess
),

spikes as (
    select
        runs.track,
        runs.step,
        runs.excess,
        runs.run_start,
        runs.run_end,
        case
            when runs.excess > 0 then 'spike'
            when runs.run_start = limits.last_step and not rules.is_within_day then 'unfinished'
            else 'dip'
        end as reason
    from runs
    cross join history_rules as rules
    inner join limits on runs.track = limits.track
    where
        -- A third step makes a change of level, unless a meter is stuck at an absurd value.
        runs.run_steps
        <= if(runs.bounds = 2 or runs.is_flat and abs(runs.excess) > ln(200), rules.spike_steps, 2)
        -- A peak that both builds and fades is real.
        and (1 - runs.most_way_back) * abs(runs.excess)
        < greatest(0.2 * abs(runs.excess), 0.4 * limits.rise_limit)
        -- It must stand out as reported too, or a peak that moved would leave a dip behind.
        and (runs.least_jump > abs(runs.excess) / 3 or reason = 'unfinished' and limits.cycles >= 4)
),

zero_cells as (
    select
        cells.track,
        cells.step,
        cells.excess,
        cells.is_zero,
        count(*) filter (not cells.is_zero)
            over (partition by cells.track order by cells.step rows unbounded preceding)
            as run_number
    from history_excess as cells
    where
        cells.track in (
            select zeros.track from history_excess as zeros
            where zeros.is_zero
        )
    qualify cells.is_zero
),

zero_runs as (
    select
        track,
        run_number,
        min(step) as run_start,
        max(step) as run_end,
        count(*) as run_steps,
        arg_min(excess, step) as first_excess,
        count(*) over (partition by track) as runs
    from zero_cells
    group by track, run_number
),

outages as (
    select
        zero_cells.track,
        zero_cells.step,
        zero_cells.excess,
        zero_runs.run_start,
        zero_runs.run_end,
        'outage' as reason
    from zero_cells
    cross join history_rules as rules
    inner join zero_runs
        on zero_cells.track = zero_runs.track and zero_cells.run_number = zero_runs.run_number
    inner join limits on zero_cells.track = limits.track
    where
        zero_runs.runs <= 2 + 0.03 * limits.steps
        and zero_runs.run_steps
        <= if(zero_runs.run_end = limits.last_step, rules.open_outage_steps, rules.outage_steps)
        -- Several zeros in a row are less likely than one.
        and -zero_runs.first_excess * sqrt(zero_runs.run_steps)
        > greatest(0.75 * limits.fall_limit, 0.7)
)

select * from spikes
union all
select * from outages
