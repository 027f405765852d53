"""The one reader of users' CSV files, Parquet files and workbooks."""

from hts_pipeline.files.layouts import Wide
from hts_pipeline.files.reader import NUMBER, TEXT, TIME, Kind, conform, read_table

__all__ = ["NUMBER", "TEXT", "TIME", "Kind", "Wide", "conform", "read_table"]
