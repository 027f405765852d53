"""Checks on the stored data and on the forecasts' accuracy."""
