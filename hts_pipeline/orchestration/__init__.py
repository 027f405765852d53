"""The Dagster objects: thin wrappers around `stages`, and the only code that imports Dagster."""
