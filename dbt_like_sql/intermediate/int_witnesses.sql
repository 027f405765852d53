-- Grain: one row per episode and day on which the operator's forecast, or generation less
-- interchange, can judge it. Each is compared with demand, now and in the two days before the leap.
-- Demand is often computed from generation and interchange, and a forecast may learn from a faulty
-- meter, so neither outweighs the other's dissent.
with hours as (
    select
        series_id,
        leap_hour_id,
        day_id,
        hour_id
    from int_episodes
    union all
    select
        int_leaps.series_id,
        int_leaps.hour_id as leap_hour_id,
        null as day_id,
        unnest(range(int_leaps.previous_hour_id - 48, int_leaps.previous_hour_id)) as hour_id
    from int_leaps
    semi join int_episodes
        on
            int_leaps.series_id = int_episodes.series_id
            and int_leaps.hour_id = int_episodes.leap_hour_id
),

readings as (
    select
        hours.series_id,
        hours.leap_hour_id,
        hours.day_id,
        stg_demand.reported_mw,
        unnest(['forecast', 'supply']) as witness,
        unnest([stg_demand.operator_forecast_mw, stg_demand.supply_mw]) as witness_mw
    from hours
    inner join stg_demand
        on hours.series_id = stg_demand.series_id and hours.hour_id = stg_demand.hour_id
    where stg_demand.reason is null
),

ratios as (
    select
        series_id,
        leap_hour_id,
        day_id,
        witness,
        median(ln(reported_mw / witness_mw)) as ratio,
        mad(ln(reported_mw / witness_mw)) as spread
    from readings
    where witness_mw > 0 and isfinite(witness_mw)
    group by series_id, leap_hour_id, day_id, witness
),

departures as (
    select
        ratios.series_id,
        ratios.leap_hour_id,
        ratios.day_id,
        int_leaps.direction * (ratios.ratio - usual.ratio) / least(int_leaps.size, 1) as departure,
        usual.spread < 0.1 * int_leaps.size as is_precise
    from ratios
    inner join ratios as usual
        on
            ratios.series_id = usual.series_id
            and ratios.leap_hour_id = usual.leap_hour_id
            and ratios.witness = usual.witness
    inner join int_leaps
        on ratios.series_id = int_leaps.series_id and ratios.leap_hour_id = int_leaps.hour_id
    where ratios.day_id is not null and usual.day_id is null
)

select
    series_id,
    leap_hour_id,
    day_id,
    bool_and(departure < 0.4) as agrees,
    bool_or(is_precise and departure > 0.7) as refutes
from departures
group by series_id, leap_hour_id, day_id
