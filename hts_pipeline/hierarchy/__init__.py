"""Structures of series that must add up: trees, crossed groups, time grains, linear constraints."""

from hts_pipeline.hierarchy.builders import from_constraints, from_edges, from_summing_matrix
from hts_pipeline.hierarchy.keys import from_keys, node_rows
from hts_pipeline.hierarchy.structure import Hierarchy
from hts_pipeline.hierarchy.temporal import CrossTemporal, Periods, from_calendar, from_factors

__all__ = [
    "CrossTemporal",
    "Hierarchy",
    "Periods",
    "from_calendar",
    "from_constraints",
    "from_edges",
    "from_factors",
    "from_keys",
    "from_summing_matrix",
    "node_rows",
]
