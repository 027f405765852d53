"""The processes behind `hts ui`."""
