-- Grain: one row per partition and step with several series: their mean, each in its own size.
-- It shows a fall that all share, even if each is too noisy to show it. Whole numbers add up the
-- same in any order, and the cap keeps one series' fault out.
select
    members.step,
    -1 - spans.part as track,
    sum((1000 * least(abs(members.given) / spans.usual_size, 4))::integer) / count(*) as given
from history_members as members
inner join history_spans as spans on members.track = spans.track
inner join history_tracks as tracks on members.track = tracks.track
where members.given is not null and tracks.has_all
group by spans.part, members.step
having count(*) >= 3
