"""What `hts ui` loads. The project is ours alone here, so every run may keep to one process."""

import dagster as dg

from hts_pipeline.orchestration.definitions import build_definitions

defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
