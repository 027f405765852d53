"""Scores of forecasts, and the choices that rest on them. Everything works on arrays."""

DEFAULT_METHODS = ("mint_shrink", "wls_var", "wls_struct", "ols", "bottom_up")
MOST_FILLED = 0.5
"""The share of the newest data that may be filled in before a forecast is in doubt."""
