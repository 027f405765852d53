"""A real `hts ui`, driven through the GraphQL API that its pages use."""

import subprocess
from contextlib import contextmanager, suppress
from ipaddress import ip_address

import httpx
import psutil

from hts_pipeline.orchestration.location import range_tags
from tests.deployment.support import eventually, free_port, living
from tests.pipeline.support import HTS

LOCATION = "hts_pipeline.definitions"
_AUTOMATIC = {"dagster/schedule_name", "dagster/sensor_name"}
ENDED = ("SUCCESS", "FAILURE", "CANCELED")


def tags_of(run):
    return {tag["key"]: tag["value"] for tag in run["tags"]}


class Ui:
    def __init__(self, home, port, process, log):
        self.home, self.port, self.process, self.log = home, port, process, log
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def ask(self, query, **variables):
        answer = self.http.post("/graphql", json={"query": query, "variables": variables}).json()
        assert "errors" not in answer, answer
        (value,) = answer["data"].values()
        return value

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.ask("{assetNodes {id}}")

    def runs(self):
        """Newest first, without those that a tick of the schedule may have launched."""
        runs = self.ask("{runsOrError {... on Runs {results {id status tags {key value}}}}}")
        return [run for run in runs["results"] if not _AUTOMATIC & tags_of(run).keys()]

    def wait_for(self, run_id, *statuses):
        """The run's status, once it is one of these or the run has ended."""
        query = "query($id: ID!) {runOrError(runId: $id) {... on Run {status}}}"
        return eventually(
            lambda: {self.ask(query, id=run_id)["status"]} & {*statuses, *ENDED}
        ).pop()

    def launch(self, span, asset="demand_raw", job="forecast_demand"):
        selector = {
            "repositoryLocationName": LOCATION,
            "repositoryName": "__repository__",
            "jobName": job,
            "assetSelection": [{"path": [asset]}],
        }
        tags = [{"key": key, "value": value} for key, value in range_tags(span).items()]
        launched = self.ask(
            """mutation($run: ExecutionParams!) {launchRun(executionParams: $run)
                {... on LaunchRunSuccess {run {id}} ... on Error {message}}}""",
            run={"selector": selector, "executionMetadata": {"tags": tags}},
        )
        assert "run" in launched, launched
        return launched["run"]["id"]

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def listening(self):
        """The address of each network socket that any of its processes listens on."""
        pids = {process.pid for process in self.processes()}
        return [
            ip_address(connection.laddr.ip)
            for connection in psutil.net_connections()
            if connection.pid in pids and connection.status == psutil.CONN_LISTEN
        ]

    def stop(self, signal):
        """Its exit status, and what it left running."""
        processes = self.processes()
        self.process.send_signal(signal)
        return self.process.wait(120), living(processes)


@contextmanager
def running_ui(home):
    port, log = free_port(), home.folder.with_suffix(".log")
    with log.open("w") as output:
        process = psutil.Popen(
            [*HTS, "ui", "--home", home.folder, "--port", str(port)],
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    ui = Ui(home, port, process, log)
    try:
        eventually(ui.is_up)
        yield ui
    finally:
        ui.http.close()
        if living([process]):
            process.terminate()
            process.wait(120)
        print(log.read_text()[-5000:])
