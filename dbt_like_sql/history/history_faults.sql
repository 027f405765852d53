-- Grain: one row per track and step whose value is rejected.
with unexplained as (
    select
        suspects.track,
        suspects.step,
        suspects.run_end,
        suspects.reason
    from history_suspects as suspects
    left join history_explained as explained
        on suspects.track = explained.track and suspects.step = explained.step
    -- A run stands or falls as a whole.
    qualify
        2 * count(explained.step) over (partition by suspects.track, suspects.run_start)
        < count(*) over (partition by suspects.track, suspects.run_start)
),

-- The pool fell in its last step. If most series did, the period is unfinished for all.
last_steps as (
    select
        gauges.part,
        members.track,
        members.step,
        abs(members.given) as size,
        abs(earlier.given) as earlier_size
    from unexplained
    inner join history_gauges as pool
        on unexplained.track = pool.track and unexplained.step = pool.last_step
    inner join history_spans as gauges on pool.part = gauges.part
    inner join history_members as members
        on gauges.track = members.track and unexplained.step = members.step
    left join history_members as earlier
        on members.track = earlier.track and members.step - pool.season = earlier.step
    where unexplained.track < 0 and unexplained.reason in ('unfinished', 'outage')
),

unfinished as (
    select
        track,
        step,
        'unfinished' as reason
    from last_steps
    qualify
        count(*) filter (size < 0.85 * earlier_size) over (partition by part)
        >= greatest(3, 0.75 * count(*) filter (earlier_size > 0) over (partition by part))
),

-- Intermittent series have large values by nature, so only an absurd one is rejected.
absurd as (
    select
        members.track,
        members.step,
        'spike' as reason
    from history_members as members
    inner join history_spans as spans on members.track = spans.track
    where
        spans.active_steps >= 10
        and abs(members.given) > greatest(50 * spans.usual_size, 20 * spans.large_size)
        and members.track not in (select history_excess.track from history_excess)
),

faults as (
    select
        track,
        step,
        reason
    from unexplained
    where track >= 0
    union all
    select * from unfinished
    union all
    select * from absurd
)

select
    track,
    step,
    max(reason) as reason
from faults
group by track, step
