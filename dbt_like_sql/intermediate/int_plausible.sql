-- Grain: one row per authority and reported hour, with every fault but spikes.
-- Absurd is judged against the median day of the last six weeks. Looks back 42 days.
with reports as (
    select
        stg_demand.series_id,
        stg_demand.hour_id,
        stg_demand.day_id,
        stg_demand.reported_mw,
        coalesce(stg_demand.reason, int_repeats.reason) as reason
    from stg_demand
    left join int_repeats
        on stg_demand.series_id = int_repeats.series_id and stg_demand.hour_id = int_repeats.hour_id
),

-- The lower of two middle values: halfway between a sound value and an absurd one is absurd.
days as (
    select
        series_id,
        day_id,
        quantile_disc(reported_mw, 0.5) as median_mw
    from reports
    where reason is null
    group by series_id, day_id
),

usual_levels as (
    select
        series_id,
        day_id,
        median_mw,
        quantile_disc(median_mw, 0.5) over (
            partition by series_id order by day_id range between 40 preceding and current row
        ) as usual_mw
    from days
)

select
    reports.series_id,
    reports.hour_id,
    reports.day_id,
    reports.reported_mw,
    usual_levels.median_mw as day_median_mw,
    coalesce(
        reports.reason,
        -- The floor is far lower than the ceiling is high, because hurricanes are real.
        if(reports.reported_mw / usual_levels.usual_mw not between 0.02 and 6, 'absurd', null)
    ) as reason
from reports
left join usual_levels
    on reports.series_id = usual_levels.series_id and reports.day_id = usual_levels.day_id
