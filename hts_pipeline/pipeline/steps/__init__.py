"""One module for each table that a run builds, with the parts that only it uses."""
