"""SQL models run by DuckDB: one select per file, named for its table."""
