-- Grain: one row per track to screen, with the scale and season on which to judge it.
-- Each partition of several series gains a pooled track, numbered below zero: see history_pools.
with tracks as (
    select
        track,
        part,
        first_step,
        last_step,
        usual_size,
        usual_sign,
        -- Logarithms become a straight line below this, which admits zero and negative values.
        if(crosses_zero, 2, 0.1) * usual_size + is_whole::integer as bend
    from history_spans
    union all
    select
        track,
        -1 - track as part,
        min(step) as first_step,
        max(step) as last_step,
        quantile_disc(given, 0.5) as usual_size,
        1 as usual_sign,
        0.1 * usual_size as bend
    from history_pools
    group by track
    having usual_size > 0
),

seasoned as (
    select
        tracks.*,
        (
            select coalesce(max(history_seasons.season), 1) from history_seasons
            where 3 * history_seasons.season <= tracks.last_step - tracks.first_step + 1
        ) as season
    from tracks
    where tracks.last_step - tracks.first_step >= 5
)

select
    *,
    (last_step - first_step + 1) / season as cycles
from seasoned
