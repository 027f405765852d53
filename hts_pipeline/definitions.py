"""What Dagster loads: the definitions of $HTS_HOME, or of the default home."""

from hts_pipeline.orchestration.definitions import build_definitions

defs = build_definitions()
