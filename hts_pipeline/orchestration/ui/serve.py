"""What `hts ui` keeps running: Dagster's code server, web server and daemon, and the report.

`dagster dev` would leave a run going when it stops, and exit with 0 when its daemon has crashed.
"""

import logging
import os
import signal
import socket
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
import yaml
from filelock import FileLock, Timeout

from hts_pipeline.console import say
from hts_pipeline.errors import InputError
from hts_pipeline.home import HOME_VARIABLE, Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.history.liveness import end_dead_runs
from hts_pipeline.orchestration.location import REPORT_URL_VARIABLE
from hts_pipeline.orchestration.ui.processes import ProcessGroup
from hts_pipeline.orchestration.ui.report_server import serving_report

logger = logging.getLogger(__name__)

# Dagster remembers under this name that the schedule is on.
_LOCATION = "hts_pipeline.definitions"
_SWEEP_SECONDS = 5


def serve(home: Home, host: str, port: int, report_port: int) -> None:
    """Until a signal asks to stop. If one of Dagster's processes ends first, it is an error."""
    _listen(host, port, "--port").close()
    with (
        _listen(host, report_port, "--report-port") as listener,
        open_instance(home) as instance,
        _only_ui(home),
        _stop_requests() as is_stopping,
        serving_report(home.report, listener),
        TemporaryDirectory() as private,
    ):
        end_dead_runs(instance, ui_is_down=True)
        report_url = os.environ.get(REPORT_URL_VARIABLE) or _url(host, listener.getsockname()[1])
        environment = os.environ | {
            HOME_VARIABLE: str(home.folder),
            "DAGSTER_HOME": str(home.dagster_home),
            REPORT_URL_VARIABLE: report_url,
        }
        say(f"Dagster's UI for {home.folder} is starting on {_url(host, port)}. Ctrl-C stops it.")
        say(f"The report is on {report_url}.")
        with ProcessGroup(home.dagster, environment) as group:

            def watch_until(is_done: Callable[[], bool]) -> bool:
                while not is_stopping() and not is_done():
                    group.check()
                    time.sleep(0.2)
                return not is_stopping()

            # A socket in a folder of our own: whoever reaches the code server can run code.
            code_socket = Path(private, "code")
            _start_code_server(group, code_socket)
            if watch_until(code_socket.exists):
                _start_clients(group, code_socket, host, port)
            while watch_until(_after(_SWEEP_SECONDS)):
                _sweep(instance)
        end_dead_runs(instance, ui_is_down=True)


def _start_code_server(group: ProcessGroup, code_socket: Path) -> None:
    options = [
        "-m",
        f"{__package__}.definitions",
        "--socket",
        str(code_socket),
        "--log-level",
        "warning",
    ]
    group.start("Dagster's code server", [_program("dagster"), "api", "grpc", *options])


def _start_clients(group: ProcessGroup, code_socket: Path, host: str, port: int) -> None:
    workspace = code_socket.with_name("workspace.yaml")
    location = {"socket": str(code_socket), "location_name": _LOCATION}
    workspace.write_text(yaml.safe_dump({"load_from": [{"grpc_server": location}]}))
    web = [
        _program("dagster-webserver"),
        "-h",
        host,
        "-p",
        str(port),
        "--dagster-log-level",
        "warning",
    ]
    daemon = [_program("dagster-daemon"), "run", "--log-level", "warning"]
    group.start("Dagster's web server", [*web, "-w", str(workspace)])
    group.start("Dagster's daemon", [*daemon, "-w", str(workspace)])


def _program(name: str) -> str:
    """The one installed beside this package, whatever the PATH."""
    return str(Path(sysconfig.get_path("scripts"), name))


def _after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def _sweep(instance: dg.DagsterInstance) -> None:
    try:
        end_dead_runs(instance)
    except Exception as error:  # Dagster outlasts a database's restart, and so must this.
        logger.warning("Could not look for dead runs: %s", error)


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Try another {option}."
        ) from None


def _url(host: str, port: int) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


@contextmanager
def _only_ui(home: Home) -> Iterator[None]:
    """Two daemons would each run the schedule."""
    try:
        held = FileLock(home.dagster / "ui.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"`hts ui` is already running for {home.folder}.") from None
    with held:
        yield


@contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    received: list[int] = []
    stops = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it is to be ignored.
        stops.append(signal.SIGHUP)
    before = {
        stop: signal.signal(stop, lambda number, _: received.append(number)) for stop in stops
    }
    try:
        yield lambda: bool(received)
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
