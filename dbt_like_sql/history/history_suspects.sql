-- Grain: one row per track and step that stands out, in a run that the series soon comes back
-- from, or that is too new to call a change of level. Sizes are in logs: 0.5 is a factor of 1.65.
with spreads as (
    select
        track,
        count(*) as steps,
        quantile_disc(excess, [0.1, 0.9]) as deciles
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
        (spreads.deciles[2] - spreads.deciles[1]) / 2 as either_way,
        multiple * greatest(spreads.deciles[2], 0.7 * either_way) as rise_limit,
        multiple * greatest(-spreads.deciles[1], 0.7 * either_way) as fall_limit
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

nearby as (
    select
        far.*,
        near.height as near_height,
        far.direction * (far.adjusted - near.adjusted) / abs(far.excess) as way_back
    from far
    inner join history_excess as near on far.track = near.track and far.near_step = near.step
),

-- A run is bounded by the nearest steps that are at least half way back.
bounds as (
    select
        track,
        step,
        height,
        excess,
        direction,
        max(near_step) filter (way_back > 0.5 and near_step < step) as step_before,
        min(near_step) filter (way_back > 0.5 and near_step > step) as step_after,
        arg_max(near_height, near_step) filter (way_back > 0.5 and near_step < step)
            as height_before,
        arg_min(near_height, near_step) filter (way_back > 0.5 and near_step > step)
            as height_after,
        least(
            arg_max(way_back, near_step) filter (way_back > 0.5 and near_step < step),
            arg_min(way_back, near_step) filter (way_back > 0.5 and near_step > step)
        ) as least_way_back,
        count(*) filter (near_height = height) as repeats
    from nearby
    group by all
),

spikes as (
    select
        bounds.track,
        bounds.step,
        bounds.excess,
        coalesce(bounds.step_before + 1, limits.first_step) as run_start,
        coalesce(bounds.step_after - 1, limits.last_step) as run_end,
        case
            when bounds.direction > 0 then 'spike'
            when run_start = limits.last_step and not rules.is_within_day then 'unfinished'
            else 'dip'
        end as reason
    from bounds
    cross join history_rules as rules
    inner join limits on bounds.track = limits.track
    where
        run_end - run_start < case
            when bounds.step_before is not null and bounds.step_after is not null
                then rules.spike_steps
            -- A meter that is stuck at an absurd value has not changed its level.
            when bounds.repeats > run_end - run_start and abs(bounds.excess) > ln(200)
                then rules.spike_steps
            else 2
        end
        -- Faults come and go at once. A real peak builds or fades.
        and (1 - bounds.least_way_back) * abs(bounds.excess)
        < greatest(0.2 * abs(bounds.excess), 0.4 * limits.rise_limit)
        -- It must stand out as reported too, or a peak that moved would leave a dip behind.
        and (
            reason = 'unfinished' and limits.cycles >= 4
            or least(
                bounds.direction * (bounds.height - bounds.height_before),
                bounds.direction * (bounds.height - bounds.height_after)
            ) > abs(bounds.excess) / 3
        )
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
