"""Base distributions given by id. A leading axis on any of them runs over the slots."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.builder import DistributionBuilder
from hts_pipeline.conditioning.forecasts import Forecasts, Layout
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy


@dataclass(frozen=True)
class Normal:
    """A Gaussian forecast, for `condition`.

    Attributes:
        mean: A number, or one for each time.
        sd: Likewise. Zero is a known value. A covariance or residuals can stand in for it.

    Examples:
        >>> base = {"T": hts.Normal(10, sd=0), "A": hts.Normal(4, 1), "B": hts.Normal(3, 1)}
        >>> hts.condition(base, {"T": ["A", "B"]}).mean[:, 0].round(6).tolist()
        [10.0, 5.5, 4.5]
    """

    mean: ArrayLike
    sd: ArrayLike = np.nan


@dataclass(frozen=True)
class Poisson:
    """A forecast of counts whose variance equals their mean, for `condition`.

    Attributes:
        mean: A number, or one for each time.

    Examples:
        >>> base = {"T": hts.Normal(8, sd=0), "A": hts.Poisson(3), "B": hts.Poisson(1)}
        >>> hts.condition(base, {"T": ["A", "B"]}).mean[:, 0].round(6).tolist()
        [8.0, 6.0, 2.0]
    """

    mean: ArrayLike


@dataclass(frozen=True)
class NegativeBinomial:
    """A forecast of counts that vary more than a Poisson's, for `condition`.

    Attributes:
        mean: A number, or one for each time.
        size: Likewise. The variance is mean + mean² / size.

    Examples:
        >>> base = {"T": hts.Normal(8, sd=0)} | dict.fromkeys("AB", hts.NegativeBinomial(3, size=2))
        >>> hts.condition(base, {"T": ["A", "B"]}).mean[:, 0].round(6).tolist()
        [8.0, 4.0, 4.0]
    """

    mean: ArrayLike
    size: ArrayLike


@dataclass(frozen=True)
class Pmf:
    """A forecast of counts by their probabilities, for `condition`.

    Attributes:
        probabilities: Of 0, 1, 2 and so on, along the last axis.

    Examples:
        >>> base = {"T": hts.Pmf([0, 1]), "A": hts.Pmf([0.2, 0.8]), "B": hts.Pmf([0.5, 0.5])}
        >>> hts.condition(base, {"T": ["A", "B"]}).pmf("A").round(6).tolist()
        [0.2, 0.8]
    """

    probabilities: ArrayLike


@dataclass(frozen=True)
class Samples:
    """A forecast given as draws, for `condition`.

    Attributes:
        values: Draws along the last axis. They are counts if all are whole and none is negative.

    Examples:
        >>> base = {"T": hts.Samples([3, 3]), "A": hts.Samples([1, 5]), "B": hts.Samples([0, 2])}
        >>> hts.condition(base, {"T": ["A", "B"]}).mean[:, 0].round(6).tolist()
        [3.0, 1.0, 2.0]
    """

    values: ArrayLike


Distribution = Normal | Poisson | NegativeBinomial | Pmf | Samples


def from_mapping(
    given: Mapping[Any, Distribution], hierarchy: Hierarchy, continuous: bool
) -> Forecasts:
    rows = hierarchy.rows(map(str, given))
    if len(set(rows)) < len(rows):
        raise InputError("An id is in the distributions twice, as a number and as text")
    arrays = [_arrays(name, distribution) for name, distribution in given.items()]
    slots = max((len(array) for own in arrays for array in own), default=1)
    layout = Layout(hierarchy, pl.DataFrame({"slot": range(slots)} if slots > 1 else None))
    by_kind = defaultdict(list)
    samples: dict[int, Floats] = {}
    for row, distribution, own in zip(rows, given.values(), arrays, strict=True):
        if any(len(array) not in (1, slots) for array in own):
            raise InputError(f"{hierarchy.name([row])} has fewer slots than the others' {slots}")
        if isinstance(distribution, Samples):
            samples |= {row * slots + slot: own[0][slot % len(own[0])] for slot in range(slots)}
            continue
        width = own[0].shape[1]
        if isinstance(distribution, Pmf):
            own.insert(0, np.arange(width, dtype=np.float64)[None])
        cells = np.arange(row * slots, (row + 1) * slots).repeat(width)
        flat = [array.repeat(slots // len(array), axis=0).ravel() for array in own]
        by_kind[type(distribution)].append([cells, *flat])
    builder = DistributionBuilder(layout, continuous)
    adders: dict[type, Any] = {
        Normal: builder.normal,
        Poisson: builder.poisson,
        NegativeBinomial: builder.nbinom,
        Pmf: builder.pmf,
    }
    for kind, pieces in by_kind.items():
        adders[kind](*map(np.concatenate, zip(*pieces, strict=True)))
    if samples:
        builder.samples(np.array(list(samples)), list(samples.values()))
    return builder.finish()


def _arrays(name: object, distribution: Distribution) -> list[Floats]:
    """Each field as (slots or 1, values)."""
    if not isinstance(distribution, Distribution):
        raise InputError(f"{name!r} is not a Normal, Poisson, NegativeBinomial, Pmf or Samples")
    try:
        fields = [np.asarray(value, dtype=np.float64) for value in vars(distribution).values()]
    except (TypeError, ValueError):
        raise InputError(f"The distribution of {name!r} is not an array of numbers") from None
    if not isinstance(distribution, Pmf | Samples):
        fields = [array[..., None] for array in fields]
    if any(array.ndim not in (1, 2) or not array.size for array in fields):
        raise InputError(f"The distribution of {name!r} is empty, or has the wrong number of axes")
    return [array.reshape(-1, array.shape[-1]) for array in fields]
