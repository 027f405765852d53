"""The one protocol that every reconciliation method follows."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from hts_pipeline.arrays import Floats
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.bounds import Bounds
from hts_pipeline.reconciliation.covariance import Covariance


class Requirement(StrEnum):
    """What a method cannot do without. The first four are the fields of `Evidence`."""

    RESIDUALS = "residuals"
    HISTORY = "history"
    FITTED = "fitted"
    COVARIANCE = "covariance"
    SUMS = "sums"
    TREE = "tree"


@dataclass(frozen=True)
class Evidence:
    """What was known at the origin. Arrays are (nodes, times), oldest first, NaN where unknown."""

    residuals: Floats | None = None
    """Actual values minus earlier base forecasts. They are never centred."""
    history: Floats | None = None
    """Actual values. Only the leaves' rows are read."""
    fitted: Floats | None = None
    """Earlier base forecasts of the times in `history`."""
    covariance: Covariance | None = None
    """The covariance of the base forecasts' errors."""


class Rule(Protocol):
    """A fitted method. Applying it changes neither it nor its arguments."""

    def leaves(self, base: Floats, bounds: Bounds | None) -> Floats:
        """Reconciled (leaves, columns) from base forecasts of (nodes, columns)."""
        ...


class Method(Protocol):
    """A method's settings, as a frozen dataclass. Learned state lives in its `Rule`."""

    @property
    def needs(self) -> frozenset[Requirement]: ...

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> Rule:
        """Learn the rule. Everything in `needs` is there, and has been checked."""
        ...
