-- Grain: one row per member track and step. `sound` is null where a value must be estimated.
select
    members.track,
    members.step,
    members.reported,
    if(faults.reason is null, members.given, null) as sound,
    if(members.given is null, members.reason, coalesce(faults.reason, members.reason)) as reason
from history_members as members
left join history_faults as faults on members.track = faults.track and members.step = faults.step
