-- Grain: one row per track, with what its absent rows mean where no closure explains them:
-- 'absent' (zero), 'missing' (unknown) or 'ambiguous' (unknown, for want of evidence).
with absences as (
    select
        closures.track,
        count(*) as absent_steps,
        count(distinct closures.gap_start) as gaps
    from history_closures as closures
    inner join history_profiles as profiles on closures.track = profiles.track
    where not closures.is_closed and closures.step < profiles.last_value_step
    group by closures.track
),

evidence as (
    select
        profiles.*,
        coalesce(absences.gaps, 0) as gaps,
        coalesce(absences.absent_steps / (absences.absent_steps + profiles.row_count), 0)
            as absent_share,
        absent_share >= 0.2 and absences.gaps >= greatest(3, 0.05 * profiles.row_count)
            as is_scattered,
        count(*) over (partition by profiles.part, profiles.row_pattern) as same_pattern
    from history_profiles as profiles
    left join absences on profiles.track = absences.track
),

verdicts as (
    select
        evidence.*,
        case
            -- A source that writes its zeros does not also leave them out.
            when evidence.zeros >= greatest(2, 0.02 * evidence.row_count) then 'missing'
            when evidence.gaps = 0 then null
            -- Series do not sell nothing in step with each other, but they go unrecorded so.
            when evidence.same_pattern >= 3 and evidence.row_count >= 8 then 'missing'
            -- Within a day, only small counts are kept as records of events.
            when rules.is_within_day and not (evidence.is_whole and evidence.small_size <= 20)
                then 'missing'
            when evidence.is_whole and evidence.small_size <= 2 then 'absent'
            when evidence.absent_share < 0.02 then null
            when evidence.small_size <= 0.2 * evidence.usual_size then 'absent'
            when not evidence.is_scattered then null
            -- Orders come in small whole numbers or in uneven amounts.
            when evidence.is_whole and evidence.usual_size <= 50 then 'absent'
            when evidence.small_size <= 0.6 * evidence.usual_size then 'absent'
        end as verdict
    from evidence
    cross join history_rules as rules
),

sources as (
    select
        part,
        count(*) filter (verdict = 'absent')
        > count(*) filter (gaps > 0 and verdict = 'missing') as omits_zeros
    from verdicts
    group by part
)

select
    verdicts.track,
    case
        when rules.missing = 'zero' then 'absent'
        when rules.missing = 'fill' then 'missing'
        when verdicts.verdict is not null then verdicts.verdict
        -- A thin record follows the rest of its source. A steady one has merely lost some rows.
        when sources.omits_zeros and (verdicts.absent_share >= 0.2 or verdicts.row_count < 4)
            then 'absent'
        when verdicts.is_scattered and verdicts.row_count >= 8 then 'ambiguous'
        else 'missing'
    end as reading
from verdicts
cross join history_rules as rules
inner join sources on verdicts.part = sources.part
