-- Grain: one row per authority and reported hour. `reason` is null where the value is sound.
-- Fits learn from `is_trainable` hours. It leaves strays in, or a year of training would need
-- another year of lookback.
select
    int_plausible.series_id,
    int_plausible.hour_id,
    int_plausible.reported_mw,
    int_plausible.reason is null and int_spikes.hour_id is null
    and int_shifts.is_suspect is not true as is_trainable,
    case
        when int_plausible.reason is not null and int_plausible.is_usual is not true
            then int_plausible.reason
        when int_plausible.is_stray then 'absurd'
        when int_spikes.hour_id is not null then 'spike'
        when int_shifts.is_false then 'false_level'
    end as reason
from int_plausible
left join int_spikes
    on int_plausible.series_id = int_spikes.series_id and int_plausible.hour_id = int_spikes.hour_id
left join int_shifts
    on int_plausible.series_id = int_shifts.series_id and int_plausible.hour_id = int_shifts.hour_id
