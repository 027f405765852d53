"""A home's report. Each section reads a bounded window, however many years the home holds."""

from hts_pipeline.summaries.report.writing import write_report

__all__ = ["write_report"]
