-- Grain: one row per authority and reported hour, with every fault but spikes and false levels.
-- Looks back 41 days, except for `is_stray`, which is judged against the last year.
with reports as (
    select
        series_id,
        hour_id,
        day_id,
        reported_mw,
        reason
    from stg_demand
)

select
    reports.series_id,
    reports.hour_id,
    reports.day_id,
    reports.reported_mw,
    int_day_levels.median_mw as day_median_mw,
    coalesce(reports.reason, int_repeats.reason) is null as is_measured,
    coalesce(
        reports.reason,
        -- The floor is far lower than the ceiling is high, because hurricanes are real.
        if(reports.reported_mw / int_day_levels.recent_mw not between 0.02 and 6, 'absurd', null),
        int_repeats.reason
    ) as reason,
    -- After a long gap, or weeks of absurd values, the last six weeks are no guide.
    if(
        int_day_levels.recent_days < 7,
        reports.reported_mw / int_day_levels.year_mw not between 0.15 and 6,
        reports.reported_mw / int_day_levels.year_mw not between 0.02 and 20
    ) as is_stray,
    -- Nor are they after weeks at a false level, so the year can overrule them.
    is_measured and reports.reported_mw / int_day_levels.year_mw between 0.33 and 3 as is_usual
from reports
left join int_repeats
    on reports.series_id = int_repeats.series_id and reports.hour_id = int_repeats.hour_id
left join int_day_levels
    on reports.series_id = int_day_levels.series_id and reports.day_id = int_day_levels.day_id
