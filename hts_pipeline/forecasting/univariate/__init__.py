"""Models of one series at a time, at any frequency."""
