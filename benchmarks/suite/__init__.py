"""The cases of `python -m benchmarks`. Every module here lists one area's in `CASES`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Literal


@dataclass(frozen=True)
class Setup:
    scale: int
    """1 for the usual size, 10 for ten times that."""
    data: Path
    """The folder of reference data."""
    folder: Path
    """For files and homes. An area's cases share it, run in order, and find it as last left."""


@dataclass(frozen=True)
class Timing:
    wall_s: float
    cpu_s: float


Work = list[str] | Callable[[], object]
"""What is timed: a command line, from start-up to exit, or a call.

A call that returns a `Timing`, such as a sample scaled up, has timed itself.
"""

Prepare = Callable[[Setup], Work]
"""Makes the inputs and does the imports, untimed, in a fresh process."""


@dataclass(frozen=True)
class Case:
    name: str
    interface: Literal["library", "CLI", "Dagster job"]
    size: str
    """The usual size in words, with what grows tenfold first."""
    ours: Prepare
    peer: Prepare | None = None
    """The same work by another tool."""
    grows: bool = True
    """Whether it also runs at ten times the size."""
    repeats: int = 1
    """The fastest counts. A run of over four seconds is not repeated."""
    target_s: float | None = None
    """The longest that the usual size should take."""
    peer_scale: Literal[1, 10] = 1
    """The size at which the peer runs and is compared."""


def cases() -> Iterator[tuple[str, Case]]:
    """Every case in running order, under its label: area/name (interface)."""
    for module in iter_modules(__path__):
        for case in import_module(f"{__name__}.{module.name}").CASES:
            yield f"{module.name}/{case.name} ({case.interface})", case
