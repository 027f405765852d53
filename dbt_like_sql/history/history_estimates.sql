-- Grain: one row per track and step to estimate, within the track's own partition.
-- Anchors are the sound values nearest to the step. The estimate stands to them as the same step
-- stood to the same anchors in nearby cycles. Means are ordered, so they are the same every time.
with holes as (
    select
        screened.track,
        screened.step
    from history_screened as screened
    inner join history_tracks as tracks on screened.track = tracks.track
    where screened.sound is null and screened.step >= tracks.first_own_step
),

sounds as (
    select
        track,
        step,
        sound,
        row_number() over (partition by track order by step) as place
    from history_screened
    where sound is not null and track in (select holes.track from holes)
),

places as (
    select
        holes.track,
        holes.step,
        holes.step - sounds.step as distance,
        unnest(generate_series(coalesce(sounds.place, 0) - 2, coalesce(sounds.place, 0) + 3))
            as place
    from holes
    asof left join sounds on holes.track = sounds.track and holes.step > sounds.step
),

anchors as (
    select
        places.track,
        places.step,
        sounds.step as anchor_step,
        sounds.sound as anchor,
        coalesce(places.distance, 1) as distance
    from places
    inner join sounds on places.track = sounds.track and places.place = sounds.place
),

shifts as (
    select
        anchors.*,
        seasons.season,
        -- The earlier cycles are counted from the start of a long gap.
        seasons.season * unnest(
            list_concat([1, 2], range(-3 - (anchors.distance - 1) // seasons.season, 0)[:3])
        ) as shift
    from anchors
    cross join history_seasons as seasons
),

seasonal as (
    select
        shifts.track,
        shifts.step,
        shifts.season,
        avg(shifts.anchor order by shifts.shift, shifts.anchor_step) as anchor_now,
        avg(anchor_then.sound order by shifts.shift, shifts.anchor_step) as anchor_was,
        avg(step_then.sound order by shifts.shift, shifts.anchor_step) as step_was,
        min(shifts.anchor * sign(step_then.sound)) > 0
        and min(anchor_then.sound * sign(step_then.sound)) > 0
        and anchor_now / anchor_was < 3 as is_proportional
    from shifts
    inner join sounds as anchor_then
        on shifts.track = anchor_then.track and shifts.anchor_step + shifts.shift = anchor_then.step
    inner join sounds as step_then
        on shifts.track = step_then.track and shifts.step + shifts.shift = step_then.step
    group by shifts.track, shifts.step, shifts.season
),

by_longest_season as (
    select
        track,
        step,
        arg_max(
            case
                when is_proportional then step_was * (anchor_now / anchor_was)
                when step_was = 0 then 0
                else step_was + (anchor_now - anchor_was) / 2
            end,
            season
        ) as estimate
    from seasonal
    group by track, step
),

plain as (
    select
        track,
        step,
        avg(anchor order by anchor_step) as estimate
    from anchors
    group by track, step
),

ranges as (
    select
        track,
        min(sound) - abs(min(sound)) / 2 as lowest,
        max(sound) + abs(max(sound)) / 2 as highest
    from sounds
    group by track
)

select
    plain.track,
    plain.step,
    -- An estimate stays near the range of the sound values, and so keeps their sign.
    greatest(
        least(coalesce(by_longest_season.estimate, plain.estimate), ranges.highest),
        ranges.lowest
    ) as estimate
from plain
inner join ranges on plain.track = ranges.track
left join by_longest_season
    on plain.track = by_longest_season.track and plain.step = by_longest_season.step
