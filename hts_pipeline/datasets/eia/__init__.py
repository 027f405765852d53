"""What is particular to EIA-930: its names, weather, local days and operators."""
