-- Grain: one row per track and step without a row, with the reason for its value.
-- Where absence means zero, it does so before the first row too.
with recorded_steps as (
    select
        history_tracks.part,
        history_reports.step,
        count(*) as row_count
    from history_reports
    inner join history_tracks on history_reports.track = history_tracks.track
    where history_tracks.has_all
    group by all
),

-- Where many series have a row at most steps, a step without any was not recorded.
busy_parts as (
    select part
    from recorded_steps
    group by part
    having quantile_disc(row_count, 0.1) >= 8
),

unrowed as (
    select
        track,
        step,
        is_closed
    from history_closures
    union all
    select
        profiles.track,
        unnest(range(profiles.first_step, profiles.first_row_step)) as step,
        false as is_closed
    from history_profiles as profiles
    inner join history_readings on profiles.track = history_readings.track
    where
        history_readings.reading = 'absent'
        and profiles.first_row_step = profiles.first_value_step
)

select
    unrowed.track,
    unrowed.step,
    case
        when rules.missing != 'auto' then history_readings.reading
        when unrowed.is_closed then 'absent'
        when
            history_readings.reading = 'absent'
            and busy_parts.part is not null and recorded_steps.step is null
            then 'missing'
        else history_readings.reading
    end as reason
from unrowed
cross join history_rules as rules
inner join history_readings on unrowed.track = history_readings.track
inner join history_tracks on unrowed.track = history_tracks.track
left join busy_parts on history_tracks.part = busy_parts.part
left join recorded_steps
    on history_tracks.part = recorded_steps.part and unrowed.step = recorded_steps.step
