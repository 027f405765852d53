"""Wall time, CPU time and peak memory of work in a process of its own, children included."""

import json
import os
import resource
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter, process_time
from typing import TypeVar

import psutil

from benchmarks.suite import Setup, Timing

T = TypeVar("T", bound=Timing)

_LONGEST_REPEATED_S = 4.0
_POLL_S = 0.05


class FailedError(Exception):
    """The last line that a failed process wrote."""


@dataclass(frozen=True)
class Usage(Timing):
    peak_mib: float


def hts(*arguments: object) -> list[str]:
    """The command line of `hts` with these arguments."""
    return [sys.executable, "-m", "hts_pipeline", *map(str, arguments)]


def timed(call: Callable[[], object], times: float = 1.0) -> Timing:
    """A call in this process, scaled up `times` if it is a sample of the work."""
    cpu, wall = _cpu_seconds(), perf_counter()
    result = call()
    own = Timing(perf_counter() - wall, _cpu_seconds() - cpu)
    timing = result if isinstance(result, Timing) else own
    return Timing(times * timing.wall_s, times * timing.cpu_s)


def fastest(once: Callable[[], T], repeats: int) -> T:
    runs = [once()]
    while len(runs) < repeats and runs[-1].wall_s < _LONGEST_REPEATED_S:
        runs.append(once())
    return min(runs, key=lambda run: run.wall_s)


def run(command: list[str]) -> Usage:
    """A command from start-up to exit. Its memory is the sum over its processes."""
    # Users' installs keep their bytecode; without it every start-up compiles every library.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with TemporaryFile("w+", errors="replace") as errors, ThreadPoolExecutor(1) as waiter:
        started = perf_counter()
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=env)
        ended, peak = waiter.submit(lambda: (*os.wait4(process.pid, 0), perf_counter())), 0
        while wait([ended], _POLL_S).not_done:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
        _, status, usage, finished = ended.result()
        if status:
            errors.seek(0)
            raise FailedError(["no message", *errors.read().strip().splitlines()][-1])
    # The kernel's own peak misses no spike, but a child starts with its parent's.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Usage(finished - started, usage.ru_utime + usage.ru_stime, peak / 2**20)


def measure(label: str, side: str, setup: Setup, repeats: int) -> Usage:
    """One side of a case. A call's memory includes its inputs and libraries."""
    answer = setup.folder / "answer.json"
    arguments = (label, side, setup.scale, setup.data, answer)
    worker = run([sys.executable, "-m", __name__, *map(str, arguments)])
    found = json.loads(answer.read_text())
    if isinstance(found, list):
        return fastest(lambda: run(found), repeats)
    return replace(worker, **found)


def _cpu_seconds() -> float:
    own = psutil.Process()
    workers = [child.cpu_times() for child in own.children(recursive=True)]
    ended = sum(
        times.children_user + times.children_system for times in [own.cpu_times(), *workers]
    )
    return process_time() + ended + sum(times.user + times.system for times in workers)


def _work(label: str, side: str, scale: str, data: str, answer: str) -> None:
    """In the fresh process: time a call, or hand a command line back."""
    warnings.simplefilter("ignore")
    area, name = label.split("/", 1)
    listed = import_module(f"benchmarks.suite.{area}").CASES
    case = next(case for case in listed if f"{case.name} ({case.interface})" == name)
    work = getattr(case, side)(Setup(int(scale), Path(data), Path(answer).parent))
    found = asdict(fastest(lambda: timed(work), case.repeats)) if callable(work) else work
    Path(answer).write_text(json.dumps(found))


if __name__ == "__main__":
    _work(*sys.argv[1:])
