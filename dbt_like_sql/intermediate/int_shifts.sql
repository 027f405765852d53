-- Grain: one row per authority and hour at a level that it leapt to, and that nothing bears out.
-- `is_suspect` is the verdict of the last eight weeks alone.
-- Looks back 56 days, except for `is_false`, which takes the last year into account.
with leaps as (
    select
        int_leaps.series_id,
        int_leaps.hour_id,
        int_leaps.known_day_id,
        int_leaps.level_before,
        int_leaps.direction,
        int_leaps.size,
        int_leaps.is_shared,
        int_leaps.level_before + int_leaps.direction * int_leaps.size / 2 as halfway,
        int_leaps.direction < 0 and int_storms.day_id is not null as is_in_storm
    from int_leaps
    inner join authorities on int_leaps.series_id = authorities.series_id
    left join int_storms
        on authorities.region = int_storms.region and int_leaps.day_id = int_storms.day_id
),

hours as (
    select
        int_episodes.series_id,
        int_episodes.leap_hour_id,
        int_episodes.day_id,
        int_episodes.hour_id,
        int_episodes.hour_level,
        int_episodes.return_hour_id,
        int_witnesses.agrees,
        int_witnesses.refutes,
        unnest([false, true]) as is_final,
        ln(unnest([int_day_levels.settled_mw, int_day_levels.usual_mw])) as usual_level,
        ln(int_day_levels.year_mw) as year_level
    from int_episodes
    inner join int_day_levels
        on
            int_episodes.series_id = int_day_levels.series_id
            and int_episodes.day_id = int_day_levels.day_id
    asof left join int_witnesses
        on
            int_episodes.series_id = int_witnesses.series_id
            and int_episodes.leap_hour_id = int_witnesses.leap_hour_id
            and int_episodes.day_id >= int_witnesses.day_id
)

select
    hours.series_id,
    hours.hour_id,
    min(if(hours.is_final, null, hours.return_hour_id)) as return_hour_id,
    bool_or(not hours.is_final) as is_suspect,
    -- A fault may have lasted for months.
    bool_or(hours.is_final and leaps.direction * (hours.year_level - leaps.halfway) < 0.3)
        as is_false
from hours
inner join leaps on hours.series_id = leaps.series_id and hours.leap_hour_id = leaps.hour_id
where
    hours.day_id >= leaps.known_day_id
    -- The way back from a fault is a leap too, but not from the usual level to an unusual one.
    and leaps.direction * (leaps.halfway - hours.usual_level) > 0
    and abs(leaps.level_before - hours.usual_level) < 0.69
    and (
        leaps.direction * (hours.hour_level - hours.usual_level) > 0.3 * least(leaps.size, 1)
        or hours.hour_id < leaps.hour_id
    )
    and case
        when leaps.is_shared then true
        when leaps.is_in_storm then false
        when leaps.size > 0.69 then hours.agrees is not true
        else hours.refutes
    end
group by hours.series_id, hours.hour_id
