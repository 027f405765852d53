"""The one reader of users' CSV and Parquet files."""

from hts_pipeline.files.reader import NUMBER, TEXT, TIME, Kind, conform, read_table

__all__ = ["NUMBER", "TEXT", "TIME", "Kind", "conform", "read_table"]
