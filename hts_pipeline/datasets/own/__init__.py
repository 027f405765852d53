"""A dataset of one's own: a file, a folder of files or a SQL query."""
