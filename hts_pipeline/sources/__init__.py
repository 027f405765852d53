"""Where data comes from: EIA, weather, and the simulated sample."""
