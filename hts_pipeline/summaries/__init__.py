"""Answers read from a home's tables, for the CLI and for Dagster's UI."""
