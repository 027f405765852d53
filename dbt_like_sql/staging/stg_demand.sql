-- Grain: one row per member authority and hour that has a finite reported value.
-- `hour_id` counts hours from 1970 so that `hour_id // 24` is the partition day, `day_id`.
-- `reason` holds the faults that show in the row alone.
with reports as (
    select
        series_id,
        hour_ending,
        reported_mw,
        operator_forecast_mw,
        from_api,
        net_generation_mw - interchange_mw as supply_mw,
        (epoch_us(hour_ending) // 3600000000 - 1)::integer as hour_id
    from demand_raw
    where isfinite(reported_mw)
),

members as (
    select
        series_id,
        valid_from,
        coalesce(valid_to, 'infinity') as valid_to
    from authorities
)

select
    reports.series_id,
    reports.hour_id,
    reports.reported_mw,
    reports.operator_forecast_mw,
    reports.supply_mw,
    reports.hour_id // 24 as day_id,
    case
        when reports.reported_mw <= 0 then 'non_positive'
        -- Three times the record of the largest authority.
        when reports.reported_mw > 500000 then 'absurd'
        when
            reports.from_api and reports.reported_mw = reports.operator_forecast_mw
            then 'operator_forecast'
    end as reason
from reports
inner join members on reports.series_id = members.series_id
where reports.hour_ending > members.valid_from and reports.hour_ending <= members.valid_to
