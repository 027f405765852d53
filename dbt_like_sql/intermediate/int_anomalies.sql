-- Grain: one row per fit, authority and hour of the fit's calendar.
-- `anomaly` is how far log demand is from typical, which is what an authority lends to others.
-- Across its own gaps it runs straight between the edges, or holds if the day ends first.
with sound as (
    select
        series_id,
        hour_id,
        ln(reported_mw) as log_mw
    from int_screened
    where reason is null and hour_id >= (select min(fill_calendar.hour_id) from fill_calendar)
),

hours as (
    select
        fill_calendar.fit_id,
        fill_profiles.series_id,
        fill_calendar.hour_id,
        fill_calendar.slot,
        sound.log_mw,
        sound.hour_id as sound_hour_id,
        sound.log_mw - fill_profiles.typical as anomaly
    from fill_calendar
    inner join fill_profiles
        on fill_calendar.fit_id = fill_profiles.fit_id and fill_calendar.slot = fill_profiles.slot
    left join sound
        on fill_profiles.series_id = sound.series_id and fill_calendar.hour_id = sound.hour_id
),

edges as (
    select
        fit_id,
        series_id,
        hour_id,
        slot,
        log_mw,
        anomaly,
        last_value(sound_hour_id ignore nulls) over earlier as left_hour_id,
        last_value(anomaly ignore nulls) over earlier as left_anomaly,
        first_value(sound_hour_id ignore nulls) over later as next_hour_id,
        if(next_hour_id // 24 = hour_id // 24, next_hour_id, null) as right_hour_id,
        first_value(anomaly ignore nulls) over later as next_anomaly
    from hours
    window
        earlier as (partition by fit_id, series_id order by hour_id rows unbounded preceding),
        later as (
            partition by fit_id, series_id
            order by hour_id rows between current row and 23 following
        )
)

select
    fit_id,
    series_id,
    hour_id,
    slot,
    log_mw,
    left_hour_id,
    right_hour_id,
    coalesce(
        anomaly,
        left_anomaly + (next_anomaly - left_anomaly)
        * (hour_id - left_hour_id) / (right_hour_id - left_hour_id),
        left_anomaly,
        if(right_hour_id is null, null, next_anomaly),
        0
    ) as anomaly
from edges
