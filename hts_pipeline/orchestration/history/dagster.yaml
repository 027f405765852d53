# Dagster's settings for every home. A home's own dagster/dagster.yaml overrides them.
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  managed_python_loggers: [hts_pipeline]
  # Otherwise a run launched from the UI prints each of its thousands of events.
  python_log_level: INFO
# Capturing output would hide the terminal from progress bars. Messages reach the event log.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# A home has one writer at a time. Other runs wait in the queue, where they take no memory.
concurrency:
  runs:
    max_concurrent_runs: 1
# Ends runs that never start or never stop. liveness.py ends those whose process has died.
run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  start_timeout_seconds: 600
  free_slots_after_run_end_seconds: 30
retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days: {skipped: 2, failure: 30, success: 90}
