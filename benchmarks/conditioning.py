"""Times conditioning beside bayesreconpy 0.4.1, each run in a process of its own on one thread.

python -m benchmarks.conditioning mixcond tdcond extreme temporal store stores

Both sides return equally many joint draws of every node. We also return pmfs, moments and
quantiles, and the peer returns pmfs where it can. Every draw of ours is read as int64, a node and
slot at a time, unless a race asks for one array. Each side's fastest repeat counts. The error is
the root mean square distance of the means from the reference, in its standard deviations.
"""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from threadpoolctl import threadpool_limits

from benchmarks import conditioning_cases as cases
from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning import condition

Run = Callable[[], tuple[Floats, float]]
"""Returns the (nodes, slots) means, and the effective sample size of the draws or NaN."""


@dataclass(frozen=True)
class Race:
    case: Callable[[Path], cases.Case]
    method: str
    draws: int
    peer: Callable[[cases.Case, "Race"], Run] | None
    reference: tuple[str, str] | None = None
    repeats: int = 2
    widen: bool = False


def ours(case: cases.Case, race: Race) -> Run:
    def run() -> tuple[Floats, float]:
        particles = race.draws if race.method == "buis" else 20_000
        result = condition(
            case.distributions,
            case.hierarchy,
            race.method,
            covariance=case.covariance,
            draws=race.draws,
            particles=particles,
        )
        draws = result.draws
        for part in [...] if race.widen else np.ndindex(draws.shape[:2]):
            draws[part]
        ess = float(result.ess.min())
        if race.method == "mixcond":
            # The draws are a subset of the particles, so this errs on the low side.
            ess = 1 / (1 / ess + 1 / race.draws)
        return result.mean, min(ess, draws.shape[-1])

    return run


def peer_mixed(case: cases.Case, race: Race) -> Run:
    from bayesreconpy.reconc_mix_cond import reconc_mix_cond
    from bayesreconpy.reconc_td_cond import reconc_td_cond

    totals, items = case.distributions
    hierarchy = case.hierarchy
    assert case.covariance is not None
    pmfs = {
        str(name): own["probability"].to_numpy(writable=True)
        for (name,), own in items.partition_by("unique_id", as_dict=True).items()
    }
    order = [totals["unique_id"].to_list().index(name) for name in hierarchy.uppers]
    upper = {
        "mu": totals["mean"].to_numpy()[order],
        "Sigma": case.covariance[order][list(hierarchy.uppers)].to_numpy(),
    }
    arguments = (hierarchy.aggregation.toarray(), {n: pmfs[n] for n in hierarchy.leaves}, upper)
    method = reconc_mix_cond if race.method == "mixcond" else reconc_td_cond

    def run() -> tuple[Floats, float]:
        result = method(*arguments, num_samples=race.draws, return_type="all", seed=0)
        both = result["upper_reconciled"]["pmf"] + result["bottom_reconciled"]["pmf"]
        means = np.array([[pmf @ np.arange(len(pmf))] for pmf in both])
        return means, result.get("ESS", result["upper_reconciled"]["samples"].shape[1])

    return run


def peer_buis(case: cases.Case, race: Race) -> Run:
    from bayesreconpy.reconc_buis import reconc_buis

    if isinstance(case.distributions, dict):
        kind = ("samples", "discrete")
        slots = [[samples.values for samples in case.distributions.values()]]
    else:
        kind = ("params", "nbinom")
        table = case.distributions[0].sort("ds", pl.col("unique_id").cast(case.hierarchy.id_type))
        slots = [day.select("size", mu="mean").to_dicts() for day in table.partition_by("ds")]
    aggregation = case.hierarchy.aggregation.toarray()

    def run() -> tuple[Floats, float]:
        results = (reconc_buis(aggregation, base, *kind, race.draws, True, 0) for base in slots)
        return np.stack([own["reconciled_samples"].mean(axis=1) for own in results], 1), np.nan

    return run


_EVENTS = ("ref_extreme_events", "exact")
RACES = {
    "mixcond": Race(cases.m5, "mixcond", 50_000, peer_mixed, ("ref_m5_ca1", "mixcond_precise")),
    "mixcond-wide": Race(cases.m5, "mixcond", 50_000, None, widen=True),
    "tdcond": Race(cases.m5, "tdcond", 10_000, peer_mixed),
    "extreme": Race(cases.extreme_events, "convolution", 10_000, peer_buis, _EVENTS),
    "extreme-buis": Race(cases.extreme_events, "buis", 10_000, peer_buis, _EVENTS),
    "temporal": Race(
        lambda _: cases.slow_item(), "convolution", 20_000, peer_buis, repeats=10, widen=True
    ),
    "temporal-buis": Race(
        lambda _: cases.slow_item(), "buis", 20_000, peer_buis, repeats=10, widen=True
    ),
    "store": Race(cases.m5, "mixcond", 10_000, None),
    "stores": Race(partial(cases.m5, stores=10), "mixcond", 10_000, None),
}


def measure(name: str, side: str, data: Path) -> dict[str, object]:
    race = RACES[name]
    case = race.case(data)
    run = (race.peer if side == "peer" and race.peer else ours)(case, race)
    times = []
    with threadpool_limits(1):
        for _ in range(race.repeats):
            wall, cpu = time.perf_counter(), time.process_time()
            means, ess = run()
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
    error = np.nan
    if race.reference:
        mean, variance = cases.reference(data, *race.reference, case.hierarchy)
        error = np.sqrt(np.mean((means - mean)[variance > 0] ** 2 / variance[variance > 0]))
    wall, cpu = np.min(times, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    figures = {"wall_s": wall, "cpu_s": cpu, "peak_mib": peak, "ess": float(ess), "error": error}
    return {"case": name, "side": side, "draws": race.draws} | figures


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(RACES))] = None,
    data: Path = Path("../shared"),
) -> None:
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names or RACES:
            for side in ("ours", "peer") if RACES[name].peer else ("ours",):
                rows.append(pool.submit(measure, name, side, data).result())
    ratios = {
        f"{clock}_ratio": (pl.col(f"{clock}_s") / pl.col(f"{clock}_s").first()).over("case")
        for clock in ("wall", "cpu")
    }
    print(pl.DataFrame(rows).with_columns(**ratios).fill_nan(None).write_csv(float_precision=4))


if __name__ == "__main__":
    typer.run(main)
