"""What a run may replace, and how the tables stay in step when one is interrupted."""
