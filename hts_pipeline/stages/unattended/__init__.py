"""What the schedule needs to know: the days due, the days missed, and its own notes."""
