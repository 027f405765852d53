"""Dagster's instance: where runs are recorded, and which of them still live."""
