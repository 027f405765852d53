# Read by `dagster dev` when DAGSTER_HOME is unset. `hts ui` keeps its own instance in the home.
telemetry:
  enabled: false
