-- Grain: one row per fit, authority with a gap, and hour of the fit's calendar.
-- `expected` is log demand as the authority's own pattern and its donors suggest.
-- Sums are of decimals, which come out the same in any order.
with anomalies as (
    select
        fit_id,
        series_id,
        hour_id,
        slot,
        log_mw,
        left_hour_id,
        right_hour_id,
        anomaly
    from int_anomalies
),

-- The limit keeps one donor's blackout or change of level from spreading.
lent as (
    select
        fit_id,
        series_id as donor_id,
        hour_id,
        least(greatest(anomaly, -0.45), 0.7)::decimal(9, 5) as anomaly
    from anomalies
),

borrowed as (
    select
        fill_donors.fit_id,
        fill_donors.series_id,
        lent.hour_id,
        sum(fill_donors.weight::decimal(9, 5) * lent.anomaly)::double as anomaly
    from fill_donors
    inner join lent on fill_donors.fit_id = lent.fit_id and fill_donors.donor_id = lent.donor_id
    group by fill_donors.fit_id, fill_donors.series_id, lent.hour_id
)

select
    anomalies.fit_id,
    anomalies.series_id,
    anomalies.hour_id,
    anomalies.left_hour_id,
    anomalies.right_hour_id,
    fill_baselines.baseline + coalesce(borrowed.anomaly, 0) as expected,
    anomalies.log_mw - expected as residual
from anomalies
inner join fill_baselines
    on
        anomalies.fit_id = fill_baselines.fit_id
        and anomalies.series_id = fill_baselines.series_id
        and anomalies.slot = fill_baselines.slot
left join borrowed
    on
        anomalies.fit_id = borrowed.fit_id
        and anomalies.series_id = borrowed.series_id
        and anomalies.hour_id = borrowed.hour_id
