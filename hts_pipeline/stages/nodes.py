"""`hierarchy_nodes`: the one table without days."""

import polars as pl

from hts_pipeline.grid.nodes import hierarchy_nodes
from hts_pipeline.settings import Settings
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import HIERARCHY_NODES


def store_nodes(store: Store, settings: Settings) -> pl.DataFrame:
    nodes = hierarchy_nodes(settings.placements).select(HIERARCHY_NODES.schema.names())
    if not store.scan(HIERARCHY_NODES).collect().equals(nodes):
        store.replace_all(HIERARCHY_NODES, nodes)
    return nodes
