-- Grain: one row per member authority and hour of `clean_days`, from its first sound value on.
with hours as (
    select
        series_id,
        hour_id,
        reported_mw as demand_mw,
        null as reason
    from int_screened
    where reason is null
    union all
    select
        int_fills.series_id,
        int_fills.hour_id,
        int_fills.filled_mw as demand_mw,
        coalesce(int_screened.reason, 'missing') as reason
    from int_fills
    left join int_screened
        on int_fills.series_id = int_screened.series_id and int_fills.hour_id = int_screened.hour_id
),

stamped as (
    select
        series_id,
        demand_mw,
        reason,
        make_timestamptz((hour_id + 1) * 3600000000) as hour_ending
    from hours
    where hour_id // 24 in (select clean_days.day_id from clean_days)
)

select
    stamped.series_id,
    stamped.hour_ending,
    demand_raw.reported_mw,
    stamped.demand_mw,
    stamped.reason,
    stamped.reason is not null as is_imputed
from stamped
inner join authorities on stamped.series_id = authorities.series_id
left join demand_raw
    on stamped.series_id = demand_raw.series_id and stamped.hour_ending = demand_raw.hour_ending
where stamped.hour_ending <= coalesce(authorities.valid_to, 'infinity')
