-- Grain: one row per authority and day that has a positive value.
-- The day's median, and the median full day of several spans that end with it.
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
    quantile_disc(full_day_mw, 0.5) over eight_weeks as settled_mw,
    quantile_disc(full_day_mw, 0.5) over four_months as season_mw,
    -- Two of three are enough, since faults or a change of season can mislead any one.
    list_median([
        settled_mw,
        season_mw,
        coalesce(quantile_disc(full_day_mw, 0.5) over year_before, season_mw)
    ]) as usual_mw,
    quantile_disc(full_day_mw, 0.5) over whole_year as year_mw
from days
window
    in_time as (partition by series_id order by day_id),
    six_weeks as (in_time range between 41 preceding and current row),
    eight_weeks as (in_time range between 56 preceding and current row),
    four_months as (in_time range between 120 preceding and current row),
    year_before as (in_time range between 385 preceding and 343 preceding),
    whole_year as (in_time range between 420 preceding and current row)
