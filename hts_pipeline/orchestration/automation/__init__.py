"""The schedule, its sensors, and the same without the daemon."""
