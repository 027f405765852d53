-- Grain: one row per track and step. `given` is the report, or the zero that its absence means.
select
    track,
    step,
    reported,
    reported as given,
    if(reported is null, 'missing', null) as reason
from history_reports
union all
select
    track,
    step,
    null as reported,
    if(reason = 'absent', 0, null) as given,
    reason
from history_absences
