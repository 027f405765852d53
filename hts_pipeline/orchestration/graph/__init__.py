"""The assets, with their checks, partitions, resource and jobs."""
