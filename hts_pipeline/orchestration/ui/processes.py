"""Child processes that never outlive this one, nor leave children of their own behind."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from hts_pipeline.errors import HtsError

_GRACE_SECONDS = 30
# Its input closes when this process ends, even by `kill -9`. It then ends its process group.
_WATCHDOG = "trap '' TERM; echo; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0"


class ProcessGroup:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._environment = environment
        self._members: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._watchdog = subprocess.Popen(
            _WATCHDOG, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        )
        assert self._watchdog.stdout
        self._watchdog.stdout.readline()  # Until it has set its trap, a stop would end it too.
        return self

    def start(self, name: str, command: Sequence[str]) -> None:
        self._members[name] = subprocess.Popen(
            command,
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            process_group=self._watchdog.pid,
        )

    def check(self) -> None:
        """Raise if any member has ended."""
        for name, process in self._members.items():
            if (status := process.poll()) is not None:
                raise HtsError(f"{name} ended with status {status}, so the rest was stopped too.")

    def __exit__(self, *_: object) -> None:
        os.killpg(self._watchdog.pid, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        with suppress(subprocess.TimeoutExpired):
            for process in self._members.values():
                process.wait(deadline - time.monotonic())
        self._watchdog.communicate()
        for process in self._members.values():
            process.wait()
