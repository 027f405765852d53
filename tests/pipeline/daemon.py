"""The real schedule, sensors and jobs, driven in one process as Dagster's daemon drives them."""

from collections import deque

import dagster as dg
from werkzeug import Response

from hts_pipeline.definitions import defs

SECRET = "T0AAAA/B0BBBB/s3cretT0ken"


class StubWebhook:
    """Takes what Slack takes. `faults` holds statuses to answer with first."""

    def __init__(self, server):
        self.url = server.url_for(f"/services/{SECRET}")
        self.messages, self.faults = [], deque()
        server.expect_request(f"/services/{SECRET}", "POST").respond_with_handler(self._post)

    @property
    def lines(self):
        """Every line posted, without each message's heading."""
        return [line for message in self.messages for line in message.splitlines()[1:]]

    def _post(self, request):
        if self.faults:
            return Response(f"no_service {self.url}", self.faults.popleft())
        self.messages.append(request.json["text"])
        return Response("ok")


class Daemon:
    """It keeps what the real one keeps: each sensor's cursor, and the run keys it has launched."""

    def __init__(self, instance, definitions=defs):
        self.instance = instance
        self._repository = definitions.get_repository_def()
        self._cursors, self._launched = {}, set()
        self.settle()

    def tick(self):
        """One tick of the schedule, and all that follows from it. Returns the runs made."""
        schedule = self._repository.get_schedule_def("daily_forecast")
        runs = [self._execute(schedule, request) for request in self.requests()]
        return runs + self.settle()

    def requests(self):
        """What the schedule asks for now."""
        schedule = self._repository.get_schedule_def("daily_forecast")
        with dg.build_schedule_context(self.instance, repository_def=self._repository) as context:
            return schedule.evaluate_tick(context).run_requests

    def settle(self):
        """Evaluate the sensors that are on by default, until none asks for a run."""
        runs = [
            self._execute(sensor, request)
            for sensor in self._repository.sensor_defs
            if sensor.default_status == dg.DefaultSensorStatus.RUNNING
            for request in self._evaluate(sensor)
        ]
        return runs + self.settle() if runs else []

    def _evaluate(self, sensor):
        cursor = self._cursors.get(sensor.name)
        with dg.build_sensor_context(
            self.instance, cursor, repository_def=self._repository, sensor_name=sensor.name
        ) as context:
            result = sensor.evaluate_tick(context)
        assert not any(reaction.error for reaction in result.dagster_run_reactions), result
        self._cursors[sensor.name] = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        new = [request for request in result.run_requests if request.run_key not in self._launched]
        self._launched.update(request.run_key for request in new)
        return new

    def _execute(self, instigator, request):
        result = self._repository.get_job(instigator.job_name).execute_in_process(
            request.run_config, instance=self.instance, tags=request.tags, raise_on_error=False
        )
        return self.instance.get_run_by_id(result.run_id)
