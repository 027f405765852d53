-- Grain: one row per series and hour, at every level.
-- Sums are taken in decimals, so that they are exact and do not depend on the order of the rows.
with authority_hours as (
    select
        demand_clean.series_id,
        demand_clean.hour_ending,
        demand_clean.demand_mw,
        demand_clean.is_imputed,
        authorities.parent_id as region_id,
        regions.parent_id as nation_id,
        demand_clean.demand_mw::decimal(18, 9) as exact_mw
    from demand_clean
    inner join hierarchy_nodes as authorities on demand_clean.series_id = authorities.series_id
    inner join hierarchy_nodes as regions on authorities.parent_id = regions.series_id
),

totals as (
    select
        hour_ending,
        coalesce(region_id, nation_id) as series_id,
        if(region_id is null, 'national', 'region') as level,
        sum(exact_mw)::double as demand_mw,
        sum(if(is_imputed, exact_mw, 0))::double as imputed_mw
    from authority_hours
    group by grouping sets ((hour_ending, region_id), (hour_ending, nation_id))
)

select
    series_id,
    'authority' as level,
    hour_ending,
    demand_mw,
    is_imputed::double as imputed_share
from authority_hours
union all
select
    series_id,
    level,
    hour_ending,
    demand_mw,
    imputed_mw / demand_mw as imputed_share
from totals
