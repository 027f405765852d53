# Dagster's settings for this home. Edits are kept.
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  managed_python_loggers: [hts_pipeline]
# Capturing output would hide the terminal from progress bars. Messages reach the event log.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
