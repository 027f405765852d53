"""Table schemas, the Delta store and the SQL runner."""
