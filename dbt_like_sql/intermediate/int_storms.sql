-- Grain: one row per region and day by whose end two of its authorities have lost a third of
-- their load, without a leap. Looks back 7 days.
with closes as (
    select
        series_id,
        day_id,
        closing_level,
        median(closing_level) over (
            partition by series_id order by day_id range between 7 preceding and 1 preceding
        ) as recent_level
    from int_closes
),

leaps as (
    select
        series_id,
        known_day_id,
        unnest(range(day_id, day_id + 5)) as day_id
    from int_leaps
    where size > 0.69
)

select
    authorities.region,
    closes.day_id
from closes
inner join authorities on closes.series_id = authorities.series_id
anti join leaps
    on
        closes.series_id = leaps.series_id
        and closes.day_id = leaps.day_id
        and closes.day_id >= leaps.known_day_id
where closes.closing_level < closes.recent_level - 0.4
group by authorities.region, closes.day_id
having count(*) >= 2
