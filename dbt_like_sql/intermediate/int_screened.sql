-- Grain: one row per authority and reported hour. `reason` is null where the value is sound.
select
    int_plausible.series_id,
    int_plausible.hour_id,
    int_plausible.reported_mw,
    if(int_spikes.hour_id is null, int_plausible.reason, 'spike') as reason
from int_plausible
left join int_spikes
    on int_plausible.series_id = int_spikes.series_id and int_plausible.hour_id = int_spikes.hour_id
