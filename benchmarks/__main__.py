"""`python -m benchmarks`: time every feature, and rank the gaps."""

import json
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.measure import FailedError, Usage, measure
from benchmarks.suite import Case, Setup, cases

GROWTH = 10
PEER_GOAL = 10
_HEADER = (
    "| Case | Usual size | Wall s | CPU s | MiB | At 10×: wall s | CPU s | MiB | Growth "
    "| Peer: wall s | Times ours | Gap |\n|---|---|" + "--:|" * 10
)


def main(
    only: Annotated[str, typer.Option(help="Run the cases whose label has this regex.")] = "",
    table: Annotated[
        bool, typer.Option("--table", help="Run nothing; print what is saved.")
    ] = False,
    peers: Annotated[bool, typer.Option(help="Run the peers too.")] = True,
    large: Annotated[bool, typer.Option(help="Run ten times the size too.")] = True,
    data: Annotated[Path, typer.Option(help="The folder of reference data.")] = Path("../shared"),
    folder: Annotated[Path, typer.Option(help="For inputs and results.")] = Path(
        "build/benchmarks"
    ),
) -> None:
    """Time each case in a process of its own, and print all saved results, worst gap first.

    The gap is the largest of: the growth in wall time over 10, 10 over the lead on the peer, and
    the wall time over the case's target. Above 1, a goal is missed.
    """
    listed = dict(cases())
    chosen = [label for label in listed if re.search(only, label, re.IGNORECASE)]
    if not chosen:
        raise typer.BadParameter("the cases are\n" + "\n".join(listed), param_hint="--only")
    saved = folder / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    failed = False
    for label in [] if table else chosen:
        case, area = listed[label], folder.resolve() / label.split("/")[0]
        area.mkdir(parents=True, exist_ok=True)
        parts = {"usual": ("ours", 1)}
        parts |= {"large": ("ours", GROWTH)} if case.grows and large else {}
        parts |= {"peer": ("peer", case.peer_scale)} if case.peer and peers else {}
        # Ratios come from one run, so all of a case's earlier figures go.
        results[label] = {}
        for part, (side, scale) in parts.items():
            try:
                usage = measure(label, side, Setup(scale, data.resolve(), area), case.repeats)
                results[label][part] = asdict(usage)
                outcome = "{} s, {} CPU s, {} MiB".format(*_cells(usage))
            except FailedError as error:
                failed, outcome = True, f"FAILED: {error}"
            saved.write_text(json.dumps(results, indent=1))
            print(f"{label}, {part}: {outcome}", file=sys.stderr)
    rows = [
        _row(label, case, **{part: Usage(**usage) for part, usage in results[label].items()})
        for label, case in listed.items()
        if "usual" in results.get(label, {})
    ]
    print(_HEADER, *(row for _, row in sorted(rows, key=lambda pair: -pair[0])), sep="\n")
    raise typer.Exit(failed)


def _row(
    label: str, case: Case, usual: Usage, large: Usage | None = None, peer: Usage | None = None
) -> tuple[float, str]:
    """A case's gap, and its line of the table."""
    growth = large.wall_s / usual.wall_s if large else 0
    raced = usual if case.peer_scale == 1 else large
    lead = peer.wall_s / raced.wall_s if peer and raced else 0
    slowness = usual.wall_s / case.target_s if case.target_s else 0
    gap = max(growth / GROWTH, lead and PEER_GOAL / lead, slowness)
    figures = (growth, peer.wall_s if peer else 0, lead, gap)
    size = case.size + ("" if case.peer_scale == 1 else "; the peer at 10×")
    cells = [label, size, *_cells(usual), *_cells(large), *map(_figure, figures)]
    return gap, f"| {' | '.join(cells)} |"


def _cells(usage: Usage | None) -> list[str]:
    if usage is None:
        return [""] * 3
    return [_figure(usage.wall_s), _figure(usage.cpu_s), f"{usage.peak_mib:,.0f}"]


def _figure(value: float) -> str:
    if not value:
        return ""
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


if __name__ == "__main__":
    typer.run(main)
