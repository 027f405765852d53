-- Grain: one row per authority and hour without a sound value, from its first sound value on.
-- The fill is the expected value, plus the recent level of the residual, plus what the gap's
-- edges say beyond that level. The right edge counts only if it falls on the same day.
with hours as (
    select
        fit_id,
        series_id,
        hour_id,
        left_hour_id,
        right_hour_id,
        expected,
        residual,
        day_level,
        week_level,
        day_hours,
        week_hours
    from int_residuals
),

gaps as (
    select
        gap.series_id,
        gap.hour_id,
        gap.expected,
        fill_series.persistence,
        fill_series.signal_share,
        left_edge.day_level,
        left_edge.day_hours,
        left_edge.residual as left_residual,
        right_edge.residual as right_residual,
        -- A few stray hours do not overrule the fitted level.
        left_edge.week_level * if(fill_series.has_history, least(left_edge.week_hours / 24, 1), 1)
            as week_level,
        gap.hour_id - gap.left_hour_id as hours_from_left,
        gap.right_hour_id - gap.hour_id as hours_from_right
    from hours as gap
    inner join fill_series
        on gap.fit_id = fill_series.fit_id and gap.series_id = fill_series.series_id
    left join hours as left_edge
        on
            gap.fit_id = left_edge.fit_id
            and gap.series_id = left_edge.series_id
            and gap.left_hour_id = left_edge.hour_id
    left join hours as right_edge
        on
            gap.fit_id = right_edge.fit_id
            and gap.series_id = right_edge.series_id
            and gap.right_hour_id = right_edge.hour_id
    where
        gap.residual is null
        and gap.hour_id // 24 >= gap.fit_id
        and (fill_series.has_history or gap.left_hour_id is not null)
),

-- The last day's level fades into the last week's, unless they differ as after a change of level.
levelled as (
    select
        series_id,
        hour_id,
        expected,
        left_residual,
        right_residual,
        coalesce(week_level + (day_level - week_level) * day_hours / 24 * if(
            abs(day_level - week_level) > 0.2, 1, 0.75 * pow(0.99, hours_from_left)
        ), 0) as recent_level,
        coalesce(signal_share * pow(persistence, hours_from_left), 0) as left_correlation,
        coalesce(signal_share * pow(persistence, hours_from_right), 0) as right_correlation,
        left_correlation * right_correlation / signal_share as edge_correlation
    from gaps
),

-- The best linear estimate from two correlated observations (simple kriging).
carried as (
    select
        series_id,
        hour_id,
        expected + recent_level + (
            (left_correlation - edge_correlation * right_correlation)
            * coalesce(left_residual - recent_level, 0)
            + (right_correlation - edge_correlation * left_correlation)
            * coalesce(right_residual - recent_level, 0)
        ) / (1 - edge_correlation * edge_correlation) as log_mw
    from levelled
)

select
    series_id,
    hour_id,
    greatest(round(exp(log_mw), 1), 0.1) as filled_mw
from carried
