-- Grain: one row per series and step at which it is a member, from the step's own partition.
select
    tracks.series,
    screened.step,
    screened.reported,
    coalesce(screened.sound, estimates.estimate, screened.reported, 0) as clean_value,
    if(clean_value = screened.reported, null, screened.reason) as reason,
    screened.sound is null and coalesce(clean_value != screened.reported, true) as is_estimate
from history_screened as screened
inner join history_tracks as tracks on screened.track = tracks.track
left join history_estimates as estimates
    on screened.track = estimates.track and screened.step = estimates.step
where screened.step >= tracks.first_own_step
