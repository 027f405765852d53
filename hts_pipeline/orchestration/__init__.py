"""The Dagster objects around the pipeline, and the only code that imports Dagster."""
