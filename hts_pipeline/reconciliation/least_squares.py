"""OLS, WLS and MinT: one projection under different covariances.

Wickramasuriya, Athanasopoulos and Hyndman (2019), "Optimal forecast reconciliation for
hierarchical and grouped time series through trace minimization".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.structure import Matrix
from hts_pipeline.reconciliation.bounds import Bounds, ContradictionError, project_within
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.method import Evidence, Requirement
from hts_pipeline.reconciliation.projection import Projection, check_factor_size, nested_constraints

# The least diagonal term, as a share of the series' variance.
_VARIANCE_FLOOR = 1e-10
# The same as a share of the largest variance, for a second try when bounds seem to contradict.
_LEAST_VARIANCE_RATIO = 1e-9


@dataclass(frozen=True)
class FixedWeights:
    """Equal weights (OLS), or variances equal to each node's number of leaves."""

    structural: bool

    @property
    def needs(self) -> frozenset[Requirement]:
        return frozenset({Requirement.SUMS} if self.structural else ())

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "Projected":
        variances = hierarchy.sizes if self.structural else np.ones(hierarchy.n_nodes)
        # Estimated variances may differ by many orders, which the nested form would round badly.
        return Projected.under(
            hierarchy, Covariance.independent(variances), nested_constraints(hierarchy)
        )


@dataclass(frozen=True)
class EstimatedWeights:
    """A covariance estimated from residuals."""

    estimate: Callable[[Hierarchy, Floats], Covariance]
    needs: frozenset[Requirement] = frozenset({Requirement.RESIDUALS})

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "Projected":
        assert evidence.residuals is not None
        return Projected.under(hierarchy, self.estimate(hierarchy, evidence.residuals))


@dataclass(frozen=True)
class GivenWeights:
    """The user's own covariance."""

    needs: frozenset[Requirement] = frozenset({Requirement.COVARIANCE})

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "Projected":
        assert evidence.covariance is not None
        return Projected.under(hierarchy, evidence.covariance)


@dataclass(frozen=True)
class Projected:
    hierarchy: Hierarchy
    projection: Projection

    @classmethod
    def under(
        cls, hierarchy: Hierarchy, covariance: Covariance, constraints: Matrix | None = None
    ) -> "Projected":
        check_factor_size(hierarchy)
        constraints = hierarchy.constraints if constraints is None else constraints
        return cls(hierarchy, Projection(constraints, _positive_definite(hierarchy, covariance)))

    def leaves(self, base: Floats, bounds: Bounds | None) -> Floats:
        hierarchy, top = self.hierarchy, self.hierarchy.n_uppers
        if bounds is None:
            return self.projection(base)[top:]
        try:
            return project_within(hierarchy, self.projection, base, bounds)[top:]
        except ContradictionError:
            # Bounds that move series which were never wrong can take more than double precision.
            covariance = self.projection.covariance
            least = _LEAST_VARIANCE_RATIO * covariance.variances.max()
            if covariance.diagonal.min() >= least:
                raise
            eased = replace(covariance, diagonal=np.maximum(covariance.diagonal, least))
            projection = Projection(hierarchy.constraints, eased)
            return project_within(hierarchy, projection, base, bounds)[top:]


def _positive_definite(hierarchy: Hierarchy, covariance: Covariance) -> Covariance:
    """Give every series a sliver of variance of its own, in proportion to the data's units.

    A series that was never wrong then keeps its forecast, unless only such series can move.
    """
    variances = covariance.variances
    positive = variances[variances > 0]
    floor = _VARIANCE_FLOOR * np.maximum(variances, positive.min() if positive.size else 1.0)
    top = hierarchy.n_uppers
    floor[:top] = np.maximum(floor[:top], 1e-2 * (hierarchy.magnitudes @ floor[top:]))
    return Covariance(np.maximum(covariance.diagonal, floor), covariance.factor)
