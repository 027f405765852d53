-- Grain: one row per track that has launched, with the steps at which it is a member.
-- Zeros at either end are padding if the series, while it ran, would hardly have had so many.
with active as (
    select
        track,
        step,
        step - lag(step) over (partition by track order by step) - 1 as pause
    from history_reports
    where reported != 0
),

activity as (
    select
        track,
        min(step) as first_active,
        max(step) as last_active,
        count(*) as active_steps,
        coalesce(max(pause), 0) as longest_pause
    from active
    group by track
),

counts as (
    select
        cells.track,
        min(cells.step) filter (cells.given is not null) as first_given,
        count(*) filter (cells.given = 0 and cells.step < activity.first_active) as zeros_before,
        count(*) filter (cells.given = 0 and cells.step > activity.last_active) as zeros_after,
        count(*) filter (cells.given = 0) - zeros_before - zeros_after as zeros_within
    from history_cells as cells
    left join activity on cells.track = activity.track
    group by cells.track
),

verdicts as (
    select
        profiles.*,
        activity.first_active,
        activity.last_active,
        activity.active_steps,
        counts.first_given,
        (counts.zeros_within + 1) / (counts.zeros_within + activity.active_steps + 2)
            as zero_chance,
        profiles.last_step - coalesce(activity.last_active, profiles.last_value_step) as silence,
        not profiles.is_whole or profiles.small_size >= 10 as is_large,
        rules.screen
        and counts.zeros_before > 2 * activity.longest_pause
        and activity.active_steps >= if(is_large, 2, 6)
        and zero_chance ** counts.zeros_before < if(is_large, 0.05, 0.001) as is_padded,
        2 * counts.zeros_after > silence as ends_in_zeros,
        rules.missing != 'fill'
        and silence > 2 * coalesce(activity.longest_pause, 0)
        and if(
            ends_in_zeros,
            rules.screen and silence > rules.open_outage_steps
            and zero_chance ** counts.zeros_after < 0.0001,
            profiles.last_step - profiles.last_value_step - profiles.marked_steps
            >= rules.patience_steps
        ) as has_ended
    from history_profiles as profiles
    cross join history_rules as rules
    inner join counts on profiles.track = counts.track
    left join activity on profiles.track = activity.track
    where activity.track is not null or not rules.screen
)

select
    track,
    part,
    active_steps,
    usual_size,
    large_size,
    usual_sign,
    crosses_zero,
    is_whole,
    if(is_padded, first_active, first_given) as first_step,
    case
        when not has_ended then last_step
        when ends_in_zeros then last_active
        else last_value_step
    end as last_step
from verdicts
