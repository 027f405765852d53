"""Sends published forecasts to the destinations in the settings, each of them once."""
