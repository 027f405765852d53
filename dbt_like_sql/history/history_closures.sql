-- Grain: one row per track and step without a row, after its first value.
-- Absence that keeps to the calendar is a closure: every Sunday, or every winter.
with off_seasons as (
    select distinct
        gaps.track,
        gaps.gap_start
    from history_gaps as gaps
    cross join history_rules as rules
    inner join history_gaps as other_gaps
        on gaps.track = other_gaps.track and gaps.gap_start != other_gaps.gap_start
    where
        other_gaps.gap_steps >= greatest(2, rules.year_steps / 8)
        and gaps.gap_steps < rules.year_steps
        -- The middle of the gap, a year earlier or later, lies in the other gap.
        and (gaps.gap_start + gaps.gap_end) // 2
        + sign(other_gaps.gap_start - gaps.gap_start) * rules.year_steps
        between other_gaps.gap_start and other_gaps.gap_end
),

absent as (
    select
        history_gaps.track,
        history_gaps.gap_start,
        off_seasons.track is not null as is_off_season,
        unnest(generate_series(history_gaps.gap_start, history_gaps.gap_end)) as step
    from history_gaps
    left join off_seasons
        on history_gaps.track = off_seasons.track and history_gaps.gap_start = off_seasons.gap_start
),

closed_phases as (
    select
        absent.track,
        history_seasons.season,
        absent.step % history_seasons.season as phase
    from absent
    cross join history_seasons
    inner join history_profiles as profiles on absent.track = profiles.track
    group by all
    having
        count(distinct absent.gap_start) >= 3
        and count(*) > 0.9 * max(profiles.last_step - profiles.first_value_step + 1)
        / history_seasons.season
),

closed as (
    select distinct
        absent.track,
        absent.step
    from absent
    cross join history_seasons
    inner join closed_phases
        on
            absent.track = closed_phases.track
            and history_seasons.season = closed_phases.season
            and absent.step % history_seasons.season = closed_phases.phase
)

select
    absent.track,
    absent.step,
    absent.gap_start,
    absent.is_off_season or closed.step is not null as is_closed
from absent
left join closed on absent.track = closed.track and absent.step = closed.step
