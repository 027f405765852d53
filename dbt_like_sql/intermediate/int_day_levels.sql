-- Grain: one row per authority and day that has a positive value.
-- The day's median, and the median full day of the last six weeks and of the last year.
-- Each takes the lower of two middle values: halfway to an absurd value is still absurd.
with days as (
    select
        series_id,
        day_id,
        quantile_disc(reported_mw, 0.5) as median_mw,
        if(count(distinct reported_mw) >= 8, median_mw, null) as full_day_mw
    from stg_demand
    where reason is null
    group by series_id, day_id
)

select
    series_id,
    day_id,
    median_mw,
    count(full_day_mw) over six_weeks as recent_days,
    coalesce(quantile_disc(full_day_mw, 0.5) over six_weeks, median_mw) as recent_mw,
    quantile_disc(full_day_mw, 0.5) over whole_year as year_mw
from days
window
    in_time as (partition by series_id order by day_id),
    six_weeks as (in_time range between 41 preceding and current row),
    whole_year as (in_time range between 420 preceding and current row)
