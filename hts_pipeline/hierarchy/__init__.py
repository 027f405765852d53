"""Structures of series that must add up: trees, crossed groups, time grains, linear constraints."""

from hts_pipeline.hierarchy.builders import from_constraints, from_edges, from_summing_matrix
from hts_pipeline.hierarchy.structure import Hierarchy

__all__ = ["Hierarchy", "from_constraints", "from_edges", "from_summing_matrix"]
