-- Grain: one row per track and run of steps without a row, after its first value.
with gapped as (
    select
        history_reports.track,
        history_profiles.first_value_step,
        history_reports.step + 1 as gap_start,
        lead(history_reports.step - 1, 1, history_profiles.last_step)
            over (partition by history_reports.track order by history_reports.step)
            as gap_end
    from history_reports
    inner join history_profiles on history_reports.track = history_profiles.track
    where history_profiles.row_count <= history_profiles.last_step - history_profiles.first_step
)

select
    track,
    gap_start,
    gap_end,
    gap_end - gap_start + 1 as gap_steps
from gapped
where gap_end >= gap_start and gap_start > first_value_step
