"""Hierarchical forecasts that add up."""
