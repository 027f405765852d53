-- Grain: one row per authority and hour in a flat run, or in a copy of the day before.
-- A run is judged by as much of it as shows by the end of each day. Looks back 2 days.
with reports as (
    select
        series_id,
        hour_id,
        day_id,
        reported_mw
    from stg_demand
    where reported_mw > 0
),

echoes as (
    select
        series_id,
        reported_mw,
        unnest([1, 24]) as lag_hours,
        hour_id + lag_hours as hour_id
    from reports
),

repeats as (
    select
        reports.series_id,
        reports.hour_id,
        reports.day_id,
        reports.reported_mw,
        echoes.lag_hours,
        reports.hour_id - row_number() over (
            partition by reports.series_id, echoes.lag_hours order by reports.hour_id
        ) as run_id
    from reports
    inner join echoes
        on
            reports.series_id = echoes.series_id
            and reports.hour_id = echoes.hour_id
            and reports.reported_mw = echoes.reported_mw
),

runs_by_day as (
    select
        series_id,
        day_id,
        lag_hours,
        min(hour_id) as first_hour_id,
        max(hour_id) as last_hour_id,
        min(reported_mw) as lowest_mw,
        sum(count(*)) over (partition by series_id, lag_hours, run_id order by day_id) as repeats
    from repeats
    group by series_id, lag_hours, run_id, day_id
),

-- A stuck meter may still jitter. Real demand is not this still for so long.
still as (
    select
        later.series_id,
        later.hour_id,
        later.day_id,
        greatest(later.reported_mw, earlier.reported_mw) as high_mw,
        least(later.reported_mw, earlier.reported_mw) as low_mw
    from reports as later
    inner join reports as earlier
        on later.series_id = earlier.series_id and later.hour_id = earlier.hour_id + 1
    where low_mw >= 1000 and high_mw <= 1.0021 * low_mw
),

still_runs as (
    select
        series_id,
        hour_id,
        day_id,
        case
            when
                count(*) over eight = 7
                and max(high_mw) over eight <= 1.0021 * min(low_mw) over eight
                then 8
            when
                count(*) over six = 5
                and max(high_mw) over six <= 1.0011 * min(low_mw) over six
                then 6
        end as run_hours
    from still
    window
        in_time as (partition by series_id order by hour_id),
        eight as (in_time range 6 preceding),
        six as (in_time range 4 preceding)
),

-- Small authorities report whole megawatts, so their values repeat by chance more often.
faulty_hours as (
    select
        series_id,
        lag_hours,
        -- The value that a flat run repeats is part of the run.
        unnest(generate_series(
            greatest(first_hour_id - (lag_hours = 1)::integer, day_id * 24), last_hour_id
        )) as hour_id
    from runs_by_day
    where
        repeats >= case
            when lag_hours = 24 then if(lowest_mw >= 1000, 5, 12)
            when lowest_mw >= 5000 then 2
            when lowest_mw >= 1000 then 3
            when lowest_mw >= 10 then 5
            else 11
        end
    union all
    select
        series_id,
        1 as lag_hours,
        unnest(generate_series(greatest(hour_id - run_hours + 1, day_id * 24), hour_id)) as hour_id
    from still_runs
    where run_hours is not null
)

select
    series_id,
    hour_id::integer as hour_id,
    if(min(lag_hours) = 1, 'flat', 'copied') as reason
from faulty_hours
group by series_id, hour_id
