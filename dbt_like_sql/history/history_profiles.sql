-- Grain: one row per track that has a value. A track is one series as one partition sees it.
-- Sizes are of the values other than zero, whatever their sign.
with counts as (
    select
        track,
        count(*) as row_count,
        min(step) as first_row_step,
        min(step) filter (reported is not null) as first_value_step,
        max(step) filter (reported is not null) as last_value_step,
        count(*) filter (reported = 0) as zeros,
        count(*) filter (reported > 0) as positives,
        count(*) filter (reported < 0) as negatives,
        bool_and(reported = trunc(reported)) as is_whole,
        bit_xor(hash(step)) as row_pattern,
        quantile_disc(abs(nullif(reported, 0)), [0.1, 0.5, 0.9]) as sizes
    from history_reports
    group by track
)

select
    history_tracks.track,
    history_tracks.part,
    history_tracks.first_step,
    history_tracks.last_step,
    history_tracks.marked_steps,
    counts.row_count,
    counts.first_row_step,
    counts.first_value_step,
    counts.last_value_step,
    counts.zeros,
    counts.is_whole,
    counts.row_pattern,
    counts.sizes[1] as small_size,
    counts.sizes[2] as usual_size,
    counts.sizes[3] as large_size,
    least(counts.negatives, counts.positives) > greatest(1, 0.05 * counts.row_count)
        as crosses_zero,
    if(counts.negatives > counts.positives and not crosses_zero, -1, 1) as usual_sign
from history_tracks
inner join counts on history_tracks.track = counts.track
where counts.first_value_step is not null
